"""Makes a line's letters into words, and measures them by their ink, since the engine's boxes are loose."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np
from rapidocr.utils.process_img import get_rotate_crop_image

from dossier.retriever.readers.ocr.engine import Engine, Letter
from dossier.retriever.readers.ocr.pictures import Array
from dossier.retriever.readers.ocr.scan import Line, Word
from dossier.retriever.readers.ocr.smudges import with_smudges_doubted

_SURE = 0.6
_SURE_OF_FIGURES = 0.9
"""The least confidence in each letter of a word. A wrong letter leaves a word readable; a wrong digit does not show."""
_ILLEGIBLE = 0.6
"""A line whose letters have less on average is not text, or not in a script that the engine knows."""
_TALL_LETTERS = 0.72
_CELL_GAP = 0.9
"""Both in units of the font's size."""


def cut_out(picture: Array, corners: Array) -> Array:
    """The line, straightened. An upright one is turned anticlockwise."""
    return np.ascontiguousarray(get_rotate_crop_image(picture, corners))


def confidence(letters: Sequence[Letter]) -> float:
    return float(np.mean([letter.confidence for letter in letters if letter.text.strip()] or [0]))


def read_line(engine: Engine, strip: Array, corners: Array, scale: float) -> Line | None:
    """None where it is illegible. `strip` was cut out at `corners`, and `scale` is its pixels to a point."""
    letters = engine.read_line(strip)
    if confidence(letters) < _ILLEGIBLE:
        return None
    _, ink = cv2.threshold(cv2.GaussianBlur(strip, (3, 3), 0), 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    if ink.mean() > 0.5:  # White on black.
        ink, strip = 1 - ink, 255 - strip
    top, baseline = _height(ink)
    size = (baseline - top) / _TALL_LETTERS
    inked = ink[top:baseline].max(axis=0) > 0
    words = list(_words(with_smudges_doubted(letters, strip[top:baseline], size), inked, size))
    places = [[letter.at for letter in word if letter.text] for word in words]
    borders = [0, *((before[-1] + after[0]) / 2 for before, after in pairwise(places)), len(inked)]

    def placed(across: float) -> list[float]:
        along, down = across / ink.shape[1], baseline / ink.shape[0]
        point = (corners[0] + along * (corners[1] - corners[0]) + down * (corners[3] - corners[0])) / scale
        return [round(float(length), 1) for length in point]

    found = []
    for word, at, (start, end) in zip(words, places, pairwise(borders), strict=True):
        start = int(max(start, at[0] - 0.6 * size))
        columns = start + np.flatnonzero(inked[start : int(min(end, at[-1] + 0.7 * size))])
        left, right = (columns[0], columns[-1] + 1) if columns.size else (at[0], at[-1])
        found.append(Word("".join(letter.text for letter in word), placed(left)[0], placed(right)[0], _is_unsure(word)))
    return Line(round(size / scale, 1), placed(len(inked) / 2)[1], tuple(found))


def _is_unsure(word: Sequence[Letter]) -> bool:
    for index, letter in enumerate(word):
        figure = any(near.text.isnumeric() for near in word[max(index - 4, 0) : index + 5])
        if letter.confidence < (_SURE_OF_FIGURES if figure else _SURE):
            return True
    return False


def _height(ink: Array) -> tuple[int, int]:
    """The rows of the tall letters' tops and of the baseline. The strip may show parts of the lines around it."""
    # Edges are counted and not ink, so that an underline or a table's rule counts for nothing.
    rows = (ink[:, 1:] > ink[:, :-1]).sum(axis=1)
    margin = len(rows) // 4
    top = baseline = margin + int(rows[margin : len(rows) - margin].argmax())
    most = rows[top]
    while top > 0 and rows[top - 1] > 0.08 * most:
        top -= 1
    while baseline < len(rows) and rows[baseline] > 0.3 * most:
        baseline += 1
    return (top, baseline) if baseline - top > margin else (margin, len(rows) - margin)


def _words(letters: Sequence[Letter], inked: Array, size: float) -> Iterator[list[Letter]]:
    """Cut at each space, and at each gap as wide as that between two cells, where the engine may see no space."""
    word: list[Letter] = []
    last: Letter | None = None
    for letter in letters:
        apart = last and letter.text and np.count_nonzero(~inked[int(last.at) : int(letter.at)]) > _CELL_GAP * size
        if last and (letter.text.isspace() or apart):
            yield word
            word, last = [], None
        if not letter.text.isspace():
            word.append(letter)
            last = letter if letter.text else last
    if last:
        yield word
