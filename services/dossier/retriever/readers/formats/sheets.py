"""What the spreadsheet formats share: a sheet of cells, most of which may be empty, as a section of tables."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from dossier.retriever.readers.blocks import Block, Paragraph, raised
from dossier.retriever.readers.faults import CellBudget
from dossier.retriever.readers.formats.symbols import in_font
from dossier.retriever.readers.tables import sheet


@dataclass
class Sheet:
    name: str
    hidden: bool
    budget: CellBudget
    boxes: list[Paragraph] = field(default_factory=list)
    """Text that floats above the cells."""
    _rows: defaultdict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))

    def add_row(self, row: int, cells: dict[int, str]) -> None:
        if filled := {column: text for column, text in cells.items() if text}:
            self.budget.spend(len(filled))
            self._rows[row].update(filled)

    def merge(self, column: int, top: int, bottom: int) -> None:
        """A cell merged over several rows applies to each of them."""
        if bottom > top and top in self._rows and (text := self._rows[top].get(column)):
            below = range(top + 1, bottom + 1)
            for row in below if len(below) < len(self._rows) else list(self._rows):
                if row in below and row in self._rows:
                    self.add_row(row, {column: text})

    def blocks(self) -> list[Block]:
        body = [*sheet(list(self._dense_rows()), self.budget), *self.boxes]
        return [Paragraph(self.name + " (hidden)" * self.hidden, level=2), *body] if body else []

    def _dense_rows(self) -> Iterator[list[str]]:
        """Without the columns that are empty throughout, and with one empty row for each gap."""
        columns = sorted(set().union(*self._rows.values()))
        widths = {column: index + 1 for index, column in enumerate(columns)}
        cells = 0
        for number, row in sorted(self._rows.items()):
            if number - 1 not in self._rows:
                yield []
            self.budget.check(cells := cells + widths[max(row)])
            yield [row.get(column, "") for column in columns[: widths[max(row)]]]


def styled(text: str, font: str | None, *, struck: bool, up: bool) -> str:
    """What is struck out is kept and marked so, since a list strikes out what is done as well as what is void."""
    text = in_font(text, font)
    if struck and text.strip():
        return f"[struck out: {text.strip()}] "
    return raised(text) if up else text
