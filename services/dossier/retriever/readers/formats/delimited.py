"""CSV and TSV. Cells stay as they were typed: nothing is taken for a number or a date."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from io import StringIO

from dossier.api.base import Notice
from dossier.api.limits import DOCUMENT_CHARACTERS
from dossier.retriever.readers.blocks import Content, Grid
from dossier.retriever.readers.faults import CellBudget
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.tables import sheet

_DELIMITERS = "\t;,|"
"""In order of preference: a comma is the likeliest to be part of a cell."""
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_TEXT_FORMULA = re.compile(r'="([^"]*)"')
"""How exports keep the zeros of 00123."""
_SAMPLE_CHARACTERS = 50_000

csv.field_size_limit(DOCUMENT_CHARACTERS)


def read(text: str, settings: IngestSettings) -> Content:
    if hint := _EXCEL_HINT.match(text):
        text = text[hint.end() :]
    delimiter = hint[1] if hint else max(_DELIMITERS, key=lambda candidate: _regular_rows(text, candidate))
    warnings: list[Notice] = []
    rows, budget = [], CellBudget(settings)
    for row in _rows(text, delimiter, warnings):
        rows.append([match[1] if cell and (match := _TEXT_FORMULA.fullmatch(cell)) else cell for cell in row])
        budget.spend(len(row) - row.count(""))
    blocks = list(sheet(rows, budget))
    if any(isinstance(block, Grid) and block.header and not block.header[-1] for block in blocks):
        message = f"Some rows have more cells than the header. If a cell holds {delimiter!r}, put it in quotes."
        warnings.append(Notice(code="ragged_rows", message=message))
    return Content(blocks, warnings=warnings)


def _regular_rows(text: str, delimiter: str) -> int:
    """How many rows `delimiter` cuts into the same number of cells. csv.Sniffer fails on titles and short files."""
    rows = csv.reader(StringIO(text[:_SAMPLE_CHARACTERS]), delimiter=delimiter, skipinitialspace=True)
    widths = [len(row) for row in rows if row]
    regular = max(Counter(width for width in widths if width > 1).values(), default=0)
    # One comma in a list of one column doesn't make it a table.
    return regular if regular > 1 or widths[:1] != [1] else 0


def _rows(text: str, delimiter: str, warnings: list[Notice]) -> Iterator[list[str]]:
    lines = text.split("\n")
    # Strict, or a quote that is never closed would swallow the rest of the file.
    done = 0
    while done < len(lines):
        first = done
        source = (f"{lines[index]}\n" for index in range(first, len(lines)))
        rows = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for row in rows:
                yield row
                done = first + rows.line_num
        except csv.Error:
            if lines[done].count('"') % 2:
                yield lines[done].split(delimiter)
                if not warnings:
                    message = f"Line {done + 1} opens a quote that it doesn't close. The quote was read as text."
                    warnings.append(Notice(code="unbalanced_quote", message=message))
            else:
                yield next(csv.reader([lines[done]], delimiter=delimiter, skipinitialspace=True))
            done += 1
