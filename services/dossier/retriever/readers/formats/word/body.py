"""A Word file's paragraphs, tables and notes, in reading order."""

import re
from collections.abc import Iterator
from itertools import chain

from dossier.retriever.readers.blocks import Block, Content, Paragraph, flatten, is_heading_text, without_page_number
from dossier.retriever.readers.completeness import completed
from dossier.retriever.readers.faults import unread_object
from dossier.retriever.readers.formats.numerals import unknown_numbering
from dossier.retriever.readers.formats.ooxml import COMPATIBILITY, leave_out, passages, read_pictures
from dossier.retriever.readers.formats.packages import Element
from dossier.retriever.readers.formats.pictures import Pictures
from dossier.retriever.readers.formats.word.numbering import Numbering
from dossier.retriever.readers.formats.word.package import Package, Styles, W, find, is_on, value
from dossier.retriever.readers.formats.word.runs import DELETIONS, INSERTIONS, RunReader, Words
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.tables import MERGED, grid
from dossier.retriever.readers.tracked import OPEN, TRACKED_CHANGES, settled

_WRAPPERS = {W + name for name in ("body", "sdt", "sdtContent", "customXml", "ins", "moveTo")}
_WRAPPERS |= {COMPATIBILITY + name for name in ("AlternateContent", "Choice")}
_UNREAD = {"altChunk": "an imported file", "OLEObject": "an embedded file", "chart": "a chart", "relIds": "SmartArt"}
_HEADING_STYLE = re.compile(r"heading ([1-9])")
_CONTENTS_STYLE = re.compile(r"toc [1-9]")
_NOTES = ("footnote", "endnote")
_MAX_COLUMNS = 63


def read(data: bytes, settings: IngestSettings) -> Content:
    package = Package(data)
    document, pictures = package.main.root, Pictures(settings)
    paginated = next(document.iter(f"{W}lastRenderedPageBreak"), None) is not None
    styles = Styles(package.part("styles"))
    reader = _Reader(package, styles, 1 if paginated else None, pictures)
    body = list(reader.blocks(document))
    margins = _Reader(package, styles, None, pictures)
    parts = (*package.parts("footer"), *package.parts("header"))
    furniture = dict.fromkeys(flatten(list(margins.blocks(part))) for part in parts)
    # Once, and apart from the body: a header may be the only place that names the company.
    letterhead = [Paragraph(without_page_number(text)) for text in furniture]
    warnings = [
        unread_object(what) for name, what in _UNREAD.items() if next(document.iter(f"{{*}}{name}"), None) is not None
    ]
    warnings += unknown_numbering(reader.numbering.unknown)
    warnings += pictures.warnings
    edited = (document, *reader.notes.values(), *parts)
    if any(True for part in edited for _ in part.iter(*INSERTIONS, *DELETIONS)):
        warnings.append(TRACKED_CHANGES)
    content = Content(body, warnings=warnings, furniture=letterhead, fixed_pages=False)
    return completed(content, list(_held(document, reader.notes)))


def _held(document: Element, notes: dict[tuple[str, str | None], Element]) -> Iterator[Paragraph]:
    """What the reader did not blank, in the body and in the notes that it still refers to."""
    for fallback in document.iter(f"{COMPATIBILITY}Fallback"):
        leave_out(fallback)
    yield from passages(document)
    for kind in _NOTES:
        for note_id in {reference.get(f"{W}id") for reference in document.iter(f"{W}{kind}Reference")}:
            if note_id is not None and (kind, note_id) in notes:
                yield from passages(notes[kind, note_id])


def _children(element: Element, *names: str) -> Iterator[Element]:
    """Its children of those names, looking through content controls and tracked insertions."""
    for child in element:
        if child.tag in _WRAPPERS:
            yield from _children(child, *names)
        elif str(child.tag).removeprefix(W) in names:
            yield child


