"""Finds tables without lines, by the channels of white space that run down between their columns."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from dossier.retriever.ingest.formats.pdf.runs import Run, joined, lines
from dossier.retriever.ingest.labels import is_label
from dossier.retriever.ingest.tables import is_value

BULLETS = "•◦▪●○■–☒☐"
_CHANNEL = 0.6
_WIDE_CHANNEL = 2
_ROW_GAP = 2.5
_LINE_STEP = 1.5
"""All in units of the font's size."""

Line = list[Run]
Extent = tuple[float, float]


def lines_and_tables(runs: Sequence[Run]) -> Iterator[Run]:
    """One run for each line of prose, and one for each table, from the top down."""
    rows = lines(runs)
    start = 0
    while start < len(rows):
        hanging = _hangs(rows[start])
        end = start if hanging else _table_end(rows, start)
        if table := _table(rows[start:end]):
            yield table
            start = end
        else:
            yield replace(joined(rows[start]), hanging=hanging)
            start += 1


def _hangs(line: Line) -> bool:
    """A clause beside its number, or an item beside its bullet."""
    if len(line) != 2:
        return False
    marker = line[0].text
    return marker in f"{BULLETS}-*o" or (is_label(marker) and not is_value(line[1].text))


def _merged(extents: list[Extent], line: Line) -> list[Extent]:
    merged: list[Extent] = []
    for left, right in sorted([*extents, *((run.left, run.right) for run in line)]):
        if merged and left - merged[-1][1] < _CHANNEL * line[0].size:
            merged[-1] = merged[-1][0], max(right, merged[-1][1])
        else:
            merged.append((left, right))
    return merged


def _table_end(rows: list[Line], start: int) -> int:
    """The end of the lines from `start` on that keep to the same columns."""
    end = start + 1
    extents = _merged([], rows[start])
    for index in range(end, len(rows) if len(extents) > 1 else 0):
        above, line = rows[index - 1], rows[index]
        merged = _merged(extents, line)
        bridges = any(sum(left <= inner < right for inner, _ in extents) > 1 for left, right in merged)
        sentence = len(line) == 1 and line[0].text.endswith(".") and _is_caption(line[0], extents)
        if line[0].rows or bridges or sentence or line[0].top - above[0].bottom > _ROW_GAP * line[0].size:
            break
        extents = merged
        if len(line) > 1 or (end == index and _is_close(above, line) and not _is_caption(line[0], extents)):
            end = index + 1
    return end


def _is_close(above: Line, line: Line) -> bool:
    return line[0].top - above[0].top < _LINE_STEP * line[0].size


def _is_caption(run: Run, extents: list[Extent]) -> bool:
    return run.left < extents[1][0] and not run.text[0].islower()


def _table(rows: list[Line]) -> Run | None:
    parted = [line for line in rows if len(line) > 1]
    if len(parted) < 2:
        return None
    extents: list[Extent] = []
    for line in rows:
        extents = _merged(extents, line)
    channel = max((after[0] - before[1] for before, after in pairwise(extents)), default=0)
    runs = [run for line in rows for run in line]
    # Justified text has gaps too, but they are narrow, and its lines start amid a sentence.
    justified = sum(run.text[0].islower() for line in parted for run in line) > 0.6 * sum(map(len, parted))
    if channel < _WIDE_CHANNEL * runs[0].size and (justified or len(parted) < 3):
        return None
    worded = all(" " not in run.text and not is_value(run.text) for line in parted for run in line[1:])
    if worded and len(parted) < 4 and any(run.text[0].islower() for run in runs):
        return None
    if sum(run.text[0].islower() for line in rows for run in line[:1]) > 0.4 * len(rows) and justified:
        return None
    cells = _joined_rows(rows, [_cells(line, [left for left, _ in extents]) for line in rows])
    box = extents[0][0], runs[0].top, extents[-1][1], runs[-1].bottom
    return Run("", *box, rows=_under_their_headers(cells))


def _cells(line: Line, lefts: list[float]) -> list[str]:
    cells = [""] * len(lefts)
    for run in line:
        column = bisect(lefts, run.left) - 1
        cells[column] = f"{cells[column]} {run.text}".lstrip()
    return cells


def _joined_rows(rows: list[Line], cells: list[list[str]]) -> list[list[str]]:
    """Rows whose cells wrap over several lines, each made one."""
    steps = [line[0].top - above[0].top for above, line in pairwise(rows)]
    table = cells[:1]
    for (above, line), step, row in zip(pairwise(rows), steps, cells[1:], strict=True):
        filled = [(cell, over) for cell, over in zip(row, table[-1], strict=True) if cell]
        fits = _is_close(above, line) and all(over and not (is_value(cell) and is_value(over)) for cell, over in filled)
        partial = len(filled) < sum(map(bool, table[-1]))
        spaced = step < 0.8 * max(steps) and sum(other > 1.25 * step for other in steps) > len(steps) / 5
        if fits and (spaced or (partial and not row[0][:1].isupper() and not row[0][:1].isdigit())):
            table[-1] = [f"{over}\n{cell}".strip() for cell, over in zip(row, table[-1], strict=True)]
        else:
            table.append(row)
    return table


def _under_their_headers(rows: list[list[str]]) -> tuple[tuple[str, ...], ...]:
    """A header set to the left of figures set to the right makes two columns, which are one."""
    columns = [list(column) for column in zip(*rows, strict=True)]
    merged = columns[:1]
    for column in columns[1:]:
        if not any(merged[-1][1:]) and not column[0]:
            merged[-1][1:] = column[1:]
        else:
            merged.append(column)
    return tuple(zip(*merged, strict=True))
