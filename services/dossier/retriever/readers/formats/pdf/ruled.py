"""Finds tables by the lines drawn between their cells."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from dossier.retriever.readers.formats.pdf.runs import Run, joined, lines
from dossier.retriever.readers.tables import is_value

_SNAP = 3
"""Lines this close are one line."""
_MAX_RULES = 600
"""More make a drawing."""
_TALLEST_LONE_ROW = 200
"""One row taller than this is a frame around the page, or around its columns."""

Cell = tuple[int, int]


@dataclass(frozen=True, slots=True, order=True)
class Rule:
    upright: bool
    at: float
    start: float
    end: float

    def reaches(self, position: float) -> bool:
        return self.start - _SNAP <= position <= self.end + _SNAP


def ruled_tables(rules: list[Rule], words: list[Run]) -> tuple[list[Run], list[Run]]:
    """The tables, and the words that lie in none."""
    rules = list(_merged(rules))
    tables = []
    for lattice in _lattices(rules) if len(rules) <= _MAX_RULES else ():
        inside = [word for word in words if lattice.holds(word)]
        if table := lattice.table(inside):
            tables.append(table)
            words = [word for word in words if not lattice.holds(word)]
    return tables, words


def _merged(rules: Iterable[Rule]) -> Iterator[Rule]:
    """Whole lines, since many programs draw each cell's border by itself."""
    tracks: list[list[Rule]] = []
    for rule in sorted(rules):
        if tracks and tracks[-1][0].upright == rule.upright and rule.at - tracks[-1][0].at <= _SNAP:
            tracks[-1].append(replace(rule, at=tracks[-1][0].at))
        else:
            tracks.append([rule])
    for track in tracks:
        whole, *rest = sorted(track)
        for rule in rest:
            if whole.reaches(rule.start):
                whole = replace(whole, end=max(whole.end, rule.end))
            else:
                yield whole
                whole = rule
        yield whole


def _lattices(rules: list[Rule]) -> Iterator["_Lattice"]:
    """Groups of lines that cross each other."""
    free = [rule for rule in rules if rule.end - rule.start > 2 * _SNAP]
    while free:
        group = [free.pop()]
        for rule in group:
            crossing = {r for r in free if r.upright != rule.upright and r.reaches(rule.at) and rule.reaches(r.at)}
            group += sorted(crossing)
            free = [other for other in free if other not in crossing] if crossing else free
        if len({rule.upright for rule in group}) == 2:
            yield _Lattice(group)


def _edges(rules: list[Rule], upright: bool) -> list[float]:
    """Where the lines of one direction lie. A table may leave its sides open."""
    edges = sorted({rule.at for rule in rules if rule.upright == upright})
    first = min(rule.start for rule in rules if rule.upright != upright)
    last = max(rule.end for rule in rules if rule.upright != upright)
    return [first] * (first < edges[0] - 2 * _SNAP) + edges + [last] * (last > edges[-1] + 2 * _SNAP)


class _Lattice:
    def __init__(self, rules: list[Rule]) -> None:
        self._across, self._down = _edges(rules, True), _edges(rules, False)
        self._rules = defaultdict(list)
        for rule in rules:
            self._rules[rule.upright, rule.at].append(rule)

    def holds(self, word: Run) -> bool:
        row, column = self._place(word)
        return 0 <= row < len(self._down) - 1 and 0 <= column < len(self._across) - 1

    def table(self, words: list[Run]) -> Run | None:
        origins = self._origins()
        cells = defaultdict(list)
        for word in words:
            cells[origins[self._place(word)]].append(word)
        texts = {cell: [joined(line).text for line in lines(held)] for cell, held in cells.items()}
        left, top, right, bottom = self._across[0], self._down[0], self._across[-1], self._down[-1]
        framed = len({row for row, _ in texts}) < 2 and bottom - top > _TALLEST_LONE_ROW
        # A column of figures in one cell: the rows have no lines between them.
        stacked = any(sum(map(is_value, text)) > 2 for text in texts.values())
        if len({column for _, column in texts}) < 2 or framed or stacked:
            return None
        rows: list[list[str]] = [[] for _ in self._down[1:]]
        for (row, column), origin in origins.items():
            rows[row].append("\n".join(texts.get(origin, ())) if origin[1] == column else "")
        return Run("", left, top, right, bottom, rows=tuple(map(tuple, rows)))

    def _place(self, word: Run) -> Cell:
        middle = (word.top + word.bottom) / 2
        return bisect(self._down, middle) - 1, bisect(self._across, (word.left + word.right) / 2) - 1

    def _origins(self) -> dict[Cell, Cell]:
        """For each square of the lattice, the first square of the cell that it is merged into."""
        origins: dict[Cell, Cell] = {}
        for row, (top, bottom) in enumerate(pairwise(self._down)):
            for column, (left, right) in enumerate(pairwise(self._across)):
                origin = row, column
                if column and not any(rule.reaches((top + bottom) / 2) for rule in self._rules[True, left]):
                    origin = origins[row, column - 1]
                elif row and not any(rule.reaches((left + right) / 2) for rule in self._rules[False, top]):
                    origin = origins[row - 1, column]
                origins[row, column] = origin
        return origins
