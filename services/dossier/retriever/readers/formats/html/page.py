"""Parses a page, and brings it to what a browser would show: nothing unseen, fields as their values, whole tables."""

import re
from functools import cache

from lxml import etree
from lxml.html import HtmlElement, HTMLParser, document_fromstring

from dossier.retriever.readers.faults import UnreadableError
from dossier.retriever.readers.formats.equations import linear
from dossier.retriever.readers.formats.symbols import in_font, is_symbol_font

RAISED = re.compile(r"vertical-align\s*:\s*super", re.IGNORECASE)
_UNSEEN = ("title", "script", "style", "noscript", "template", "iframe", "nav", "datalist", "rt", "rp", "desc", "defs")
_HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_STRIKE = re.compile(r"text-decoration[\w-]{0,9}\s*:[^;:]*line-through", re.IGNORECASE)
_BLANKED = re.compile(rf"visibility\s*:\s*hidden|{_STRIKE.pattern}", re.IGNORECASE)
"""Such an element keeps its place in a row or a list."""
_FONT = re.compile(r"font-family\s*:[\s\"']*([\w ]+)", re.IGNORECASE)
_EARLY_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
"""A browser shows what follows these, and libxml2 drops it."""
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CUT = "\u2029"
_NO_VALUE = {"hidden", "password", "submit", "reset", "button", "image", "file"}
_ROW_PARTS = ("thead", "tbody", "tfoot", "tr")
_GROUPS = "(.|thead|tbody|tfoot)"
_IS_LOOSE = etree.XPath(
    f"boolean({_GROUPS}/text()[normalize-space()]) or boolean({_GROUPS}/tr/text()[normalize-space()])"
    f" or boolean({_GROUPS}/tr/*[not(self::td or self::th)]) or boolean((thead|tbody|tfoot)/*[not(self::tr)])"
    " or boolean(*[not(self::tr or self::thead or self::tbody or self::tfoot or self::caption or self::colgroup)])"
)
_WRAPS_CELLS = etree.XPath("boolean(tr|td|th|tbody|*[not(self::table)]/tr|*[not(self::table)]/td)")


def shown_page(markup: str) -> tuple[HtmlElement, str | None] | None:
    """The page and its title, or None where there is no element."""
    # As bytes with the encoding given, so that a declaration in the page is not applied a second time.
    parser = HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    try:
        page = document_fromstring(_EARLY_END.sub("", markup).encode(errors="replace"), parser)
    except etree.ParserError:
        return None
    if any(error.type_name == "ERR_RESOURCE_LIMIT" for error in parser.error_log):
        raise UnreadableError("Its elements are nested too deeply. Open it in a browser, and save it again.")
    title = page.findtext("head/title")
    _apply_classes(page)
    _remove_unseen(page)
    for element in list(page.iter("input", "select", "math")):
        _replace_content(element, linear(element) if element.tag == "math" else f" {_field_value(element)} ")
    for table in list(page.iter("table")):
        _mend(table)
    return page, title


def passages(page: HtmlElement, blocks: frozenset[str]) -> list[str]:
    """All of its text, whatever it lies in, cut at the edges of `blocks`."""
    return [text for text in map(str.strip, str(_cutter(blocks)(page)).split(_CUT)) if text]


@cache
def _cutter(blocks: frozenset[str]) -> etree.XSLT:
    """In XSLT, since a second walk in Python would take as long as the reading."""
    rules = f"""<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform">
        <output method="text" encoding="utf-8"/>
        <template match="{"|".join(["br", *blocks])}">{_CUT}<apply-templates/>{_CUT}</template>
    </stylesheet>"""
    return etree.XSLT(etree.fromstring(rules))


def _apply_classes(page: HtmlElement) -> None:
    """Google Docs strikes and raises text by a class. Other rules depend on the screen, and are left alone."""
    sheet = "}".join(style.text or "" for style in page.iter("style"))
    rules = (rule.partition("{") for rule in sheet.split("}"))
    looks = {
        name.strip(): found[0] for name, _, look in rules if (found := _STRIKE.search(look) or RAISED.search(look))
    }
    for element in page.xpath("//*[@class]") if looks else ():
        names = (f"{tag}.{name}" for name in element.classes for tag in ("", element.tag))
        style = ";".join([element.get("style", ""), *(looks[name] for name in names if name in looks)])
        element.set("style", _settable(style))


def _remove_unseen(page: HtmlElement) -> None:
    for element in page.xpath(".//*[@hidden or @role='navigation' or @style or @face]"):
        style = element.get("style", "")
        blanked = _BLANKED.search(style)
        hidden = element.get("hidden") is not None or element.get("role") == "navigation" or _HIDDEN.search(style)
        if hidden or (blanked and element.tag == "tr"):
            element.tag = _UNSEEN[0]
        elif blanked:
            _replace_content(element, "")
        elif element.text and is_symbol_font(
            font := named[1] if (named := _FONT.search(style)) else element.get("face")
        ):
            element.text = _settable(in_font(element.text, font))
    for element in list(page.iter("s", "strike", "del")):
        _replace_content(element, "")
    etree.strip_elements(page, *_UNSEEN, "xml", with_tail=False)


def _replace_content(element: HtmlElement, text: str) -> None:
    del element[:]
    element.text = _settable(text)


def _settable(text: str) -> str:
    """lxml parses control characters, and refuses to be given them."""
    return _CONTROLS.sub(" ", text)


def _field_value(field: HtmlElement) -> str:
    if field.tag == "select":
        options = list(field.iter("option"))
        chosen = [option for option in options if option.get("selected") is not None]
        shown = chosen if field.get("multiple") is not None else chosen[-1:] or options[:1]
        return ", ".join(option.text_content().strip() or option.get("label", "") for option in shown)
    kind = field.get("type", "").lower()
    if kind in ("checkbox", "radio"):
        return "☐" if field.get("checked") is None else "☒"
    return "" if kind in _NO_VALUE else field.get("value", "")


def _mend(table: HtmlElement) -> None:
    """Leaves it only rows of cells. As in a browser, anything else stands before it, or a table after."""
    if not _IS_LOOSE(table):
        return
    before, after = table.makeelement("div"), table.makeelement("div")
    rows: list[tuple[str, HtmlElement]] = []
    cells_go_on = False

    def keep(text: str | None) -> None:
        if text and text.strip():
            etree.SubElement(before, "span").text = _settable(f"{text} ")

    def take(parent: HtmlElement, group: str) -> None:
        nonlocal cells_go_on
        keep(parent.text)
        for child in list(parent):
            tail, child.tail = child.tail, None
            if child.tag in ("td", "th"):
                if not cells_go_on:
                    rows.append((group, table.makeelement("tr")))
                rows[-1][1].append(child)
                cells_go_on = True
            elif child.tag == "table":
                after.append(child)
            elif child.tag in _ROW_PARTS or _WRAPS_CELLS(child):
                cells_go_on &= child.tag not in _ROW_PARTS
                take(child, str(child.tag) if child.tag in ("thead", "tfoot") else group)
                cells_go_on &= child.tag not in _ROW_PARTS
            else:
                before.append(child)
            keep(tail)

    take(table, "tbody")
    _replace_content(table, "")
    for group, row in rows:
        etree.SubElement(table, group).append(row)
    table.addprevious(before)
    after.tail, table.tail = _settable(table.tail or ""), None
    table.addnext(after)
