"""Tells which pages of a PDF need OCR."""

from collections.abc import Iterable, Mapping
from enum import Enum, auto

from liteparse.types import ParsedPage
from pypdfium2 import PdfImage, PdfiumError

from dossier.retriever.readers.formats.pdf.garbled import is_garbled
from dossier.retriever.readers.formats.pdf.letters import Box, Letters
from dossier.retriever.readers.ocr.needs import Scans
from dossier.retriever.readers.ocr.pictures import looks_written

_STAMP_CHARACTERS = 120
"""Hidden text of this length or less is a filing number, and not the page's words."""
_PASTED = 0.08
_STRIPS = 0.2
_TYPED = 0.1
"""Shares of the page: a picture larger than a logo, several small ones that may make one, and text beyond a stamp."""
MOSTLY_PICTURE = 0.5
_DRAWN_LETTERS = 20


class Look(Enum):
    TYPED = auto()
    RECOGNISED = auto()
    """A scan on which another program has hidden the words that it read."""
    PICTURE = auto()
    """Its real text, if it has any, is of no use."""
    MIXED = auto()
    """Real text, and a picture that may hold more: a stamped scan, or a pasted table."""


class Looks:
    """Judges a document's pages in order. A picture that stands behind page after page of text is read only once."""

    def __init__(self, scans: Scans) -> None:
        self._scans = scans
        self._garbled: dict[str | None, bool] = {}
        self._stationery: set[tuple[int, ...]] = set()

    def of(self, parsed: ParsedPage, letters: Letters, pictures: Mapping[PdfImage, Box]) -> Look:
        if (look := parsed.complexity) is None:
            return Look.TYPED
        # liteparse calls a page garbled for one line of codes, too.
        if look.is_garbled and look.text_length < 0.7 * sum(len(item.text) for item in parsed.text_items):
            return Look.PICTURE
        # liteparse's own figures leave out a picture inside a form, where a program that stamps a scan may put it.
        if is_garbled(parsed.text_items, lambda: self._scans.of(parsed.page_num, typed=True), self._garbled):
            return Look.PICTURE
        shares = [box.area / letters.bounds.area for box in pictures.values()]
        if not look.text_length or (letters.erased and not letters.text.strip()):
            # Decoding a long scan's pictures here would count against its time limit.
            shows = sum(shares) > MOSTLY_PICTURE or any(letters.picture(0.5).histogram()[:-1])
            return Look.PICTURE if shows else Look.TYPED
        if max(shares, default=0) < _PASTED and sum(shares) < _STRIPS:
            drawn = "vector-text" in look.reasons and look.text_coverage < _TYPED and _has_drawn_letters(parsed)
            return Look.MIXED if drawn else Look.TYPED
        if letters.are_hidden():
            return Look.RECOGNISED if look.text_length > _STAMP_CHARACTERS else Look.PICTURE
        if look.text_coverage > _TYPED and self._is_stationery(pictures):
            return Look.TYPED
        return Look.MIXED if sum(shares) > MOSTLY_PICTURE or any(map(_looks_written, pictures)) else Look.TYPED

    def _is_stationery(self, images: Iterable[PdfImage]) -> bool:
        mark = tuple(hash(bytes(image.get_data())) for image in images)
        seen = mark in self._stationery
        self._stationery.add(mark)
        return seen


def _looks_written(image: PdfImage) -> bool:
    try:
        return looks_written(image.get_bitmap().to_pil())
    except PdfiumError:
        return True


def _has_drawn_letters(parsed: ParsedPage) -> bool:
    shapes = parsed.vector_graphics.shapes if parsed.vector_graphics else []
    return sum(shape.fill and shape.has_curve for shape in shapes) >= _DRAWN_LETTERS
