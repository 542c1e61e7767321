"""PPTX: each slide is a page and a section, with its tables, charts and notes."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from pptx import Presentation
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.shapes.group import GroupShape

from dossier.api.base import Notice
from dossier.retriever.readers.blocks import Block, Content, Paragraph, raised
from dossier.retriever.readers.faults import check_pages
from dossier.retriever.readers.formats.cell_formats import shown
from dossier.retriever.readers.labels import numeral
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.tables import grid

_FURNITURE = (PP_PLACEHOLDER.FOOTER, PP_PLACEHOLDER.SLIDE_NUMBER, PP_PLACEHOLDER.DATE)
_NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Period": "{}."}
_UNREAD = "//a:graphicData[contains(@uri, '/diagram') or contains(@uri, '/ole') or contains(@uri, '/chartex')]"
_UNREAD_PLOTS = "|".join(
    f"//c:{kind}Chart"
    for kind in ("bar3D", "line3D", "pie3D", "ofPie", "stock", "surface", "surface3D", "scatter", "bubble")
)

# python-pptx gives each kind of shape its own attributes, so shapes are untyped here.


def read(data: bytes, settings: IngestSettings) -> Content:
    slides = Presentation(BytesIO(data)).slides
    check_pages(len(slides), settings)
    blocks: list[Block] = []
    warnings = []
    for page, slide in enumerate(slides, 1):
        title = slide.shapes.title
        body = list(_shapes([shape for shape in slide.shapes if shape != title], page))
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) and notes.text.strip():
            body.append(Paragraph(f"Notes: {notes.text}", page=page))
        if name := (title.text.strip() if title else "") or (f"Slide {page}" if body else ""):
            blocks += [Paragraph(name, level=2, page=page), *body]
        charts = (rel.target_part.chart for rel in slide.part.rels.values() if rel.reltype == RELATIONSHIP_TYPE.CHART)
        if slide.element.xpath(_UNREAD) or not all(map(_is_readable, charts)):
            message = f"Slide {page} holds SmartArt, a chart or an embedded file that was not read. Send it as a PDF."
            warnings.append(Notice(code="unreadable_object", message=message))
    cover = slides[0].shapes.title if len(slides) else None
    return Content(blocks, cover.text if cover else None, warnings)


def _shapes(shapes: Any, page: int) -> Iterator[Block]:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if isinstance(shape, GroupShape):
            yield from _shapes(shape.shapes, page)
        elif shape.is_placeholder and shape.placeholder_format.type in _FURNITURE:
            continue
        elif shape.has_text_frame:
            yield from _paragraphs(shape.text_frame, page)
        elif getattr(shape, "has_table", False):
            yield from grid(_table(shape.table), pages=[page] * len(shape.table.rows))
        elif getattr(shape, "has_chart", False) and _is_readable(shape.chart):
            yield from _chart(shape.chart, page)


def _paragraphs(frame: Any, page: int) -> Iterator[Paragraph]:
    counts: dict[int, int] = {}
    for paragraph in frame.paragraphs:
        if not (text := _words(paragraph)).strip():
            continue
        level = paragraph.level
        numbering = paragraph._p.find("{*}pPr/{*}buAutoNum")
        counts = {outer: count for outer, count in counts.items() if outer < level + (numbering is not None)}
        if numbering is not None:
            counts[level] = counts.get(level, int(numbering.get("startAt", 1)) - 1) + 1
            scheme = numbering.get("type", "")
            form = next((form for name, form in _PUNCTUATION.items() if scheme.endswith(name)), "{}")
            text = f"{form.format(numeral(counts[level], _NUMERALS.get(scheme[:7], '1')))} {text}"
        yield Paragraph(text, page=page)


def _words(paragraph: Any) -> str:
    """Without what is struck out."""
    parts = []
    for run in paragraph._p.content_children:
        look = run.find("{*}rPr")
        look = {} if look is None else look.attrib
        if look.get("strike", "noStrike") == "noStrike":
            parts.append(raised(run.text) if float(look.get("baseline", "0").rstrip("%")) > 0 else run.text)
    return "".join(parts)


def _table(table: Any) -> list[list[str]]:
    cells = [list(row.cells) for row in table.rows]
    rows = [[" ".join(map(_words, cell.text_frame.paragraphs)) for cell in row] for row in cells]
    for index, row in enumerate(cells):
        for column, cell in enumerate(row):
            for spanned in rows[index + 1 : index + cell.span_height] if cell.is_merge_origin else []:
                spanned[column] = rows[index][column]
    return rows


def _is_readable(chart: Any) -> bool:
    """python-pptx refuses most 3-D charts, and has no names for the points of a scatter chart."""
    return not chart._chartSpace.xpath(_UNREAD_PLOTS)


def _chart(chart: Any, page: int) -> Iterator[Block]:
    if chart.has_title:
        yield from _paragraphs(chart.chart_title.text_frame, page)
    for plot in chart.plots:
        rows = [[series.name, *(shown(value, "General") for value in series.values)] for series in plot.series]
        yield from grid([["", *map(str, plot.categories)], *rows], header_rows=1, pages=[page] * (len(rows) + 1))
