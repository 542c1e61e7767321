"""Finds the ink in a line that no letter accounts for.

The engine passes over what is blotted, blurred or faded, and is sure of the rest: 365 becomes 35, and a `not` goes.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from dossier.retriever.readers.ocr.engine import Letter
from dossier.retriever.readers.ocr.pictures import Array
from dossier.retriever.readers.ocr.scan import Line, Word

_WIDTHS = {".,_": 0.03, ":;'’‘!|": 0.13, 'iljI()[]ftr1-/"“”': 0.27, "mwMW%@&—": 0.75}
_SMALL, _CAPITAL, _SQUARE = 0.45, 0.62, 0.9
_LOST_DIGIT, _LOST_WORD = 0.27, 0.65
"""All in units of the font's size: how wide a letter's ink is, and how much more than that is too much."""
_FAINT, _PRINT = 0.12, 0.3
"""Of the contrast between print and paper."""
_GRAIN, _FAINTEST = 5, 2
"""How much darker than usual a faded digit is: in standard deviations, and at least out of 255."""

Area = tuple[float, float, float, float]
"""Left, top, right and bottom, in points."""


def with_smudges_doubted(letters: Sequence[Letter], band: Array, size: float) -> list[Letter]:
    """`band` is the line from the tops of its tall letters to its baseline, dark on light."""
    shown = [letter for letter in letters if letter.text.strip()]
    inked = _inked(band[: len(band) * 3 // 4 + 1])  # Above the dots that lead to a price.
    edge = size  # What lies farther out may belong to another line, or be a table's rule.
    ends = Letter("", max(shown[0].at - edge, 0), 1), Letter("", shown[-1].at + edge, 1)
    pairs = list(pairwise([ends[0], *shown, ends[1]]))
    found = np.array([inked[int(one.at) : int(other.at)].sum() / size for one, other in pairs])
    expected = np.array([(_width(one.text) + _width(other.text)) / 2 for one, other in pairs])
    spare = found - expected * max(1, np.median(found / expected))  # Bold and typewritten letters are wider.
    doubted: set[Letter] = set()
    for index in np.flatnonzero(spare > _LOST_DIGIT).tolist():
        near = shown[max(index - 2, 0) : index + 2]
        if spare[index] > _LOST_WORD or any(letter.text.isdigit() for letter in near):
            doubted.update(pairs[index])
    return [replace(letter, confidence=0) if letter in doubted else letter for letter in letters]


def faded_spots(picture: Array, lines: Sequence[Line], size: float, scale: float) -> list[Area]:
    """Places as large as a digit that hold no print, and yet are darker than the paper's grain would make them."""
    smooth, reach = cv2.blur(cv2.medianBlur(picture, 3), (3, 3)), round(1.3 * size)
    # What is longer than a letter either way is a line or shading.
    depth = np.minimum(
        *(cv2.morphologyEx(smooth, cv2.MORPH_BLACKHAT, np.ones(s, np.uint8)) for s in ((1, reach), (reach, 1)))
    )
    width, height = round(0.3 * size) | 1, round(0.55 * size) | 1
    darkest = np.maximum(cv2.dilate(depth, np.ones((height, 4 * reach))), np.percentile(depth[::4], 99.9) / 2)
    printed = cv2.dilate((depth > _PRINT * darkest).astype(np.uint8), np.ones((height, width + 4)))
    stain = np.where(printed, np.nan, cv2.blur(depth.astype(np.float32), (width, height)))
    usual, high = np.nanpercentile(stain[::8, ::8], (50, 84))
    spots = []
    for line in lines:
        row = min(int((line.baseline - 0.4 * line.size) * scale), len(stain) - 1)
        places = np.flatnonzero(stain[row] > usual + max(_GRAIN * (high - usual), _FAINTEST)) / scale
        for word in line.words:  # Pale words are no harm once they are read, but a pale figure may be misread.
            places = (
                places if any(map(str.isdigit, word.text)) else places[(places < word.left) | (places > word.right)]
            )
        spots += [
            (at - line.size / 4, line.baseline - line.size / 2, at + line.size / 4, line.baseline) for at in places
        ]
    return spots


def beside_smudges(line: Line, smudges: Sequence[Area]) -> Line:
    """The line, unsure of each word that borders on something illegible."""
    level = [(left, right) for left, top, right, bottom in smudges if top < line.baseline - line.size / 3 < bottom]

    def borders(word: Word) -> bool:
        return any(max(left - word.right, word.left - right) < line.size / 2 for left, right in level)

    return replace(line, words=tuple(word._replace(unsure=word.unsure or borders(word)) for word in line.words))


def _inked(band: Array) -> Array:
    """For each column of pixels, whether it holds print, however faint."""
    darkest = cv2.blur(band, (1, len(band) // 2 | 1)).min(axis=0)
    print_, paper = np.percentile(darkest, 5), np.percentile(band, 75)
    inked: Array = darkest < paper - _FAINT * (paper - print_)
    return inked


def _width(text: str) -> float:
    if not text:
        return 0
    listed = (width for signs, width in _WIDTHS.items() if text in signs)
    return next(listed, _SQUARE if text > "\u2e80" else _CAPITAL if text.isupper() else _SMALL)
