"""Tells a table's header and title from its data, where the format doesn't say."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from dossier.retriever.readers.blocks import Block, Grid, Paragraph
from dossier.retriever.readers.faults import CellBudget
from dossier.retriever.readers.labels import is_label

_VALUE = re.compile(r"(?:[A-Z]{3} ?)?[^\w]{0,3}\d[\d\s.,:/%)-]*(?:[^\w]|[A-Z]{3})?")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NO_VALUE = {"-", "–", "N/A", "n/a", "TBC", "TBD", "None"}
_LONGEST_NAME = 120
_SAMPLE_ROWS = 50
_TITLE_ROWS = 10


class Cell(NamedTuple):
    text: str
    width: int = 1
    height: int = 1


def is_value(cell: str) -> bool:
    """A number, amount or date. A year is not one, since years head columns."""
    return len(cell) < 40 and bool(_VALUE.fullmatch(cell)) and not _PERIOD.fullmatch(cell)


def is_header(row: Sequence[str]) -> bool:
    """Whether a table's first row names its columns, and is neither data nor the first field of a form."""
    names = [cell for cell in row if cell]
    if len(names) > 3 and all(_DATE.fullmatch(name) for name in names[1:]):
        names = names[:1]  # A budget's months.
    return any(row) and not any(is_value(cell) or cell.endswith(":") or len(cell) > _LONGEST_NAME for cell in names)


def grid(rows: Sequence[Sequence[str]], *, header_rows: int = 0, pages: Sequence[int | None] = ()) -> Iterator[Block]:
    """A table and the titles above it. `header_rows` counts those that the format marks; with none, it is judged."""
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    header_rows = sum(any(row) for row in rows[:header_rows])
    pages = [page for row, page in zip(rows, pages or [None] * len(rows), strict=True) if any(row)]
    rows = [row for row in rows if any(row)]
    titles = _count_titles(rows)
    if titles and _is_groups(rows[titles - 1], rows[titles]):
        rows[titles - 1] = _spread(rows[titles - 1], len(rows[titles]))
        header_rows, titles = max(header_rows, titles + 1), titles - 1
    yield from (Paragraph(" ".join(filter(None, row)), page=pages[0]) for row in rows[:titles])
    rows = _without_empty_columns(rows[titles:])
    header_rows = header_rows - titles if header_rows > titles else int(len(rows) > 1 and is_header(rows[0]))
    while 1 < header_rows <= len(rows) and not any(rows[header_rows - 1][1:]):
        header_rows -= 1  # It labels the rows below it.
    header_rows += header_rows == 1 and _is_units(rows)
    if _is_clauses(rows):
        yield from (Paragraph(" ".join(row), page=page) for row, page in zip(rows, pages[titles:], strict=True))
    elif rows:
        header_rows = min(header_rows, len(rows) - 1)
        header = [" ".join(dict.fromkeys(filter(None, names))) for names in zip(*rows[:header_rows], strict=True)]
        yield Grid(header, rows[header_rows:], pages[titles + header_rows :])


def spanned(rows: Sequence[Sequence[Cell]], header_rows: int, budget: CellBudget) -> Iterator[Block]:
    """A table whose rows list only the cells that start in them, as in HTML."""
    placed: list[dict[int, str]] = [{} for _ in rows]
    for index, row in enumerate(rows):
        # A merged cell applies to each of its rows, and a group's name to each column under it.
        spread = index < header_rows - 1 and len(row) > 1
        column = 0
        for position, (text, width, height) in enumerate(row, 1):
            while column in placed[index]:
                column += 1
            if position == len(row) and height == 1 and not spread:
                width = 1  # colspan=999 is how people write "to the end".
            budget.spend(width * min(height, len(rows) - index))
            for covered in placed[index : index + height]:
                covered.update(dict.fromkeys(range(column, column + width), text if spread else ""))
                covered[column] = text
            column += width
    columns = sorted({column for row in placed for column, text in row.items() if text})
    budget.check(len(columns) * len(rows))
    return grid([[row.get(column, "") for column in columns] for row in placed], header_rows=header_rows)


