"""Looks inside a word. liteparse places whole words, and a redline's `30` and `60` or a fee and its note make one."""

from dataclasses import dataclass

import pypdfium2.raw as pdfium
from liteparse.types import WordBox
from pypdfium2 import PdfPage, PdfPosConv

_SCALE = 100
"""PDFium converts to whole pixels."""


@dataclass(frozen=True, slots=True)
class Box:
    left: float
    top: float
    right: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top


class Letters:
    """A page's letters, in liteparse's coordinates. `angle` is how far its text is turned."""

    def __init__(self, page: PdfPage, angle: int, width: float, height: float) -> None:
        self._letters = page.get_textpage()
        self._count = self._letters.count_chars()
        self._view = PdfPosConv(page, (0, 0, round(width * _SCALE), round(height * _SCALE), -angle // 90 % 4))

    def of(self, word: WordBox) -> list[int]:
        """The index of each of its letters, or none where PDFium spells it otherwise."""
        first = self._at(word)
        near = range(first, min(first + len(word.text) + 8, self._count)) if first >= 0 else ()
        # PDFium makes up a line break where the baseline jumps.
        found = [index for index in near if not pdfium.FPDFText_IsGenerated(self._letters.raw, index)][: len(word.text)]
        whole = len(found) == len(word.text) and abs(self.box(found[-1]).right - word.x - word.width) < word.height / 4
        return found if whole else []

    def box(self, index: int) -> Box:
        left, bottom, right, top = self._letters.get_charbox(index, loose=True)
        (x1, y1), (x2, y2) = self._view.to_bitmap(left, top), self._view.to_bitmap(right, bottom)
        return Box(min(x1, x2) / _SCALE, min(y1, y2) / _SCALE, max(x1, x2) / _SCALE, max(y1, y2) / _SCALE)

    def tag(self, word: WordBox) -> int | None:
        """The id by which a tagged PDF's structure refers to the word."""
        first = self._at(word)
        drawn = pdfium.FPDFText_GetTextObject(self._letters.raw, first) if first >= 0 else None
        tag: int = pdfium.FPDFPageObj_GetMarkedContentID(drawn) if drawn else -1
        return tag if tag >= 0 else None

    def _at(self, word: WordBox) -> int:
        x, y = self._view.to_page(round((word.x + 0.5) * _SCALE), round((word.y + word.height / 2) * _SCALE))
        index: int = pdfium.FPDFText_GetCharIndexAtPos(self._letters.raw, x, y, 2, word.height)
        if 0 <= index < self._count - 1 and chr(pdfium.FPDFText_GetUnicode(self._letters.raw, index)).isspace():
            return index + 1
        return index