class _Reader:
    def __init__(self, package: Package, styles: Styles, page: int | None, pictures: Pictures) -> None:
        self._main, self._pictures = package.main, pictures
        self._styles = styles
        self._runs = RunReader(styles)
        self.numbering = Numbering(package.part("numbering"), styles)
        self.notes = {(kind, note.get(f"{W}id")): note for kind in _NOTES for note in package.part(f"{kind}s")}
        self._unread_notes = dict(self.notes)
        self._page = page
        """By the breaks that Word recorded when it last saved the file. Other programs record none."""

    def blocks(self, container: Element) -> Iterator[Block]:
        words = Words()
        for element in _children(container, "p", "tbl"):
            if element.tag == f"{W}tbl":
                yield from self._table(element)
                continue
            self._runs.read(element, words)
            # A paragraph whose mark was deleted runs on into the next one, and takes no number.
            if find(element, "pPr/rPr/del") is None and find(element, "pPr/rPr/moveFrom") is None:
                yield from self._paragraph(element, words)
                words = Words()
        yield Paragraph(settled("".join(words.parts)), page=self._page)

    def _paragraph(self, element: Element, words: Words) -> Iterator[Block]:
        page = self._turn_pages(element)
        text = settled("".join(words.parts)).strip()
        # Word gives no number to a paragraph that only ends a section. One that is hidden takes its number unseen.
        label = self.numbering.label(element) if text or find(element, "pPr/sectPr") is None else ""
        if not text and is_on(element, "pPr/rPr/vanish"):
            label = ""
        contents = _CONTENTS_STYLE.fullmatch(self._styles.name(element))
        if (text or label != "-") and not contents:
            # Contracts give whole clauses a heading's style, for the sake of its numbers.
            brief = is_heading_text(text)
            level = self._level(element) if brief else None
            yield Paragraph(f"{label} {text}".strip(), level, page, caption=brief and words.bold)
        for picture in words.pictures:
            if picture.getroottree().getroot() is self._main.root:  # A margin's pictures are its letterhead.
                yield from read_pictures(self._main, picture, self._pictures, page)
        for box in words.boxes:
            yield from self.blocks(box)
        for kind, note_id, mark in words.notes:
            if (note := self._unread_notes.pop((kind, note_id), None)) is not None:
                yield Paragraph(f"{mark} {flatten(list(self.blocks(note)))}", page=page)
        if contents:
            leave_out(element)

    def _turn_pages(self, paragraph: Element) -> int | None:
        """Returns the page on which the paragraph starts."""
        first = None
        for mark in paragraph.iter(f"{W}t", f"{W}lastRenderedPageBreak") if self._page else ():
            if mark.tag == f"{W}t":
                first = first or self._page
            elif self._page:
                self._page += 1
        return first or self._page

    def _level(self, paragraph: Element) -> int | None:
        name = self._styles.name(paragraph)
        if name == "title":
            return 1
        if heading := _HEADING_STYLE.fullmatch(name):
            return int(heading[1]) + 1
        outline = int(self._styles.inherited(paragraph, "pPr/outlineLvl") or 9)
        return outline + 2 if outline < 9 else None

    def _table(self, table: Element) -> Iterator[Block]:
        rows = []
        for row in _children(table, "tr"):
            if find(row, "trPr/del") is None:
                rows.append(row)
            else:
                leave_out(row)
        boxes = list(_children(rows[0], "tc")) if len(rows) == 1 else []
        if len(boxes) == 1 or any(find(box, "tbl") is not None for box in boxes):  # It only frames or arranges.
            yield from chain.from_iterable(map(self.blocks, boxes))
            return
        cells: list[list[str]] = []
        pages = []
        pictured: list[Block] = []
        for row in rows:
            page = self._page
            cells.append(self._row(row, cells[-1] if cells else [], pictured))
            # Word records a break in each cell of the row that it falls in.
            self._page = page and self._page and min(self._page, page + 1)
            pages.append(self._page)
        header_rows = next((index for index, row in enumerate(rows) if not is_on(row, "trPr/tblHeader")), 1)
        yield from grid(cells, header_rows=header_rows, pages=pages)
        yield from pictured

    def _row(self, row: Element, above: list[str], pictured: list[Block]) -> list[str]:
        """The text in its pictures is added to `pictured`."""
        inserted = find(row, "trPr/ins") is not None
        cells = [""] * min(int(value(row, "trPr/gridBefore") or 0), _MAX_COLUMNS)
        for cell in _children(row, "tc"):
            blocks = list(self.blocks(cell))
            pictured += (block for block in blocks if block.unsure is not None)
            text = flatten(blocks)
            text = settled(OPEN + text) if inserted else text
            if value(cell, "tcPr/vMerge") in ("", "continue") and len(cells) < len(above):
                text = f"{above[len(cells)]} {text}"
            cells += [text, *[text and MERGED] * min(int(value(cell, "tcPr/gridSpan") or 1) - 1, _MAX_COLUMNS)]
        return cells
