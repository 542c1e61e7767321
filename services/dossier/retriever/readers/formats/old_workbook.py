"""XLS. xlrd is alone in giving each cell's format and font, so that values are written as they are for XLSX."""

import struct
from collections.abc import Iterator
from datetime import timedelta
from io import StringIO
from itertools import pairwise
from typing import Any

import xlrd

from dossier.retriever.readers.blocks import Block, Content, Paragraph
from dossier.retriever.readers.faults import CellBudget, password_needed
from dossier.retriever.readers.formats.cell_formats import shown
from dossier.retriever.readers.formats.sheets import Sheet, styled
from dossier.retriever.readers.settings import IngestSettings

_START, _END, _TEXT_BOX, _MORE = 0x0809, 0x000A, 0x01B6, 0x003C
_SUPERSCRIPT = 1


def read(data: bytes, settings: IngestSettings) -> Content:
    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, on_demand=True, ragged_rows=True, logfile=StringIO()
        )
    except xlrd.XLRDError as error:
        raise (password_needed() if "encrypted" in str(error) else error) from None
    blocks: list[Block] = []
    budget = CellBudget(settings)
    with book:
        for index in range(book.nsheets):
            source = book.sheet_by_index(index)
            sheet = Sheet(source.name, bool(source.visibility), budget)
            for row in range(source.nrows):
                filled = (column for column, value in enumerate(source.row_values(row)) if value != "")
                sheet.add_row(row, {column: _value(book, source, row, column) for column in filled})
            for top, below, left, beyond in source.merged_cells:
                sheet.merge(left, beyond - 1, top, below - 1)
            comments = {note.text for note in source.cell_note_map.values()}
            sheet.boxes += (Paragraph(text) for text in _text_boxes(book, index) if text not in comments)
            blocks += sheet.blocks()
            book.unload_sheet(index)
    return Content(blocks)


def _value(book: Any, sheet: Any, row: int, column: int) -> str:
    cell = sheet.cell(row, column)
    look = book.xf_list[cell.xf_index]
    number_format = (known.format_str if (known := book.format_map.get(look.format_key)) else None) or "General"
    text = shown(_typed(cell, number_format, book.datemode), number_format)
    runs = [(0, look.font_index), *sheet.rich_text_runlist_map.get((row, column), ()), (len(text), 0)]
    fonts = ((text[start:end], book.font_list[font]) for (start, font), (end, _) in pairwise(runs))
    return "".join(styled(part, f.name, struck=f.struck_out, up=f.escapement == _SUPERSCRIPT) for part, f in fonts)


def _typed(cell: Any, number_format: str, epoch: int) -> object:
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(cell.value)
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code.get(cell.value, "#N/A")
    if cell.ctype != xlrd.XL_CELL_DATE or not 0 <= cell.value < 2_950_000:
        return cell.value
    if any(elapsed in number_format.lower() for elapsed in ("[h", "[m]", "[mm]", "[s")):
        return timedelta(days=cell.value)
    moment = xlrd.xldate_as_datetime(cell.value, epoch)
    return moment.time() if cell.value < 1 else moment


def _text_boxes(book: Any, index: int) -> Iterator[str]:
    """The texts of a sheet's shapes and comments, from its records. xlrd keeps only those of comments."""
    position, depth, wanted, text = book._sh_abs_posn[index], 0, 0, ""
    while book.biff_version >= 80 and position + 4 <= len(book.mem):
        kind, size = struct.unpack_from("<HH", book.mem, position)
        start, position = position + 4, position + 4 + size
        if kind == _TEXT_BOX:
            wanted, text = struct.unpack_from("<H", book.mem, start + 10)[0], ""
        elif kind == _MORE and len(text) < wanted:
            text += book.mem[start + 1 : position].decode("utf-16-le" if book.mem[start] else "latin-1", "replace")
            if len(text) >= wanted:
                yield text
        elif not (depth := depth + (kind == _START) - (kind == _END)):
            return
