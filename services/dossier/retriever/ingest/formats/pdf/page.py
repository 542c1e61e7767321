"""Turns what liteparse found on a page into upright runs of text and ruled tables."""

import re
from collections import Counter
from collections.abc import Iterator

from liteparse.types import ParsedPage, TextItem, WordBox

from dossier.retriever.ingest.formats.pdf.ruled import Rule, ruled_tables
from dossier.retriever.ingest.formats.pdf.runs import Page, Run, phrases

_BOLD = re.compile(r"bold|black|heavy|demi|-medi|cmbx", re.IGNORECASE)
_THICKEST_RULE = 3
_PLAIN = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\uf0b7": "•", "\uf0a7": "•"})


def read_page(parsed: ParsedPage) -> Page:
    items = [item for item in parsed.text_items if item.text.strip()]
    directions: Counter[int] = Counter()
    for item in items:
        directions[_turns(item)] += len(item.text)
    turns = max(directions, key=directions.__getitem__, default=0)
    aside = " ".join(item.text for item in items if _turns(item) != turns)
    rules = list(_rules(parsed, turns))
    walls = [rule for rule in rules if rule.upright]
    words = [word for item in items if _turns(item) == turns for word in _words(item, parsed, walls)]
    tables, words = ruled_tables(rules, [*words, *_filled_in(parsed)])
    width, height = (parsed.height, parsed.width) if turns % 2 else (parsed.width, parsed.height)
    return Page(parsed.page_num, width, height, [*phrases(words), *tables], [aside] if aside else [])


def _turns(item: TextItem) -> int:
    return round(item.rotation / 90) % 4


def _upright(box: tuple[float, float, float, float], page: ParsedPage, turns: int) -> tuple[float, float, float, float]:
    """A box's left, top, right and bottom, on the page turned so that its text reads across."""
    left, top, width, height = box
    across, down = page.width, page.height
    for _ in range(turns):
        left, top, width, height, across, down = top, across - left - width, height, width, down, across
    return left, top, left + width, top + height


def _words(item: TextItem, page: ParsedPage, walls: list[Rule]) -> list[Run]:
    """The item whole, or word by word where it runs from one cell into the next."""

    def placed(part: TextItem | WordBox) -> Run:
        left, top, right, bottom = _upright((part.x, part.y, part.width, part.height), page, _turns(item))
        # Some programs set every font at size 1, and scale the text.
        size = item.font_size or 1
        size = size if 0.6 < (bottom - top) / size < 1.8 else (bottom - top) / 1.12
        bold = bool(_BOLD.search(item.font_name or ""))
        return Run(part.text.strip().translate(_PLAIN), left, top, right, bottom, size, bold)

    whole = placed(item)
    crosses = any(whole.left < wall.at < whole.right and wall.start < whole.bottom < wall.end + 2 for wall in walls)
    return [placed(word) for word in item.words if word.text.strip()] if crosses and item.words else [whole]


def _rules(page: ParsedPage, turns: int) -> Iterator[Rule]:
    """Lines, whether stroked or, as Word draws them, filled as thin boxes. The edges of a shaded row are none."""
    if (graphics := page.vector_graphics) is None:
        return
    boxes = [shape.bbox for shape in graphics.shapes if shape.fill and min(shape.bbox[2:]) <= _THICKEST_RULE]
    for line in graphics.lines:
        if line.stroke:
            boxes.append((min(line.x1, line.x2), min(line.y1, line.y2), abs(line.x2 - line.x1), abs(line.y2 - line.y1)))
    for box in boxes:
        left, top, right, bottom = _upright(box, page, turns)
        yield Rule(True, left, top, bottom) if bottom - top > right - left else Rule(False, top, left, right)


def _filled_in(page: ParsedPage) -> Iterator[Run]:
    """Ticks in a form, and text typed onto the page, which are not among its text items."""
    boxes = [field for field in page.form_fields or [] if field.type in ("checkbox", "radio")]
    marks = [(field.rect, "☒" if field.checked else "☐") for field in boxes]
    marks += [(note.rect, note.contents or "") for note in page.annotations or [] if note.subtype == "freetext"]
    for box, text in marks:
        if box and text.strip():
            middle = box.y + box.height / 2
            yield Run(" ".join(text.split()), box.x, middle - 5, box.x + min(box.width, 5 * len(text)), middle + 5, 9)
