"""Tick boxes and circled choices on a scan. The engine passes over them, or takes them for letters."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from dossier.retriever.readers.ocr.pictures import Array
from dossier.retriever.readers.ocr.scan import Line, Word

CIRCLED = "[circled]"
_DIRECTIONS = 24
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
    """Strokes that run most of the way around other ink, and keep out of the corners, unlike a frame."""
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(ink)
    for label, (left, top, width, height, area) in enumerate(boxes.tolist()):
        if not (label and 1.1 * size < height < 4 * size and width > size and area < 0.4 * width * height):
            continue
        down, across = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        box = slice(top, top + height), slice(left, left + width)
        radius, own = np.hypot(down, across), labels[box] == label
        rim = own & (radius > 0.65)
        directions = np.unique((np.arctan2(down, across)[rim] * _DIRECTIONS / 2 / np.pi) // 1)
        is_round = len(directions) > 0.8 * _DIRECTIONS and rim.sum() > 0.6 * area and (radius[own] > 1.2).mean() < 0.1
        if is_round and (ink[box][radius < 0.65] > 0).mean() > _MARKED / 2:
            # Its outer edge alone, since a letter may touch it from within.
            hull = cv2.convexHull(np.argwhere(own)[:, ::-1].astype(np.int32))
            edge = cv2.polylines(np.zeros(own.shape, np.uint8), [hull], True, (1,), round(size / 3))
            rows, columns = (edge & cv2.dilate(rim.astype(np.uint8), np.ones((3, 3)))).nonzero()
            word = Word(CIRCLED, left + width - size / 4, left + width - size / 5, True)
            yield Mark(word, top, top + height, (top + rows, left + columns))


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
