"""What lies between two level lines of a table. It is one row, unless lines were spared."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from dossier.retriever.readers.formats.pdf.runs import Run, lines, phrases
from dossier.retriever.readers.tables import is_value

_OVERHANG = 2
_PANEL_LINES = 4
_ROW_GAP = 1.3
"""In units of the font's size."""

Row = dict[int, list[Run]]
"""Words by their columns."""


def parted(words: Sequence[Run], edges: Sequence[float]) -> Row:
    """The phrases of a cell that spans `edges`, by the columns that they keep to. A few long ones may overrun."""
    runs = list(phrases(words, walls=edges))

    def holds(edge: float) -> bool:
        crossing = sum(run.left + _OVERHANG < edge < run.right - _OVERHANG for run in runs)
        return not crossing or 2 * crossing < sum(run.left + _OVERHANG >= edge for run in runs)

    free = list(filter(holds, edges))
    starts = [0, *(edges.index(edge) + 1 for edge in free)]
    row: Row = {}
    for run in runs:
        row.setdefault(starts[bisect(free, run.left + _OVERHANG)], []).append(run)
    return row if len(row) > 1 else {0: list(words)}


def rows_of(band: Row, *, unruled: bool) -> list[Row]:
    """`unruled` says that the table has so few lines that its rows can't each have one."""
    columns = {id(word): column for column, words in band.items() for word in words}
    found: list[Row] = []
    for line in lines(word for words in band.values() for word in words):
        row: Row = {}
        for word in line:
            row.setdefault(columns[id(word)], []).append(word)
        found.append(row)
    # A first column with one entry names all the rows beside it.
    first = min(band)
    label = band[first] if len(found) > 1 and sum(first in row for row in found) == 1 else []
    rows: list[Row] = []
    for row, below in zip(found, [*found[1:], {}], strict=True):
        # The first row under a header has no figures above it, but a row of its own shape below.
        leads = row.keys() == below.keys() and first in row and _starts_row(below, row, unruled=False)
        if rows and not (leads or _starts_row(row, rows[-1], unruled=unruled and len(found) > 2)):
            for column, words in row.items():
                rows[-1].setdefault(column, []).extend(words)
        else:
            rows.append(row)
    return [{first: label, **row} for row in rows] if label and len(rows) > 1 else rows


def unruled_edges(header: Iterable[Run], body: Iterable[Run]) -> Iterator[float]:
    """Where a ruled column is several: its header has a gap, and line after line below has phrases on both sides."""
    names = list(phrases(header))
    if len(names) < 2 or not all(any(map(str.isalpha, name.text)) for name in names):
        return
    rows = lines(phrases(body))
    runs = sorted([*names, *(run for row in rows for run in row)], key=lambda run: run.left)
    for reached, run in zip(accumulate((run.right for run in runs), max), runs[1:], strict=False):
        edge = (reached + run.left) / 2
        named = min(name.left for name in names) < edge < max(name.left for name in names)
        if named and run.left - reached > run.size and sum(row[0].left < edge < row[-1].left for row in rows) > 1:
            yield edge


def rows_below(words: Sequence[Run], top: float, edges: Sequence[float]) -> float:
    """How far down from `top` the lines keep to the columns between `edges`. The first must fill two of them."""
    bottom = top
    for line in lines(phrases((word for word in words if word.top > top - _OVERHANG), walls=edges)):
        columns = [{bisect(edges, run.left + _OVERHANG), bisect(edges, run.right - _OVERHANG)} for run in line]
        used = set().union(*columns)
        fits = all(len(each) == 1 for each in columns) and used.isdisjoint((0, len(edges)))
        if (
            not fits
            or line[0].top - bottom > _ROW_GAP * line[0].size
            or (len(used) < 2 and (bottom == top or 1 in used))
        ):
            break
        bottom = max(run.bottom for run in line)
    return bottom


def are_panels(band: Row) -> bool:
    """Lists that stand side by side, each with columns of its own, and not the cells of one table."""

    def is_list(words: list[Run]) -> bool:
        rows = lines(phrases(words))
        entries = sum(
            len(row) > 1 and sum(map(str.isalpha, row[0].text)) > 1 and is_value(row[-1].text) for row in rows
        )
        return entries >= max(_PANEL_LINES, len(rows) / 4)

    return len(band) > 1 and sum(len(words) > 2 * _PANEL_LINES and is_list(words) for words in band.values()) > 1


def _starts_row(line: Row, above: Row, *, unruled: bool) -> bool:
    texts = {column: " ".join(word.text for word in words) for column, words in line.items()}
    if len(texts) < 2 or texts[min(texts)][:1].islower():
        return False
    if unruled and len(line) >= len(above) and not any(text[:1].islower() for text in texts.values()):
        return True
    return any(
        is_value(text) and text[0] != "(" and is_value(" ".join(word.text for word in above.get(column, ())))
        for column, text in texts.items()
    )
