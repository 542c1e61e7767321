"""What the spreadsheet formats share: a sheet of cells, most of which may be empty, as a section of tables."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from dossier.retriever.readers.blocks import Block, Paragraph, raised
from dossier.retriever.readers.faults import CellBudget
from dossier.retriever.readers.formats.symbols import in_font
from dossier.retriever.readers.tables import MERGED, sheet, with_gaps


@dataclass
class Sheet:
    name: str
    hidden: bool
    budget: CellBudget
    boxes: list[Block] = field(default_factory=list)
    """Text that floats above the cells."""
    _rows: defaultdict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    _merged: defaultdict[int, list[range]] = field(default_factory=lambda: defaultdict(list))

    def add_row(self, row: int, cells: dict[int, str]) -> None:
        if filled := {column: text for column, text in cells.items() if text}:
            self.budget.spend(len(filled))
            self._rows[row].update(filled)

    def merge(self, left: int, right: int, top: int, bottom: int) -> None:
        """A cell merged over several rows applies to each of them."""
        if (right > left or bottom > top) and top in self._rows and (text := self._rows[top].get(left)):
            covered = range(top, bottom + 1)
            for row in covered if len(covered) < len(self._rows) else list(self._rows):
                if row in covered and row in self._rows:
                    self.budget.spend(row > top)
                    self._rows[row][left] = text
                    self._merged[row].append(range(left + 1, right + 1))

    def blocks(self) -> list[Block]:
        body = [*sheet(list(self._dense_rows()), self.budget), *self.boxes]
        return [Paragraph(self.name + " (hidden)" * self.hidden, level=2), *body] if body else []

    def _dense_rows(self) -> Iterator[list[str]]:
        """With one empty row or column for each gap."""
        columns = with_gaps(set().union(*self._rows.values()))
        places = {column: index for index, column in enumerate(columns)}
        cells = 0
        for number, row in sorted(self._rows.items()):
            if number - 1 not in self._rows:
                yield []
            for span in self._merged.get(number, ()):
                for column in columns[bisect_left(columns, span.start) : bisect_left(columns, span.stop)]:
                    row.setdefault(column, MERGED)
            self.budget.check(cells := cells + places[max(row)] // 2 + 1)  # Up to half are gaps.
            yield [row.get(column, "") for column in columns[: places[max(row)] + 1]]


def styled(text: str, font: str | None, *, struck: bool, up: bool) -> str:
    """What is struck out is kept and marked so, since a list strikes out what is done as well as what is void."""
    text = in_font(text, font)
    if struck and text.strip():
        return f"[struck out: {text.strip()}] "
    return raised(text) if up else text
