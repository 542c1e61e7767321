"""HTML: what a browser shows, less its navigation."""

import re
from collections.abc import Iterator

from lxml import etree
from lxml.html import HtmlElement, HTMLParser, document_fromstring

from dossier.retriever.readers.blocks import Block, Content, Paragraph, flatten, raised
from dossier.retriever.readers.faults import UnreadableError
from dossier.retriever.readers.labels import cite, numeral, read_label
from dossier.retriever.readers.tables import grid

_UNSEEN = {"head", "title", "script", "style", "noscript", "template", "svg", "iframe", "select", "nav"}
_STRUCK = {"s", "strike", "del"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("p", "div", "section", "article", "main", "aside", "header", "footer", "blockquote", "address", "center", "hr"),
    *("dl", "dt", "dd", "li", "figure", "figcaption", "details", "summary", "form", "fieldset", "legend", "caption"),
    *("table", "tr", "td", "th", *_HEADINGS),
}
_HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_STRIKE = re.compile(r"text-decoration[\w-]*\s*:[^;]*line-through", re.IGNORECASE)
_BLANKED = re.compile(rf"visibility\s*:\s*hidden|{_STRIKE.pattern}", re.IGNORECASE)
"""Such an element keeps its place in a row or a list."""
_RAISED = re.compile(r"vertical-align\s*:\s*super", re.IGNORECASE)
_LIST_STYLE = re.compile(r"list-style(?:-type)?\s*:\s*([\w-]+)")
_LIST_TYPES = {
    "lower-alpha": "a",
    "lower-latin": "a",
    "upper-alpha": "A",
    "upper-latin": "A",
    "lower-roman": "i",
    "upper-roman": "I",
    "none": "none",
}
_SPACE = re.compile(r"\s+")
_EARLY_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
"""A browser shows what follows these, and libxml2 drops it."""
_MAX_SPAN = 1000


def read(markup: str) -> Content:
    # As bytes with the encoding given, so that a declaration in the page is not applied a second time.
    parser = HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    try:
        page = document_fromstring(_EARLY_END.sub("", markup).encode(errors="replace"), parser)
    except etree.ParserError:
        return Content([])
    if any(error.type_name == "ERR_RESOURCE_LIMIT" for error in parser.error_log):
        raise UnreadableError("Its elements are nested too deeply. Open it in a browser, and save it again.")
    _apply_classes(page)
    return Content(_blocks(page), page.findtext("head/title"))


def _apply_classes(page: HtmlElement) -> None:
    """Google Docs strikes and raises text by a class. Other rules depend on the screen, and are left alone."""
    sheet = "}".join(style.text or "" for style in page.iter("style"))
    rules = (rule.partition("{") for rule in sheet.split("}"))
    looks = {
        name.strip(): found[0] for name, _, look in rules if (found := _STRIKE.search(look) or _RAISED.search(look))
    }
    for element in page.xpath("//*[@class]") if looks else ():
        names = (f"{tag}.{name}" for name in element.classes for tag in ("", element.tag))
        element.set("style", ";".join([element.get("style", ""), *(looks[name] for name in names if name in looks)]))


def _blocks(element: HtmlElement) -> list[Block]:
    flow = _Flow()
    flow.add_children(element)
    flow.end_paragraph()
    return flow.blocks


def _is_seen(element: HtmlElement) -> bool:
    if element.tag in _UNSEEN or element.get("role") == "navigation":
        return False
    return element.get("hidden") is None and not _HIDDEN.search(element.get("style", ""))


def _integer(element: HtmlElement, attribute: str, default: int) -> int:
    value = element.get(attribute, "").strip()
    return int(value) if re.fullmatch(r"-?\d{1,9}", value) else default


class _Flow:
    """Gathers inline text into paragraphs."""

    def __init__(self) -> None:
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
        if element.tag in _STRUCK or _BLANKED.search(element.get("style", "")):
            return
        self._words.append(_SPACE.sub(" ", element.text or ""))
        for child in element:
            if _is_seen(child):
                self._add(child)
            self._words.append(_SPACE.sub(" ", child.tail or ""))

    def _add(self, element: HtmlElement) -> None:
        tag = element.tag
        if tag == "br":
            self._words.append("\n")
        elif tag == "input" and element.get("type") in ("checkbox", "radio"):
            self._words.append("☐" if element.get("checked") is None else "☒")
        elif tag == "sup" or _RAISED.search(element.get("style", "")):
            first = len(self._words)
            self.add_children(element)
            self._words[first:] = [raised("".join(self._words[first:]))]
        elif tag in ("ol", "ul", "pre") or tag in _BLOCKS:
            self.end_paragraph()
            self._add_block(element)
            self.end_paragraph()
        else:
            self.add_children(element)

    def _add_block(self, element: HtmlElement) -> None:
        if element.tag in _HEADINGS:
            self._words.append(flatten(_blocks(element)).rstrip("¶"))
            self.end_paragraph(_HEADINGS[element.tag])
        elif element.tag == "pre":
            self.blocks.append(Paragraph(element.text_content(), verbatim=True))
        elif element.tag in ("ol", "ul"):
            self._add_list(element)
        elif element.tag == "table" and not _is_layout(element):
            self.blocks += _table(element)
        else:
            self.add_children(element)

    def _add_list(self, element: HtmlElement) -> None:
        parent = self._citation
        if self._marker:
            self.blocks.append(Paragraph(self._marker))
        styled = _LIST_STYLE.search(element.get("style", ""))
        style = _LIST_TYPES.get(styled[1], "1") if styled else element.get("type", "1")
        step = 1 if element.get("reversed") is None else -1
        number = _integer(element, "start", 1 if step > 0 else len(element.findall("li"))) - step
        self._words.append(_SPACE.sub(" ", element.text or ""))
        for item in filter(_is_seen, element):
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
        own = numeral(number, item.get("type", style))
        if not parent:
            self._citation, self._marker = own, f"{own}."
        else:
            dotted = own.isdigit() and parent[-1].isdigit()
            self._citation = self._marker = f"{parent}.{own}" if dotted else cite(parent, own)


def _rows(table: HtmlElement) -> list[HtmlElement]:
    rows = [*table.xpath("thead/tr"), *table.xpath("tr|tbody/tr|form/tr"), *table.xpath("tfoot/tr")]
    return [row for row in rows if _is_seen(row) and not _BLANKED.search(row.get("style", ""))]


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


def _table(table: HtmlElement) -> Iterator[Block]:
    for caption in table.findall("caption"):
        yield from _blocks(caption)
    rows = _rows(table)
    heads = (bool(row.xpath("parent::thead")) or row.find("td") is None for row in rows)
    header_rows = next((index for index, head in enumerate(heads) if not head), 1)
    cells: list[dict[int, str]] = [{} for _ in rows]
    for index, row in enumerate(rows):
        column = 0
        for cell in filter(_is_seen, row.xpath("td|th")):
            while column in cells[index]:
                column += 1
            text = flatten(_blocks(cell))
            width = min(max(_integer(cell, "colspan", 1), 1), _MAX_SPAN)
            # A merged cell applies to each of its rows, and a group's name to each column under it.
            spread = index < header_rows - 1 and len(row) > 1
            for spanned in cells[index : index + max(_integer(cell, "rowspan", 1), 1)]:
                spanned.update({column + offset: text if spread or not offset else "" for offset in range(width)})
            column += width
    filled = [[row.get(column, "") for column in range(max(row, default=-1) + 1)] for row in cells]
    yield from grid(filled, header_rows=header_rows)
