"""Reads a page's paragraphs, lists and tables in order."""

import re
from collections.abc import Iterator

from lxml.html import HtmlElement

from dossier.retriever.readers.blocks import Block, Content, Paragraph, before_lowered, flatten, raised
from dossier.retriever.readers.completeness import completed
from dossier.retriever.readers.faults import CellBudget
from dossier.retriever.readers.formats.html.page import RAISED, passages, shown_page
from dossier.retriever.readers.formats.numerals import written
from dossier.retriever.readers.labels import cite, read_label
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.tables import Cell, spanned

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("p", "div", "section", "article", "main", "aside", "header", "footer", "blockquote", "address", "center", "hr"),
    *("dl", "dt", "dd", "li", "figure", "figcaption", "details", "summary", "form", "fieldset", "legend", "caption"),
    *("table", "tr", "td", "th", "ol", "ul", "pre", "textarea", "text", *_HEADINGS),
}
_LIST_STYLE = re.compile(r"list-style(?:-type)?\s*:\s*([\w-]+)")
_LIST_TYPES = {
    **dict.fromkeys(("a", "lower-alpha", "lower-latin"), "lowerLetter"),
    **dict.fromkeys(("A", "upper-alpha", "upper-latin"), "upperLetter"),
    **dict.fromkeys(("i", "lower-roman"), "lowerRoman"),
    **dict.fromkeys(("I", "upper-roman"), "upperRoman"),
    **dict.fromkeys(("cjk-ideographic", "simp-chinese-informal", "trad-chinese-informal"), "chineseCounting"),
    "cjk-decimal": "ideographDigital",
    "japanese-informal": "japaneseCounting",
    "katakana": "aiueoFullWidth",
    "decimal-leading-zero": "decimalZero",
    "lower-greek": "α, β, γ, ...",
    "hebrew": "hebrew1",
}
_SPACE = re.compile(r"\s+")
_MAX_SPAN = 1000


def read(markup: str, settings: IngestSettings) -> Content:
    if (shown := shown_page(markup)) is None:
        return Content([])
    page, title = shown
    content = Content(_blocks(page, CellBudget(settings)), title)
    return completed(content, [Paragraph(text) for text in passages(page, frozenset(_BLOCKS))])


def _blocks(element: HtmlElement, budget: CellBudget) -> list[Block]:
    flow = _Flow(budget)
    flow.add_children(element)
    flow.end_paragraph()
    return flow.blocks


def _integer(element: HtmlElement, attribute: str, default: int) -> int:
    value = element.get(attribute, "").strip()
    return int(value) if value and re.fullmatch(r"-?\d{1,9}", value) else default


