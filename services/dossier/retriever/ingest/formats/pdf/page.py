"""Turns what liteparse found on a page into runs of text and ruled tables."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from liteparse.types import ParsedPage, TextItem, WordBox

from dossier.retriever.ingest.formats.pdf.ruled import Rule, ruled_tables
from dossier.retriever.ingest.formats.pdf.runs import Page, Run, phrases

_BOLD = re.compile(r"bold|black|heavy|demi|-medi|cmbx", re.IGNORECASE)
_THICKEST_RULE = 3
_PLAIN = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\uf0b7": "•", "\uf0a7": "•"})


def read_page(parsed: ParsedPage) -> Page:
    items = [item for item in parsed.text_items if item.text.strip()]
    aside = " ".join(item.text for item in items if _angle(item))
    rules = list(_rules(parsed))
    walls = [rule for rule in rules if rule.upright]
    words = [word for item in items if not _angle(item) for word in _words(item, walls)]
    tables, words = ruled_tables(rules, [*words, *_filled_in(parsed)])
    return Page(parsed.page_num, parsed.width, parsed.height, [*phrases(words), *tables], [aside] if aside else [])


def text_angle(parsed: ParsedPage) -> int:
    """By how many degrees most of the page's text is turned."""
    angles: Counter[int] = Counter()
    for item in parsed.text_items:
        angles[_angle(item)] += len(item.text)
    return max(angles, key=angles.__getitem__, default=0)


def _angle(item: TextItem) -> int:
    return round(item.rotation / 90) % 4 * 90


def _words(item: TextItem, walls: list[Rule]) -> list[Run]:
    """The item whole, or word by word where it runs from one cell into the next."""
    # Some programs set every font at size 1, and scale the text.
    size = item.font_size if item.font_size and 0.6 < item.height / item.font_size < 1.8 else item.height / 1.12
    bold = bool(_BOLD.search(item.font_name or ""))
    middle = item.y + item.height / 2
    crosses = any(item.x < wall.at < item.x + item.width and wall.reaches(middle) for wall in walls)
    parts: Sequence[TextItem | WordBox] = item.words if crosses and item.words else [item]
    return [
        Run(text, part.x, part.y, part.x + part.width, part.y + part.height, size, bold)
        for part in parts
        if (text := part.text.strip().translate(_PLAIN))
    ]


def _rules(page: ParsedPage) -> Iterator[Rule]:
    """Lines, whether stroked or, as Word draws them, filled as thin boxes. The edges of a shaded row are none."""
    if (graphics := page.vector_graphics) is None:
        return
    boxes = [shape.bbox for shape in graphics.shapes if shape.fill and min(shape.bbox[2:]) <= _THICKEST_RULE]
    boxes += [
        (min(line.x1, line.x2), min(line.y1, line.y2), abs(line.x2 - line.x1), abs(line.y2 - line.y1))
        for line in graphics.lines
        if line.stroke
    ]
    for left, top, width, height in boxes:
        yield Rule(True, left, top, top + height) if height > width else Rule(False, top, left, left + width)


def _filled_in(page: ParsedPage) -> Iterator[Run]:
    """Ticks in a form, and text typed onto the page, which are not among its text items."""
    boxes = [field for field in page.form_fields or [] if field.type in ("checkbox", "radio")]
    marks = [(field.rect, "☒" if field.checked else "☐") for field in boxes]
    marks += [(note.rect, note.contents or "") for note in page.annotations or [] if note.subtype == "freetext"]
    for box, text in marks:
        if box and text.strip():
            middle = box.y + box.height / 2
            yield Run(" ".join(text.split()), box.x, middle - 5, box.x + min(box.width, 5 * len(text)), middle + 5, 9)
