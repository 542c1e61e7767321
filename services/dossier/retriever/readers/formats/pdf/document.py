"""Opens a PDF, and says which of its pages could not be read."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from liteparse import LiteParse, ParseError
from liteparse.types import ParsedPage
from pypdfium2 import PdfDocument, PdfiumError

from dossier.api.base import Notice
from dossier.retriever.readers.blocks import Content, Paragraph
from dossier.retriever.readers.faults import UnreadableError, check_pages, password_needed
from dossier.retriever.readers.formats.pdf.furniture import without_furniture
from dossier.retriever.readers.formats.pdf.letters import Letters
from dossier.retriever.readers.formats.pdf.page import read_page, text_angle
from dossier.retriever.readers.formats.pdf.prose import blocks
from dossier.retriever.readers.settings import IngestSettings

_STAMP_CHARACTERS = 120
"""A scan may carry this much real text, such as a page number or a signing service's stamp."""
_LISTED_PAGES = 50


def read(data: bytes, settings: IngestSettings) -> Content:
    data = data[data.index(b"%PDF-") :]
    pages, missing = [], []
    try:
        with PdfDocument(data) as document:
            check_pages(len(document), settings)
            for number, parsed, angle in _pages(data, settings):
                if parsed is None or _is_scan(parsed):
                    missing.append(number)
                if parsed:
                    with closing(document[number - 1]) as page:
                        pages.append(read_page(parsed, Letters(page, angle, parsed.width, parsed.height)))
    except (ParseError, PdfiumError) as error:
        if "password" in str(error):
            raise password_needed() from error
        raise UnreadableError("The PDF is damaged or cut off. Export it again.") from error
    if {page.number for page in pages if page.runs or page.redlined} <= set(missing):
        raise UnreadableError(
            "It has no text layer, as is usual for a scan. Run OCR on it (with ocrmypdf, say), and send the result.",
            code="needs_ocr",
        )
    bodies, furniture = without_furniture(pages)
    warnings = [_unread(missing)] if missing else []
    if redlined := [page.number for page in pages if page.redlined]:
        message = f"Struck-out text on {_listed(redlined)} was left out, as a deletion."
        warnings.append(Notice(code="struck_text", message=message))
    return Content(list(blocks(bodies)), warnings=warnings, furniture=[Paragraph(text) for text in furniture])


def _pages(data: bytes, settings: IngestSettings) -> Iterator[tuple[int, ParsedPage | None, int]]:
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
    for batch in parser().parse_batches(data):
        pages = {page.page_num: page for page in batch.result.pages}
        if turned := {number: angle for number, page in pages.items() if (angle := text_angle(page))}:
            again = parser(target_pages=",".join(map(str, turned)), page_orientation_corrections=list(turned.items()))
            pages |= {page.page_num: page for page in again.parse(data).pages}
        for number in range(batch.start_page, batch.end_page + 1):
            yield number, pages.get(number), turned.get(number, 0)


def _is_scan(page: ParsedPage) -> bool:
    """A picture of text, text drawn as shapes, or a font that doesn't say what its letters are. Not a blank page."""
    if (look := page.complexity) is None:
        return False
    pictured = look.full_page_image or look.image_coverage > (0.6 if look.text_length else 0)
    drawn = look.text_length == 0 and "vector-text" in look.reasons
    # liteparse calls a page garbled for one line of codes, too.
    garbled = look.is_garbled and look.text_length < 0.7 * sum(len(item.text) for item in page.text_items)
    return garbled or drawn or (pictured and look.text_length < _STAMP_CHARACTERS)


def _listed(pages: list[int]) -> str:
    more = f" and {len(pages) - _LISTED_PAGES} more" if len(pages) > _LISTED_PAGES else ""
    return f"page{'s' * (len(pages) > 1)} {', '.join(map(str, pages[:_LISTED_PAGES]))}{more}"


def _unread(pages: list[int]) -> Notice:
    return Notice(
        code="unreadable_page",
        message=f"No text could be read from {_listed(pages)}. "
        "If that is a scan, run OCR on the file and send it again.",
    )
