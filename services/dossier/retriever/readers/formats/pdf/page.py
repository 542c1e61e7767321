"""Turns what liteparse found on a page into runs of text and tables."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from liteparse.types import ParsedPage, TextItem, WordBox

from dossier.retriever.readers.formats.pdf.letters import Letters
from dossier.retriever.readers.formats.pdf.marks import as_seen, strikes
from dossier.retriever.readers.formats.pdf.ruled import Rule, ruled_tables
from dossier.retriever.readers.formats.pdf.runs import Page, Run, lines, phrases
from dossier.retriever.readers.formats.pdf.tagged import has_tables, tagged_tables

_BOLD = re.compile(r"bold|black|heavy|demi|-medi|cmbx", re.IGNORECASE)
_THICKEST_RULE = 3
_PLAIN = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\uf0b7": "•", "\uf0a7": "•"})


def read_page(parsed: ParsedPage, letters: Letters) -> Page:
    items = [item for item in parsed.text_items if item.text.strip()]
    aside = " ".join(item.text for item in items if _angle(item))
    items = [item for item in items if not _angle(item)]
    rules = list(_rules(parsed))
    boxes = [word for item in items for word in item.words]
    struck = strikes(rules, boxes)
    rules = sorted(set(rules) - set(struck))
    struck += _struck_by_hand(parsed)
    walls = [rule for rule in rules if rule.upright]
    structure = parsed.structure_tree.roots if parsed.structure_tree else []
    tagged = has_tables(structure)
    words = [word for item in items for word in _words(item, walls, struck, letters, tagged=tagged)]
    redlined = bool(struck) and any(Counter(word.text) - Counter(as_seen(word, struck, letters)) for word in boxes)
    tables, words = ruled_tables(rules, [*(_closed_up(words) if redlined else words), *_filled_in(parsed)])
    marked, words = tagged_tables(structure, words)
    runs = [*phrases(words), *tables, *marked]
    return Page(parsed.page_num, parsed.width, parsed.height, runs, [aside] if aside else [], redlined)


def text_angle(parsed: ParsedPage) -> int:
    """By how many degrees most of the page's text is turned."""
    angles: Counter[int] = Counter()
    for item in parsed.text_items:
        angles[_angle(item)] += len(item.text)
    return max(angles, key=angles.__getitem__, default=0)


def _angle(item: TextItem) -> int:
    return round(item.rotation / 90) % 4 * 90


def _words(item: TextItem, walls: list[Rule], struck: list[Rule], letters: Letters, *, tagged: bool) -> list[Run]:
    """The item whole, or word by word where it runs from one cell into the next or a word is not as it seems."""
    # `font_height` is the size as drawn, since many programs set a font at another size and scale the text.
    drawn = item.font_height
    size = drawn if drawn and 0.6 < item.height / drawn < 1.8 else item.height / 1.12
    bold = bool(_BOLD.search(item.font_name or ""))
    middle = item.y + item.height / 2
    crosses = any(item.x < wall.at < item.x + item.width and wall.reaches(middle) for wall in walls)
    words = [(word, as_seen(word, struck, letters), letters.tag(word) if tagged else None) for word in item.words]
    tags = {tag for _, _, tag in words}
    if not words or not (crosses or len(tags) > 1 or any(text != word.text for word, text, _ in words)):
        words = [(WordBox(item.text, item.x, item.y, item.width, item.height), item.text, next(iter(tags), None))]
    return [
        Run(text.strip().translate(_PLAIN), at.x, at.y, at.x + at.width, at.y + at.height, size, bold, tag=tag)
        for at, text, tag in words
    ]


def _closed_up(words: list[Run]) -> Iterator[Run]:
    """A struck word's neighbour takes its room, or the gap would pass for the end of a cell or of a paragraph."""
    for line in lines(words):
        kept: list[Run] = []
        for word in line:
            if kept and not (word.text and kept[-1].text) and word.left - kept[-1].right < word.size:
                before = kept.pop()
                word = replace(word if word.text else before, left=before.left, right=word.right)
            kept.append(word)
        yield from (word for word in kept if word.text)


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
        upright = height > width
        yield Rule(True, left, top, top + height) if upright else Rule(False, top + height / 2, left, left + width)


def _struck_by_hand(page: ParsedPage) -> Iterator[Rule]:
    """Strikes that were added in a PDF viewer."""
    for note in page.annotations or []:
        for box in note.quadpoint_rects if note.subtype == "strikeout" else []:
            yield Rule(False, box.y + box.height / 2, box.x, box.x + box.width)


def _filled_in(page: ParsedPage) -> Iterator[Run]:
    """Ticks in a form, and text typed onto the page, which are not among its text items."""
    boxes = [field for field in page.form_fields or [] if field.type in ("checkbox", "radio")]
    marks = [(field.rect, "☒" if field.checked else "☐") for field in boxes]
    marks += [(note.rect, note.contents or "") for note in page.annotations or [] if note.subtype == "freetext"]
    for box, text in marks:
        if box and text.strip():
            middle = box.y + box.height / 2
            yield Run(" ".join(text.split()), box.x, middle - 5, box.x + min(box.width, 5 * len(text)), middle + 5, 9)
