"""Makes one document of the pages of a PDF or an image, and says what on them could not be read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median_low

from dossier.api.base import Notice
from dossier.retriever.readers.blocks import Content, Paragraph
from dossier.retriever.readers.completeness import completed
from dossier.retriever.readers.faults import UnreadableError
from dossier.retriever.readers.formats.pdf.columns import columns, is_tangled
from dossier.retriever.readers.formats.pdf.furniture import without_furniture
from dossier.retriever.readers.formats.pdf.pictured import MOSTLY_PICTURE
from dossier.retriever.readers.formats.pdf.prose import Flow, blocks
from dossier.retriever.readers.formats.pdf.runs import Page, Run
from dossier.retriever.readers.formats.pdf.scanned import is_poor, with_scan
from dossier.retriever.readers.formats.pdf.sheet import Sheet
from dossier.retriever.readers.ocr.scan import Scan

_LISTED_PAGES = 50
_BLANK = 0.01
_PARTLY_READ = 0.15
"""Shares of a page that hold something other than words. A signature or a logo takes less than the second."""
_MESSAGES = {
    "unreadable_page": "Not all could be read on {}. What is there may be a picture, handwriting, a poor scan or in "
    "a script that OCR is not set up for. Look at the page, and send a clearer copy if it holds text.",
    "unreadable_layout": "The columns of {} could not be told apart, so lines that stand side by side may be mixed.",
    "unreadable_overprint": "Words are printed over others on {}, and both were read. Look at which of them shows.",
    "struck_text": "Struck-out text on {} was left out, as a deletion.",
    "unseen_text": "Text that does not show on {} was left out: it is covered, tiny, or of the colour behind it.",
    "blank_page": "Nothing but blank paper was found on scanned {}.",
}


class Pages:
    """Takes a file's pages in order."""

    def __init__(self) -> None:
        self._pages: list[Page] = []
        self._noted: dict[str, list[int]] = {code: [] for code in _MESSAGES}
        self._ocr_pages: list[int] = []
        self._stamps: list[Run] = []
        self._held: list[Paragraph] = []
        self._left_out: list[str] = []

    def add(self, number: int, typed: Sheet, scan: Scan | None = None) -> None:
        self._held += (Paragraph(line, page=number) for line in typed.held.splitlines())
        self._left_out += typed.left_out
        sheet = with_scan(typed, scan) if scan else typed
        for code in filter(None, (*typed.warnings, _fault(typed, scan) if scan else None)):
            self._noted[code].append(number)
        if any(word.ocr for word in (*sheet.words, *sheet.aside)):
            self._ocr_pages.append(number)
        self._stamps += (word for word in sheet.aside if word.ocr)
        self._pages.append(sheet.page(number))

    def content(self, *, may_be_empty: bool = False) -> Content:
        if not (may_be_empty or self._noted["struck_text"] or any(page.runs for page in self._pages)):
            raise UnreadableError(
                "No text was found in it, even by OCR. If it holds some, send a clearer scan, or run another OCR "
                "program on it and send the result.",
                code="needs_ocr",
            )
        bodies, furniture = without_furniture(list(_in_one_size(self._pages)))
        flows = [(page, column) for page in bodies for column in columns(page.runs, page.width)]
        self._noted["unreadable_layout"] = sorted({page.number for page, column in flows if is_tangled(column)})
        warnings = [
            Notice(code=code, message=_MESSAGES[code].format(_listed(pages)))
            for code, pages in self._noted.items()
            if pages
        ]
        content = Content(
            list(blocks(flows)), warnings=warnings, furniture=self._furniture(furniture), ocr_pages=self._ocr_pages
        )
        return completed(content, self._held, [*self._left_out, *_repeated(self._pages, bodies, flows)])

    def _furniture(self, texts: Sequence[str]) -> list[Paragraph]:
        words = [*self._stamps, *(word for page in self._pages for word in page.recognised)]
        read, unsure = {word.text for word in words}, frozenset(word.text for word in words if word.unsure)
        return [
            Paragraph(text, unsure=unsure.intersection(text.split()) if read.issuperset(text.split()) else None)
            for text in texts
        ]


def _fault(typed: Sheet, scan: Scan) -> str | None:
    most = MOSTLY_PICTURE if typed.words and not scan.lines else _PARTLY_READ
    if scan.unread > most or scan.lost_line or is_poor(scan):
        return "unreadable_page"
    if not (scan.lines or typed.words):
        return "blank_page" if scan.unread < _BLANK else "unreadable_page"
    return None


def _repeated(pages: Sequence[Page], bodies: Sequence[Page], flows: Sequence[Flow]) -> Iterator[str]:
    """What is kept once or not at all: furniture, and the header of a table that runs over several pages."""
    for page, body in zip(pages, bodies, strict=True):
        kept = {(run.left, run.top) for run in body.runs}
        yield from (*page.aside, *(run.text for run in page.runs if (run.left, run.top) not in kept))
    yield from (cell for _, column in flows for run in column if run.rows for row in run.rows[:3] for cell in row)


def _in_one_size(pages: Sequence[Page]) -> Iterator[Page]:
    """Sizes that OCR measured differ a little from page to page, and a paragraph runs on only in the same size."""
    usual = median_low([word.size for page in pages for word in page.recognised] or [0])
    for page in pages:
        if page.recognised:
            runs = [
                replace(run, size=usual) if run.ocr and 0.85 < run.size / usual < 1.18 else run for run in page.runs
            ]
            page = replace(page, runs=runs)
        yield page


def _listed(pages: list[int]) -> str:
    more = f" and {len(pages) - _LISTED_PAGES} more" if len(pages) > _LISTED_PAGES else ""
    return f"page{'s' * (len(pages) > 1)} {', '.join(map(str, pages[:_LISTED_PAGES]))}{more}"
