"""XLSX: each sheet is a section, and each value is written as its cell shows it."""

import re
from contextlib import closing
from io import BytesIO
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.utils.escape import unescape

from dossier.api.base import Notice
from dossier.retriever.readers.blocks import Block, Content, Paragraph, raised
from dossier.retriever.readers.faults import check_cells
from dossier.retriever.readers.formats.cell_formats import shown
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.tables import sheet

_MERGE = re.compile(rb'mergeCell ref="([A-Z]+\d+):([A-Z]+\d+)"')
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def read(data: bytes, settings: IngestSettings) -> Content:
    blocks: list[Block] = []
    warnings = []
    cells = 0
    with closing(
        load_workbook(BytesIO(data), read_only=True, data_only=True, keep_links=False, rich_text=True)
    ) as workbook:
        worksheet: Any  # openpyxl's stubs don't describe the sheets of a read-only workbook.
        for worksheet in workbook.worksheets:
            worksheet.reset_dimensions()  # Many programs state a wrong size.
            rows = []
            for row in worksheet.iter_rows():
                rows.append(_values(row))
                check_cells(cells := cells + len(rows[-1]), settings)
            # Streaming keeps a large sheet out of memory, but hides merged cells and formulas.
            with worksheet._get_source() as part:
                source = part.read()
            for first, last in _MERGE.findall(source):
                _fill_down(rows, coordinate_to_tuple(first.decode()), coordinate_to_tuple(last.decode())[0])
            if formula := _UNCALCULATED.search(source):
                warnings.append(_uncalculated(worksheet.title, formula[1].decode()))
            if tables := list(sheet(rows)):
                hidden = "" if worksheet.sheet_state == "visible" else " (hidden)"
                blocks += [Paragraph(worksheet.title + hidden, level=2), *tables]
    return Content(blocks, warnings=warnings)


def _values(row: Any) -> list[str]:
    values = ["" if cell.value is None else _value(cell) for cell in row]
    while values and not values[-1]:
        values.pop()
    return values


def _value(cell: Any) -> str:
    """What is struck out is kept and marked so, since a list strikes out what is done as well as what is void."""
    if isinstance(cell.value, CellRichText):
        return "".join(
            _styled(part.text, part.font) if isinstance(part, TextBlock) else _styled(part, cell.font)
            for part in cell.value
        )
    return _styled(shown(cell.value, cell.number_format or "General"), cell.font)


def _styled(text: str, font: Any) -> str:
    text = unescape(text)  # Excel writes a carriage return as _x000D_.
    if font.strike and text.strip():
        return f"[struck out: {text.strip()}] "
    return raised(text) if font.vertAlign == "superscript" else text


def _fill_down(rows: list[list[str]], first: tuple[int, int], last_row: int) -> None:
    """A cell merged over several rows applies to each of them."""
    top, column = first
    if top > len(rows) or column > len(rows[top - 1]):
        return
    for row in filter(None, rows[top:last_row]):
        row += [""] * (column - len(row))
        row[column - 1] = rows[top - 1][column - 1]


def _uncalculated(title: str, cell: str) -> Notice:
    return Notice(
        code="unreadable_formula",
        message=f"Formulas in the sheet {title!r}, such as {cell}, were saved without their results and read as "
        "empty. Open the workbook in a spreadsheet program, and save it again.",
    )
