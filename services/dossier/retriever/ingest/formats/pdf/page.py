"""A page as runs of text and tables, each with its place. Lengths are in points from the top left corner."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from liteparse.types import LayoutBlock, ParsedPage, TextItem

from dossier.retriever.ingest.labels import read_label

_BOLD = re.compile(r"bold|black|heavy|demi|-medi|cmbx", re.IGNORECASE)
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\uf0b7": "•", "\uf0a7": "•"})
_WORD_GAP = 0.12
_RUN_GAP = 0.9
"""Both in units of the font's size."""
_PROSE_CHARACTERS = 30


@dataclass(frozen=True, slots=True)
class Run:
    """Text on one line with no wide gap in it, or a table."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    size: float = 0
    bold: bool = False
    rows: tuple[tuple[str, ...], ...] = ()

    def holds(self, other: "Run") -> bool:
        across, down = (other.left + other.right) / 2, (other.top + other.bottom) / 2
        return self.left <= across <= self.right and self.top <= down <= self.bottom


@dataclass(frozen=True)
class Page:
    number: int
    width: float
    height: float
    runs: Sequence[Run]
    aside: Sequence[str] = ()
    """Text that runs in another direction, such as a stamp along the edge."""


def read_page(parsed: ParsedPage) -> Page:
    items = [item for item in parsed.text_items if item.text.strip()]
    directions: Counter[int] = Counter()
    for item in items:
        directions[_direction(item)] += len(item.text)
    upright = max(directions, key=directions.__getitem__, default=0)
    words = [_word(item, parsed) for item in items if _direction(item) == upright]
    aside = " ".join(item.text for item in items if _direction(item) != upright)
    tables = [] if upright else list(_tables(parsed.blocks or [], words))
    numbers = _line_numbers(words, tables, parsed.height)
    tables = [table for table in tables if not any(map(table.holds, numbers))]
    words = [word for word in words if word not in numbers and not any(table.holds(word) for table in tables)]
    runs = [run for line in lines([*words, *_filled_in(parsed)]) for run in _runs(line)]
    width, height = (parsed.height, parsed.width) if upright % 180 else (parsed.width, parsed.height)
    return Page(parsed.page_num, width, height, [*runs, *tables], [aside] if aside else [])


def lines(runs: Sequence[Run]) -> list[list[Run]]:
    """Runs that stand side by side, from the top down and from left to right."""
    found: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: run.top + run.bottom):
        last = found[-1][-1] if found else None
        if last and not (run.rows or last.rows) and _level_with(run, last) and _level_with(run, found[-1][0], 0.2):
            found[-1].append(run)
        else:
            found.append([run])
    return [sorted(line, key=lambda run: run.left) for line in found]


def joined(line: Sequence[Run]) -> Run:
    """One run, in the size of most of its text."""
    main = max(line, key=lambda run: len(run.text))
    text = line[0].text
    for before, run in zip(line, line[1:], strict=False):
        gap = " " if run.left - before.right > _WORD_GAP * main.size else ""
        raised = run.text.isdigit() and run.size < 0.85 * before.size and run.bottom < before.bottom - 0.2 * before.size
        text += f"^{run.text}" if raised else gap + run.text
    bold = all(run.bold or not any(map(str.isalpha, run.text)) for run in line) and main.bold
    return replace(main, text=text, left=line[0].left, right=max(run.right for run in line), bold=bold)


def _level_with(run: Run, other: Run, share: float = 0.5) -> bool:
    overlap = min(run.bottom, other.bottom) - max(run.top, other.top)
    return overlap >= share * min(run.bottom - run.top, other.bottom - other.top)


def _runs(line: list[Run]) -> Iterator[Run]:
    start = 0
    for index in range(1, len(line) + 1):
        if index == len(line) or line[index].left - line[index - 1].right > _RUN_GAP * line[index].size:
            yield joined(line[start:index])
            start = index


def _direction(item: TextItem) -> int:
    return round(item.rotation / 90) * 90 % 360


def _word(item: TextItem, page: ParsedPage) -> Run:
    left, top, width, height = item.x, item.y, item.width, item.height
    across, down = page.width, page.height
    for _ in range(_direction(item) // 90):
        left, top, width, height, across, down = top, across - left - width, height, width, down, across
    # Some programs set every font at size 1, and scale the text.
    size = item.font_size if item.font_size and 0.6 < height / item.font_size < 1.8 else height / 1.12
    bold = bool(_BOLD.search(item.font_name or ""))
    return Run(item.text.strip().translate(_LIGATURES), left, top, left + width, top + height, size, bold)


def _filled_in(page: ParsedPage) -> Iterator[Run]:
    """Ticks in a form, and text typed onto the page, which are not among its text items."""
    marks = [
        (field.rect, "☒" if field.checked else "☐") for field in page.form_fields or [] if field.checked is not None
    ]
    marks += [(note.rect, note.contents or "") for note in page.annotations or [] if note.subtype == "freetext"]
    for box, text in marks:
        if box and text.strip():
            middle = box.y + box.height / 2
            yield Run(" ".join(text.split()), box.x, middle - 5, box.x + min(box.width, 5 * len(text)), middle + 5, 9)


def _tables(blocks: list[LayoutBlock], words: list[Run]) -> Iterator[Run]:
    """The tables that liteparse found, less those that are really prose or that would lose text."""
    for block in blocks:
        if block.kind != "table" or not (box := block.bbox):
            continue
        cells = [block.header or [], *(block.rows or [])]
        rows = tuple(tuple(cell.text.translate(_LIGATURES) for cell in row) for row in cells if row)
        table = Run("", box.x - 1, box.y - 1, box.x + box.width + 1, box.y + box.height + 1, rows=rows)
        printed = _characters(word.text for word in words if table.holds(word))
        if len(rows) > 1 and not _is_prose(rows) and printed == _characters(cell for row in rows for cell in row):
            yield table


def _characters(texts: Iterator[str]) -> Counter[str]:
    return Counter(filter(str.isalnum, "".join(texts)))


def _is_prose(rows: Sequence[Sequence[str]]) -> bool:
    """Clauses beside their numbers, or columns of running text, line up like a table."""
    filled = [cells for row in rows if (cells := [cell for cell in row if cell])]
    hanging = [len(cells) == 1 or (len(cells) <= 3 and _is_marker(cells[0])) for cells in filled]
    if all(hanging):
        return True
    cells = [cell for row in filled for cell in row]
    return sum(len(cell) > _PROSE_CHARACTERS and cell[0].islower() for cell in cells) > 0.3 * len(cells)


def _is_marker(cell: str) -> bool:
    label = read_label(f"{cell} Text")
    return cell in "•◦▪-–" or bool(label and label.end >= len(cell) - 1)


def _line_numbers(words: list[Run], tables: list[Run], height: float) -> set[Run]:
    """Numbers that count the lines down the margin, as in a pleading or a transcript."""
    numerals = [word for word in words if word.text.isdecimal() and len(word.text) < 6]
    if len(numerals) < 10:
        return set()
    edge = min(word.right for word in numerals)
    column = sorted((word for word in numerals if word.left < edge), key=lambda word: word.top)
    steps = Counter(int(below.text) - int(above.text) for above, below in zip(column, column[1:], strict=False))
    span = column[-1].bottom - column[0].top
    if steps[1] < max(9, len(column) - 3) or span > len(column) * 3.2 * column[0].size or span < 0.2 * height:
        return set()
    others = (word for word in words if column[0].top <= word.top <= column[-1].top and word not in column)
    in_tables = sum(any(table.holds(word) for table in tables) for word in column)
    return set() if any(word.left < edge for word in others) or in_tables > 0.8 * len(column) else set(column)
