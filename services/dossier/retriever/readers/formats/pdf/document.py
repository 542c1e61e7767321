"""Opens a PDF, and reads each page as typed, by OCR, or both."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from liteparse import LiteParse, ParseError
from liteparse.types import ParsedPage, ParseResult
from pypdfium2 import PdfDocument, PdfiumError

from dossier.retriever.readers.blocks import Content
from dossier.retriever.readers.faults import UnreadableError, check_pages, password_needed
from dossier.retriever.readers.formats.pdf.content import Pages
from dossier.retriever.readers.formats.pdf.letters import Letters
from dossier.retriever.readers.formats.pdf.page import read_page, text_angle
from dossier.retriever.readers.formats.pdf.pictured import Look, Looks
from dossier.retriever.readers.formats.pdf.sheet import Sheet
from dossier.retriever.readers.ocr.needs import Scans
from dossier.retriever.readers.ocr.scan import Scan
from dossier.retriever.readers.settings import IngestSettings


def read(data: bytes, settings: IngestSettings) -> Content:
    data = without_preamble(data)
    pages, looks, scans = Pages(), Looks(), Scans(data, settings)
    try:
        with PdfDocument(data) as document:
            check_pages(len(document), settings)
            for number, parsed, angle in parsed_pages(data, settings):
                if parsed is None:
                    pages.add(number, Sheet(), Scan())
                    continue
                with closing(document[number - 1]) as page:
                    letters = Letters(page, angle, parsed.width, parsed.height)
                    look = looks.of(parsed, page, letters)
                    typed = Sheet() if look is Look.PICTURE else read_page(parsed, letters)
                if look is Look.RECOGNISED:
                    typed = replace(typed, words=[replace(word, ocr=True) for word in typed.words])
                pictured = look in (Look.PICTURE, Look.MIXED)
                pages.add(number, typed, scans.of(number, typed=look is Look.PICTURE) if pictured else None)
    except (ParseError, PdfiumError) as error:
        if "password" in str(error):
            raise password_needed() from error
        raise UnreadableError("The PDF is damaged or cut off. Export it again.") from error
    return pages.content()


def without_preamble(data: bytes) -> bytes:
    return data[data.index(b"%PDF-") :]


def parsed_pages(
    data: bytes, settings: IngestSettings, only: Sequence[int] = ()
) -> Iterator[tuple[int, ParsedPage | None, int]]:
    """Each page with its number, and the angle that it was turned by. None stands for a page that is damaged."""
    parser = partial(
        LiteParse,
        ocr_enabled=False,
        quiet=True,
        max_pages=settings.max_pages,
        continue_on_page_error=True,
        preserve_very_small_text=True,
        skip_diagonal_text=True,
        include_complexity=True,
        emit_word_boxes=True,
        extract_vector_graphics=True,
        extract_structure_tree=True,
        extract_text_metadata=True,
        extract_links=False,
        extract_annotations=True,
        extract_form_fields=True,
    )
    batches: Iterable[tuple[Sequence[int], ParseResult]] = (
        [(only, parser(target_pages=",".join(map(str, only))).parse(data))]
        if only
        else ((range(batch.start_page, batch.end_page + 1), batch.result) for batch in parser().parse_batches(data))
    )
    for numbers, result in batches:
        pages = {page.page_num: page for page in result.pages}
        if turned := {number: angle for number, page in pages.items() if (angle := text_angle(page))}:
            again = parser(target_pages=",".join(map(str, turned)), page_orientation_corrections=list(turned.items()))
            pages |= {page.page_num: page for page in again.parse(data).pages}
        for number in numbers:
            yield number, pages.get(number), turned.get(number, 0)
