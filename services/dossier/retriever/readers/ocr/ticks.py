"""Tick boxes on a scan. The engine passes over them, or takes them for letters."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from dossier.retriever.readers.ocr.pictures import Array
from dossier.retriever.readers.ocr.scan import Line, Word

_SMALLEST, _LARGEST = 0.55, 1.9
"""In units of the font's size."""
_DRAWN = 0.95
"""The least share of each side. The round corners of a D or an O leave more open."""
_APART = 0.12
"""The most of its surroundings that holds ink. The bowl of a bold R has more."""
_EMPTY, _MARKED = 0.03, 0.12
"""Shares of the inside that hold ink. Between them, it may be a speck or a faint tick."""


class TickBox(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    filled: float

    def line(self, size: float, scale: float) -> Line:
        """Narrow enough to leave a space on either side. `size` is the font's in pixels, `scale` pixels to a point."""
        left, right = (round((self.left + share * self.width) / scale, 1) for share in (0.15, 0.85))
        word = Word("☐" if self.filled < _EMPTY else "☒", left, right, _EMPTY <= self.filled < _MARKED)
        return Line(round(size / scale, 1), round((self.top + self.height / 2 + size / 3) / scale, 1), (word,))

    def meets(self, corners: Array) -> bool:
        (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
        return bool(left < self.left + self.width and self.left < right and top < self.top + self.height / 2 < bottom)

    def rub_out(self, picture: Array, paper: int) -> None:
        rows = slice(max(self.top - 2, 0), self.top + self.height + 2)
        picture[rows, max(self.left - 2, 0) : self.left + self.width + 2] = paper


def tick_boxes(ink: Array, size: float) -> Iterator[TickBox]:
    """Only the sides are measured, since a tick may run out of its box."""
    stroke = round(_SMALLEST * size) | 1
    level = cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones((1, stroke), np.uint8))
    upright = cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones((stroke, 1), np.uint8))
    for left, top, width, height, _ in cv2.connectedComponentsWithStats(cv2.bitwise_or(level, upright))[2][1:].tolist():
        if not stroke < min(width, height) <= max(width, height) < _LARGEST * size:
            continue
        area = slice(top, top + height), slice(left, left + width)
        rows, columns = top + np.flatnonzero(level[area].any(axis=1)), left + np.flatnonzero(upright[area].any(axis=0))
        if not (rows.size and columns.size):
            continue
        area = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        height, width = ink[area].shape
        if height < max(stroke, 10) or not 0.85 < width / height < 1.18:
            continue
        across, down, rim = level[area].mean(axis=1), upright[area].mean(axis=0), height // 5
        drawn = min(side.max() for side in (across[:rim], across[-rim:], down[:rim], down[-rim:]))
        if drawn >= _DRAWN and _share_around(ink, area, rim + 2) < _APART:
            inset = height // 4 + 1
            filled = float(ink[area][inset:-inset, inset:-inset].mean())
            yield TickBox(int(columns[0]), int(rows[0]), width, height, filled)


def _share_around(ink: Array, area: tuple[slice, slice], margin: int) -> float:
    wider = ink[tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in area)]
    return float((wider.sum() - ink[area].sum()) / max(wider.size - ink[area].size, 1))
