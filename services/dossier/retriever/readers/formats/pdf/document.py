"""Opens a PDF, and reads each page as typed, by OCR, or both."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

import pypdfium2.raw as pdfium
from liteparse import LiteParse, ParseError
from liteparse.types import ParsedPage, ParseResult
from pypdfium2 import PdfAttachment, PdfDocument, PdfiumError

from dossier.archives import check_unpacked
from dossier.retriever.readers.blocks import Block, Content, Grid
from dossier.retriever.readers.faults import UnreadableError, check_pages, password_needed
from dossier.retriever.readers.formats.mail import ReadAttachment, sections
from dossier.retriever.readers.formats.pdf.content import Pages
from dossier.retriever.readers.formats.pdf.letters import Letters, annotations
from dossier.retriever.readers.formats.pdf.page import read_page, text_angle
from dossier.retriever.readers.formats.pdf.painted import Eraser, Painted
from dossier.retriever.readers.formats.pdf.pictured import Look, Looks
from dossier.retriever.readers.formats.pdf.sheet import Sheet
from dossier.retriever.readers.ocr.needs import Scans
from dossier.retriever.readers.ocr.scan import Scan
from dossier.retriever.readers.settings import IngestSettings


def read(data: bytes, settings: IngestSettings, read_attachment: ReadAttachment) -> Content:
    data = without_preamble(data)
    pages, scans = Pages(), Scans(data, settings)
    eraser, looks = Eraser(data), Looks(scans)
    try:
        with PdfDocument(data) as document:
            check_pages(len(document), settings)
            embedded = [document.get_attachment(index) for index in range(document.count_attachments())]
            for number, parsed, angle in parsed_pages(data, settings):
                if parsed is None:
                    pages.add(number, Sheet(), Scan())
                    continue
                with closing(document[number - 1]) as page:
                    pinned = filter(None, map(pdfium.FPDFAnnot_GetFileAttachment, annotations(page)))
                    embedded += (PdfAttachment(file, document) for file in pinned)
                    letters = Letters(page, angle, parsed.width, parsed.height)
                    eraser.erase_unseen(parsed, painted := Painted(letters))
                    look, places = looks.of(parsed, letters, painted.pictures), list(painted.pictures.values())
                    typed = Sheet() if look is Look.PICTURE else read_page(parsed, letters, places)
                if look is Look.RECOGNISED:
                    typed = replace(typed, words=[replace(word, ocr=True) for word in typed.words])
                pictured = look in (Look.PICTURE, Look.MIXED)
                pages.add(number, typed, scans.of(number, typed=look is Look.PICTURE) if pictured else None)
            attached = sections(_files(embedded, settings), read_attachment)
    except (ParseError, PdfiumError) as error:
        if "password" in str(error):
            raise password_needed() from error
        raise UnreadableError("The PDF is damaged or cut off. Export it again.") from error
    own = pages.content(may_be_empty=bool(embedded))
    blocks = [*own.blocks, *map(_without_pages, attached.blocks)]
    return replace(own, blocks=blocks, warnings=[*own.warnings, *attached.warnings])


def _files(embedded: Iterable[PdfAttachment], settings: IngestSettings) -> Iterator[tuple[str, Callable[[], bytes]]]:
    size = 0
    for file in embedded:
        data = b""  # Where it only names a file elsewhere, it is refused as an empty one.
        with suppress(PdfiumError):
            data = bytes(file.get_data())
        check_unpacked(size := size + len(data), settings.max_unpacked_mb)
        yield file.get_name(), partial(bytes, data)


def _without_pages(block: Block) -> Block:
    """An embedded file's pages would be taken for the PDF's own."""
    return replace(block, pages=[None] * len(block.rows)) if isinstance(block, Grid) else replace(block, page=None)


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