class _Flow:
    """Gathers inline text into paragraphs."""

    def __init__(self, budget: CellBudget) -> None:
        self._budget = budget
        self.blocks: list[Block] = []
        self._words: list[str] = []
        self._marker = ""
        """The bullet or number that the next paragraph starts with."""
        self._citation = ""
        """Of the list item that is open."""

    def end_paragraph(self, level: int | None = None) -> None:
        text, self._words = "".join(self._words).strip(), []
        if text:
            self.blocks.append(Paragraph(f"{self._marker} {text}".lstrip(), level))
            self._marker = ""

    def add_children(self, element: HtmlElement) -> None:
        self._words.append(_SPACE.sub(" ", element.text or ""))
        for child in element:
            self._add(child)
            self._words.append(_SPACE.sub(" ", child.tail or ""))

    def _add(self, element: HtmlElement) -> None:
        tag = element.tag
        if tag == "br":
            self._words.append("\n")
        elif tag == "sup" or RAISED.search(element.get("style", "")):
            first = len(self._words)
            self.add_children(element)
            self._words[first:] = [raised("".join(self._words[first:]))]
        elif tag == "sub":
            before_lowered(self._words)
            self.add_children(element)
        elif tag in _BLOCKS:
            self.end_paragraph()
            self._add_block(element)
            self.end_paragraph()
        else:
            self.add_children(element)

    def _add_block(self, element: HtmlElement) -> None:
        if element.tag in _HEADINGS:
            self._words.append(flatten(_blocks(element, self._budget)).rstrip("¶"))
            self.end_paragraph(_HEADINGS[element.tag])
        elif element.tag == "pre":
            for line_break in element.iter("br"):
                line_break.text = "\n"
            self.blocks.append(Paragraph(element.text_content(), verbatim=True))
        elif element.tag in ("ol", "ul"):
            self._add_list(element)
        elif element.tag == "table" and not _is_layout(element):
            self.blocks += _table(element, self._budget)
        else:
            self.add_children(element)

    def _add_list(self, element: HtmlElement) -> None:
        parent = self._citation
        if self._marker:
            self.blocks.append(Paragraph(self._marker))
        styled = _LIST_STYLE.search(element.get("style", ""))
        style = styled[1] if styled else element.get("type", "1")
        step = 1 if element.get("reversed") is None else -1
        number = _integer(element, "start", 1 if step > 0 else len(element.findall("li"))) - step
        self._words.append(_SPACE.sub(" ", element.text or ""))
        for item in element:
            if item.tag != "li":
                self._add(item)
            else:
                self.end_paragraph()
                number = _integer(item, "value", number + step)
                self._start_item(item, parent, number, style if element.tag == "ol" else None)
                self.add_children(item)
                self.end_paragraph()
            self._words.append(_SPACE.sub(" ", item.tail or ""))
        self._citation, self._marker = parent, ""

    def _start_item(self, item: HtmlElement, parent: str, number: int, style: str | None) -> None:
        if style in (None, "none"):
            typed = read_label(item.text_content().lstrip()[:100])
            self._citation, self._marker = "", "" if typed or style else "-"
            return
        own = written(number, _LIST_TYPES.get(item.get("type", style), "decimal")) or str(number)
        if not parent:
            self._citation, self._marker = own, f"{own}."
        else:
            dotted = own.isdigit() and parent[-1].isdigit()
            self._citation = self._marker = f"{parent}.{own}" if dotted else cite(parent, own)


def _rows(table: HtmlElement) -> list[HtmlElement]:
    return [*table.xpath("thead/tr"), *table.xpath("tr|tbody/tr"), *table.xpath("tfoot/tr")]


def _is_layout(table: HtmlElement) -> bool:
    """A table that only arranges the page, as in mail."""
    rows = _rows(table)
    if table.get("role") == "presentation" or not rows:
        return True
    if table.xpath("thead|tr/th|tbody/tr/th"):
        return False
    if len(rows) == 1 and (len(rows[0]) < 2 or table.xpath("(.//table|.//ol|.//ul|.//p[2])[1]")):
        return True
    return bool(table.xpath("(.//h1|.//h2|.//h3)[1]"))


def _table(table: HtmlElement, budget: CellBudget) -> Iterator[Block]:
    for caption in table.findall("caption"):
        yield from _blocks(caption, budget)
    rows = _rows(table)
    cells = [[_cell(cell, budget) for cell in row] for row in rows]
    heads = (bool(row.xpath("parent::thead")) or row.find("td") is None for row in rows)
    marked = next((index for index, head in enumerate(heads) if not head), 1)
    # A <th> that reaches down into the data is the label of those rows.
    labels = (index for index in range(1, marked) if any(index + cell.height > marked for cell in cells[index]))
    yield from spanned(cells, next(labels, marked), budget)


def _cell(cell: HtmlElement, budget: CellBudget) -> Cell:
    text = flatten(_blocks(cell, budget)) if len(cell) else cell.text or ""
    # A rowspan of 0 reaches to the end.
    height = _integer(cell, "rowspan", 1) or _MAX_SPAN
    return Cell(text, min(max(_integer(cell, "colspan", 1), 1), _MAX_SPAN), max(height, 1))
