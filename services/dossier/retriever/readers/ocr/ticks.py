"""Tick boxes and circled choices on a scan. The engine passes over them, or takes them for letters."""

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


class Mark(NamedTuple):
    word: Word
    """In pixels."""
    top: int
    bottom: int
    stroke: tuple[Array, Array]
    """The rows and columns of its pixels."""

    def line(self, size: float, scale: float) -> Line:
        """`size` is the font's in pixels, `scale` pixels to a point."""
        word = self.word._replace(left=round(self.word.left / scale, 1), right=round(self.word.right / scale, 1))
        return Line(round(size / scale, 1), round(((self.top + self.bottom) / 2 + size / 3) / scale, 1), (word,))

    def meets(self, corners: Array) -> bool:
        (left, top), (right, bottom), columns = corners.min(axis=0), corners.max(axis=0), self.stroke[1]
        return bool(left < columns.max() and columns.min() < right and top < (self.top + self.bottom) / 2 < bottom)


def rings(ink: Array, size: float) -> Iterator[Mark]:
    """Ovals around other ink. An open one shows from outside, and one that touches a neighbour from within."""
    ink = ink.copy()
    for contour in cv2.findContours(ink, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        if not (size < height < 4 * size and width > size):
            continue
        hull, own = cv2.convexHull(contour - (left, top)), ink[top : top + height, left : left + width]
        outline = cv2.polylines(np.zeros_like(own), [hull], True, (1,)) > 0
        drawn = cv2.dilate(own, np.ones((5, 5)))[outline].mean()
        inside = own[height // 4 : -height // 4, width // 4 : -width // 4].mean()
        if 0.6 < cv2.contourArea(hull) / (width * height) < 0.88 and drawn > 0.8 and inside > _MARKED / 2:
            stroke = np.nonzero(
                cv2.polylines(np.zeros_like(ink), [np.add(hull, (left, top))], True, (1,), round(size / 4))
            )
            own[:] = 0  # Or its other side would count too.
            word = Word("[circled]", left + width - size / 4, left + width - size / 5, True)
            yield Mark(word, top, top + height, (stroke[0], stroke[1]))


def tick_boxes(ink: Array, size: float) -> Iterator[Mark]:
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
            left, top = int(columns[0]), int(rows[0])
            # Narrow enough to leave a space on either side.
            word = Word(
                "☐" if filled < _EMPTY else "☒", left + 0.15 * width, left + 0.85 * width, _EMPTY <= filled < _MARKED
            )
            down, across = np.mgrid[top - 2 : top + height + 2, left - 2 : left + width + 2]
            yield Mark(word, top, top + height, (down.clip(0, len(ink) - 1), across.clip(0, ink.shape[1] - 1)))


def _share_around(ink: Array, area: tuple[slice, slice], margin: int) -> float:
    wider = ink[tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in area)]
    return float((wider.sum() - ink[area].sum()) / max(wider.size - ink[area].size, 1))
