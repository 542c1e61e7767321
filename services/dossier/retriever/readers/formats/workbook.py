"""XLSX: each sheet is a section, and each value is written as its cell shows it."""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from io import BytesIO
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import WorkSheetParser

from dossier.api.base import Notice
from dossier.retriever.readers.blocks import Block, Content, Paragraph, without_page_number
from dossier.retriever.readers.faults import CellBudget, unread_object
from dossier.retriever.readers.formats import ooxml
from dossier.retriever.readers.formats.cell_formats import shown
from dossier.retriever.readers.formats.packages import parse
from dossier.retriever.readers.formats.pictures import Pictures
from dossier.retriever.readers.formats.sheets import Sheet, styled
from dossier.retriever.readers.settings import IngestSettings

_UNCALCULATED = re.compile(rb'<c r="([A-Z]+\d+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_MARGIN = re.compile(rb"<(?:\w+:)?(?:odd|even|first)(?:Header|Footer)>[^<]+</[\w:]+>")
_MARGIN_CODE = re.compile(r'&(?:"[^"&]*"|K\w\w[\w+-]\w{3}|\d+|[A-Z&])')
_MARGIN_SIGNS = {"&&": "&", "&P": "1", "&N": "1", "&L": "\n", "&C": "\n", "&R": "\n"}

# openpyxl's stubs don't describe the sheets of a read-only workbook, so those are untyped here.


def read(data: bytes, settings: IngestSettings) -> Content:
    data = ooxml.ordinary(data)
    archive, budget, pictures = ZipFile(BytesIO(data)), CellBudget(settings), Pictures(settings)
    blocks: list[Block] = []
    warnings: list[Notice] = []
    margins: list[Paragraph] = []
    with closing(
        load_workbook(BytesIO(data), read_only=True, data_only=True, keep_links=False, rich_text=True)
    ) as workbook:
        worksheet: Any
        for worksheet in workbook.worksheets:
            sheet = Sheet(worksheet.title, worksheet.sheet_state != "visible", budget)
            source = archive.read(worksheet._worksheet_path)
            _add_cells(sheet, worksheet, source)
            warnings += _add_drawings(sheet, ooxml.Part(archive, worksheet._worksheet_path), pictures)
            if formula := _UNCALCULATED.search(source):
                warnings.append(_uncalculated(sheet.name, formula[1].decode()))
            margins += _margins(source)
            blocks += sheet.blocks()
    return Content(blocks, warnings=[*warnings, *pictures.warnings], furniture=list(dict.fromkeys(margins)))


def _add_cells(sheet: Sheet, worksheet: Any, source: bytes) -> None:
    # The sheet's own `iter_rows` makes a cell for each gap, trusts a stated size, and hides merged cells.
    book = worksheet.parent
    parser: Any = WorkSheetParser(
        BytesIO(source), worksheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats, True
    )

    @cache
    def look(style: int) -> tuple[str, Any]:
        cell = ReadOnlyCell(worksheet, 1, 1, None, style_id=style)
        return cell.number_format or "General", cell.font

    for row, cells in parser.parse():
        filled = (cell for cell in cells if cell["value"] is not None)
        sheet.add_row(row, {cell["column"]: _value(cell["value"], *look(cell["style_id"] or 0)) for cell in filled})
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        sheet.merge(merged.min_col, merged.max_col, merged.min_row, merged.max_row)


def _value(value: object, number_format: str, font: Any) -> str:
    if isinstance(value, CellRichText):
        return "".join(
            _styled(part.text, part.font, part.font.rFont)
            if isinstance(part, TextBlock)
            else _styled(part, font, font.name)
            for part in value
        )
    return _styled(shown(value, number_format), font, font.name)


def _styled(text: str, font: Any, name: str | None) -> str:
    # Excel writes a carriage return as _x000D_.
    return styled(unescape(text), name, struck=font.strike, up=font.vertAlign == "superscript")


def _add_drawings(sheet: Sheet, source: ooxml.Part, pictures: Pictures) -> Iterator[Notice]:
    """Text boxes, shapes, SmartArt, pictures of text and forms' check boxes."""
    archive = source.archive
    for name in source.related("drawing"):
        layer = ooxml.Part(archive, name)
        for part in (layer, *(ooxml.Part(archive, each) for each in layer.related("diagramData"))):
            drawing = part.root
            for control in drawing.iterfind(".//{*}compatExt/../../../../.."):
                ooxml.leave_out(control)  # It is read below, with its state.
            ooxml.simplify_drawing(drawing)
            for struck in drawing.iterfind(".//{*}r/{*}rPr[@strike]"):
                for text in struck.itersiblings("{*}t"):
                    text.text = styled(text.text or "", None, struck=struck.get("strike") != "noStrike", up=False)
            sheet.boxes += ooxml.passages(drawing)
            sheet.boxes += ooxml.read_pictures(part, drawing, pictures)
    for name in source.related("vmlDrawing"):
        sheet.boxes += _controls(archive.read(name))
    if source.related("oleObject", "package"):
        yield unread_object("an embedded file", f"The sheet {sheet.name!r}")


def _controls(source: bytes) -> Iterator[Paragraph]:
    # Excel leaves <br> open in this part.
    for state in parse(source.replace(b"<br>", b" "), recover=True).iter("{*}ClientData"):
        if state.get("ObjectType") in ("Checkbox", "Radio", "Label", "GBox"):
            label = " ".join("".join(box.itertext()) for box in state.itersiblings("{*}textbox", preceding=True))
            mark = "☒" if (state.findtext("{*}Checked") or "").strip() == "1" else "☐"
            yield Paragraph(" ".join([mark * (state.get("ObjectType") in ("Checkbox", "Radio")), *label.split()]))


def _margins(source: bytes) -> Iterator[Paragraph]:
    for margin in _MARGIN.findall(source, source.rfind(b"sheetData")):
        text = _MARGIN_CODE.sub(lambda code: _MARGIN_SIGNS.get(code[0], ""), parse(margin, recover=True).text or "")
        yield from map(Paragraph, filter(None, map(without_page_number, text.splitlines())))


def _uncalculated(title: str, cell: str) -> Notice:
    return Notice(
        code="unreadable_formula",
        message=f"Formulas in the sheet {title!r}, such as {cell}, were saved without their results and read as "
        "empty. Open the workbook in a spreadsheet program, and save it again.",
    )
