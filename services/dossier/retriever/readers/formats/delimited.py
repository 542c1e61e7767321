"""CSV and TSV. Cells stay as they were typed: nothing is taken for a number or a date."""

from dossier.api.base import Notice
from dossier.delimited import Delimited
from dossier.retriever.readers.blocks import Content, Grid
from dossier.retriever.readers.faults import CellBudget
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.tables import sheet


def read(text: str, settings: IngestSettings) -> Content:
    file, rows, budget, warnings = Delimited(text), [], CellBudget(settings), []
    for row in file:
        rows.append(row)
        budget.spend(len(row) - row.count(""))
    if file.unclosed:
        message = f"Line {file.unclosed} opens a quote that it doesn't close. The quote was read as text."
        warnings.append(Notice(code="unbalanced_quote", message=message))
    blocks = list(sheet(rows, budget))
    if any(isinstance(block, Grid) and block.header and not block.header[-1] for block in blocks):
        message = f"Some rows have more cells than the header. If a cell holds {file.delimiter!r}, put it in quotes."
        warnings.append(Notice(code="ragged_rows", message=message))
    return Content(blocks, warnings=warnings)