def sheet(rows: Sequence[Sequence[str]], budget: CellBudget) -> Iterator[Block]:
    """The tables of a sheet. An empty row ends a table only where another header follows it."""
    tables: list[list[Sequence[str]]] = [[]]
    for filled, group in groupby(rows, key=lambda row: any(cell.strip() for cell in row)):
        if filled:
            run = list(group)
            if tables[-1] and _starts_table(run, tables[-1]):
                tables.append([])
            tables[-1] += run
    for table in tables:
        budget.check(len(table) * len({column for row in table for column, cell in enumerate(row) if cell}))
        yield from grid(table)


def _starts_table(run: list[Sequence[str]], above: list[Sequence[str]]) -> bool:
    """Whether `run` has a header of its own, and `above` is more than its title."""
    titles = _count_titles(run)
    first, width = run[titles], max(map(_width, above[-_SAMPLE_ROWS:]))
    if len(run) < titles + 2 or not is_header(first) or (width == 1 and len(above) <= _TITLE_ROWS):
        return False
    if titles or _width(first) > max(width, _width(above[0])):
        return True
    if any(name and name == cell for name, cell in zip(first, run[1], strict=False)):
        return False  # A header shares no cell with the row below it.
    valued = [column for column, cell in enumerate(run[titles + 1]) if is_value(cell)]
    names = {first[column] for column in valued if column < len(first)} - {""} - _NO_VALUE
    return bool(valued) and len(names) == len(valued)


def _is_units(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the second row gives the units of the figures below it."""
    if len(rows) < 3 or rows[1][0] or not is_header(rows[1]):
        return False
    return all(len(unit) <= 12 and is_value(below) for unit, below in zip(rows[1], rows[2], strict=True) if unit)


def _is_clauses(rows: Sequence[Sequence[str]]) -> bool:
    """Clauses that are set in a table only to line them up beside their numbers."""
    numbered = all(len(row) == 2 and (not row[0] or is_label(row[0])) and not is_value(row[1]) for row in rows)
    return numbered and any(len(row[1].split()) > 5 and not row[0].isdigit() for row in rows)


def _is_groups(row: Sequence[str], header: Sequence[str]) -> bool:
    """Names that stand apart above a header, each over a group of its columns.

    A unit at the left and a period at the right stand so too, but are about the whole table.
    """
    columns = [column for column, cell in enumerate(row) if cell]
    if len(columns) < 2 or columns[-1] - columns[0] < len(columns) or not is_header(row):
        return False
    names = {column: name for column, name in enumerate(header) if name}
    if len(set(names.values())) < len(names):
        return True  # Only the groups tell these columns apart.
    first = min(*names, *columns)
    over_labels = columns[0] == first and names.get(first, row[first]) != row[first] and columns[1] > first + 1
    return not over_labels and columns[-1] < max(names)


def _is_caption(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row is two remarks at the ends of the line above a header of three columns."""
    if len(rows) < 3 or _width(rows[0]) != 2 or _width(rows[1]) != 3:
        return False
    left, _, right = (column for column, cell in enumerate(rows[1]) if cell)
    at_ends = len(rows[0]) > right and all((rows[0][left], rows[0][right]))
    return at_ends and is_header(rows[1]) and any(map(is_value, rows[2]))


def _spread(row: Sequence[str], width: int) -> list[str]:
    names = [*row, *[""] * (width - len(row))]
    for column in range(1, width):
        names[column] = names[column] or names[column - 1]
    return names


def _width(row: Sequence[str]) -> int:
    return sum(bool(cell) for cell in row)


def _count_titles(rows: Sequence[Sequence[str]]) -> int:
    """How many rows lie above the header: a report's name, its date, who exported it."""
    full = max(map(_width, rows[:_SAMPLE_ROWS]), default=0)
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        if _width(row) > (full // 2 if full > 2 else full - 1) and not _is_caption(rows[index : index + 3]):
            # A header over two columns may leave its corner empty.
            corner = full == 2 and index == 1 and not rows[0][0]
            return index if is_header(row) and index < len(rows) - 1 and not corner else 0
    return 0


def _without_empty_columns(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    used = sorted({column for row in rows for column, cell in enumerate(row) if cell})
    return [[row[column] if column < len(row) else "" for column in used] for row in rows]
