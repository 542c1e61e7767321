"""What is on a page besides the lines of text that the engine finds: drawn lines, lone signs, and pictures."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from dossier.retriever.readers.ocr.pictures import Array

_CONTRAST = 30
"""How much darker than its surroundings ink is, out of 255."""
_DARK = 110
_LONE_SIGNS = 200
"""More are the grain of a picture."""
_LOST_LINE = 12
"""In units of the font's size. A signature is shorter, or higher."""
_EDGE = 0.06


def ink_of(picture: Array) -> Array:
    smooth = cv2.GaussianBlur(picture, (3, 3), 0)
    return cv2.adaptiveThreshold(smooth, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 41, _CONTRAST)


def take_rules(ink: Array, size: float) -> list[tuple[bool, float, float, float]]:
    """The straight lines that are longer than any stroke of a letter of `size`. They are rubbed out of `ink`."""
    rules, drawn = [], np.zeros_like(ink)
    for upright, length in ((False, 2.5 * size), (True, 1.3 * size)):
        order = slice(None, None, 1 if upright else -1)
        strokes = cv2.morphologyEx(ink, cv2.MORPH_OPEN, _kernel(size, 1) if upright else _kernel(1, size))
        # Thickened, since a thin line that is not quite straight steps from one row of pixels to the next.
        strokes = cv2.dilate(strokes, _kernel(3, 3))
        straight = cv2.morphologyEx(strokes, cv2.MORPH_OPEN, _kernel(length, 1) if upright else _kernel(1, length))
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(straight)
        for label, (left, top, width, height, area) in enumerate(boxes.tolist()[1:], 1):
            if area / max(width, height) < 0.4 * size:
                across, along = ((left, width), (top, height))[order]
                rules.append((upright, across[0] + across[1] / 2, along[0], sum(along)))
                box = slice(top, top + height), slice(left, left + width)
                drawn[box] |= labels[box] == label
    ink[cv2.dilate(drawn, _kernel(3, 3)) > 0] = 0
    return rules


def lone_signs(ink: Array, lines: Sequence[Array], size: float) -> Iterator[Array]:
    """The corners of what is as high as a letter and lies in no line. The engine may miss a `1` alone in its cell."""
    signs = _like_text(ink, lines, size)
    for left, top, width, height, _ in signs if len(signs) <= _LONE_SIGNS else ():
        right, above, below = left + width, top - size / 4, top + height + size / 4
        yield np.array([(left, above), (right, above), (right, below), (left, below)], np.float32)


def has_lost_line(ink: Array, lines: Sequence[Array], size: float) -> bool:
    """Whether ink in the shape of a line lies outside `lines`. Along the page's edge, it is the scanner's shadow."""
    rows = len(ink)
    return any(
        width > _LOST_LINE * size and area > width * size / 3 and _EDGE * rows < top < (1 - _EDGE) * rows - height
        for _, top, width, height, area in _like_text(ink, lines, size)
    )


def unread_share(picture: Array, ink: Array, lines: Sequence[Array]) -> float:
    """How much of the page, in squares about two lines high, holds ink or is dark outside `lines`."""
    marked = (np.asarray(cv2.medianBlur(ink, 3), bool) | (picture < _DARK)) & _outside(ink, lines)
    squares = cv2.resize(marked.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)
    return float((squares > 0.02).mean())


def _like_text(ink: Array, lines: Sequence[Array], size: float) -> list[list[int]]:
    """The left, top, width, height and area of each stretch of ink outside `lines` that is as high as a letter."""
    rest: Array = ink & _outside(ink, lines)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(rest)
    rest &= np.take(boxes[:, cv2.CC_STAT_AREA] > size * size / 100, labels.astype(int))
    boxes = cv2.connectedComponentsWithStats(cv2.dilate(rest, _kernel(1, size)))[2][1:]
    return [box for box in boxes.tolist() if 0.45 * size < box[3] < 1.5 * size]


def _outside(ink: Array, lines: Sequence[Array]) -> Array:
    mask = np.ones_like(ink)
    for corners in lines:
        cv2.fillConvexPoly(mask, corners.round().astype(np.int32), (0,))
    return mask


def _kernel(height: float, width: float) -> Array:
    """With sides of odd lengths, so that it has a middle."""
    return np.ones((round(height) | 1, round(width) | 1), np.uint8)
