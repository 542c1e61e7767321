"""Turns what liteparse found on a page into words and lines."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from liteparse.types import ParsedPage, TextItem, WordBox

from dossier.retriever.readers.formats.pdf.directions import RIGHT_TO_LEFT
from dossier.retriever.readers.formats.pdf.letters import Box, Letters
from dossier.retriever.readers.formats.pdf.marks import as_seen, box_of, is_overprinted, strikes
from dossier.retriever.readers.formats.pdf.painted import THICKEST_RULE
from dossier.retriever.readers.formats.pdf.respelling import respelt
from dossier.retriever.readers.formats.pdf.ruled import Rule
from dossier.retriever.readers.formats.pdf.runs import Run, lines
from dossier.retriever.readers.formats.pdf.sheet import Sheet
from dossier.retriever.readers.formats.pdf.tagged import has_tables
from dossier.retriever.readers.formats.pdf.ticks import has_empty_box, with_ticks

_BOLD = re.compile(r"bold|black|heavy|demi|-medi|cmbx", re.IGNORECASE)
_FORMS = map(chr, (*range(0xFB00, 0xFE00), *range(0xFE70, 0xFEFD)))
_PLAIN = str.maketrans({form: unicodedata.normalize("NFKC", form) for form in _FORMS} | {"\uf0b7": "•", "\uf0a7": "•"})


def read_page(parsed: ParsedPage, letters: Letters, pictures: Sequence[Box]) -> Sheet:
    items = [item for item in parsed.text_items if item.text.strip()]
    rules = list(_rules(parsed))
    level = [item for item in items if not _angle(item)]
    boxes = [word for item in level for word in item.words]
    struck = strikes(rules, list(map(box_of, boxes))) if rules else []
    rules = sorted(set(rules) - set(struck))
    struck += _struck_by_hand(parsed)
    deleted = (
        [word.text for word in boxes if Counter(word.text) - Counter(as_seen(word, struck, letters))] if struck else []
    )
    items, mended, held, left_out = respelt(items, letters, rules, struck)
    aside = [Run(item.text, 0, 0, 0, 0) for item in items if _angle(item)]
    walls = [rule for rule in rules if rule.upright]
    structure = parsed.structure_tree.roots if parsed.structure_tree else []
    tagged = has_tables(structure)
    words = [word for item in items if not _angle(item) for word in _words(item, walls, struck, letters, tagged=tagged)]
    words += (_in_place(word, letters, tagged=tagged) for word in mended)
    words, marks = with_ticks(list(_closed_up(words)) if deleted else words, rules, parsed, letters, pictures)
    words += _filled_in(parsed)
    overprinted = is_overprinted(level, letters.erased)
    notes = {"struck_text": deleted, "unseen_text": letters.erased, "unreadable_overprint": overprinted}
    codes, left_out = [code for code, found in notes.items() if found], [*deleted, *left_out, *marks]
    return Sheet(parsed.width, parsed.height, letters.angle, words, rules, aside, structure, held, left_out, codes)


def _in_place(word: Run, letters: Letters, *, tagged: bool) -> Run:
    box = WordBox(word.text, word.left, word.top, word.right - word.left, word.bottom - word.top)
    return replace(word, text=_plain(word.text), tag=letters.tag(box) if tagged else None)


def _plain(text: str) -> str:
    """Without ligatures, the joined forms of Arabic letters, and the private codes of Word's bullets."""
    return text if text.isascii() else text.translate(_PLAIN)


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
    apart = crosses or (not item.text.isascii() and (RIGHT_TO_LEFT.search(item.text) or has_empty_box(item.text)))
    apart = apart or len(words) > item.text.count(" ") + 1  # liteparse sometimes leaves a space out.
    if not words or not (apart or len(tags) > 1 or any(text != word.text for word, text, _ in words)):
        words = [(WordBox(item.text, item.x, item.y, item.width, item.height), item.text, next(iter(tags), None))]
    return [
        Run(_plain(text.strip()), at.x, at.y, at.x + at.width, at.y + at.height, size, bold, tag=tag)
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
    boxes = [shape.bbox for shape in graphics.shapes if shape.fill and min(shape.bbox[2:]) <= THICKEST_RULE]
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


def placed_words(parsed: ParsedPage) -> list[Run]:
    """Every level word by itself, as it is spelt in the file."""
    words = (word for item in parsed.text_items if not _angle(item) for word in item.words)
    return [Run(word.text, word.x, word.y, word.x + word.width, word.y + word.height, word.height) for word in words]
