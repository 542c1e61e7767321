"""PPTX: each slide is a page and a section, with its tables, charts and notes."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from pptx import Presentation
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.shapes.group import GroupShape

from dossier.retriever.readers.blocks import Block, Content, Paragraph, before_lowered, flatten, raised
from dossier.retriever.readers.completeness import completed
from dossier.retriever.readers.faults import check_pages, unread_object
from dossier.retriever.readers.formats import ooxml
from dossier.retriever.readers.formats.cell_formats import shown
from dossier.retriever.readers.formats.numerals import unknown_numbering, written
from dossier.retriever.readers.formats.pictures import unread_picture
from dossier.retriever.readers.formats.symbols import in_font
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.tables import grid

_FURNITURE = (PP_PLACEHOLDER.FOOTER, PP_PLACEHOLDER.SLIDE_NUMBER, PP_PLACEHOLDER.DATE, PP_PLACEHOLDER.HEADER)
_NUMERALS = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
    "arabicP": "decimal",
    "arabicDb": "decimalFullWidth",
    "circleNum": "decimalEnclosedCircle",
    "ea1Ch": "chineseCounting",
    "ea1Jpn": "ideographDigital",
    "hebrew2": "hebrew2",
    "thaiNum": "thaiNumbers",
    "thaiAlpha": "thaiLetters",
    "hindiNum": "hindiNumbers",
    "arabic1": "arabicAlpha",
    "arabic2": "arabicAbjad",
}
"""By how the name of a scheme starts."""
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Period": "{}.", "Minus": "{}-"}
_UNREAD = "//a:graphicData[contains(@uri, '/diagram') or contains(@uri, '/ole') or contains(@uri, '/chartex')]"
_UNREAD_PLOTS = "|".join(
    f"//c:{kind}Chart"
    for kind in ("bar3D", "line3D", "pie3D", "ofPie", "stock", "surface", "surface3D", "scatter", "bubble")
)

# python-pptx gives each kind of shape its own attributes, so shapes are untyped here.


def read(data: bytes, settings: IngestSettings) -> Content:
    deck = Presentation(BytesIO(ooxml.ordinary(data)))
    slides, area = deck.slides, (deck.slide_width or 0) * (deck.slide_height or 0)
    check_pages(len(slides), settings)
    blocks: list[Block] = []
    held: list[Paragraph] = []
    warnings = []
    for page, slide in enumerate(slides, 1):
        ooxml.simplify_drawing(slide.element)
        title, shapes = slide.shapes.title, list(slide.shapes)
        body = list(_shapes([shape for shape in shapes if shape != title], page))
        if slide.has_notes_slide:
            ooxml.simplify_drawing(slide.notes_slide.element)
            if notes := flatten(list(_shapes(slide.notes_slide.shapes, page))):
                body.append(Paragraph(f"Notes: {notes}", page=page))
        if name := (_text(title.text_frame).strip() if title else "") or (f"Slide {page}" if body else ""):
            blocks += [Paragraph(name, level=2, page=page), *body]
        charts = (rel.target_part.chart for rel in slide.part.rels.values() if rel.reltype == RELATIONSHIP_TYPE.CHART)
        if slide.element.xpath(_UNREAD) or not all(map(_is_readable, charts)):
            warnings.append(unread_object("SmartArt, a chart or an embedded file", f"Slide {page}"))
        if any(_area(shape) > area / 2 for shape in shapes):
            warnings.append(unread_picture(f"Slide {page}"))
        held += ooxml.passages(slide.element, page)
    schemes = ((page, each) for page, slide in enumerate(slides, 1) for each in slide.element.xpath("//a:buAutoNum"))
    warnings += unknown_numbering(f"Slide {page}" for page, scheme in schemes if not _numeral_style(scheme))
    cover = slides[0].shapes.title if len(slides) else None
    return completed(Content(blocks, cover.text if cover else None, warnings), held)


def _area(shape: Any) -> int:
    """Of a picture, and 0 for any other shape."""
    return (shape.width or 0) * (shape.height or 0) if shape.element.tag.endswith("}pic") else 0


def _numeral_style(numbering: Any) -> str:
    return next((style for start, style in _NUMERALS.items() if numbering.get("type", "").startswith(start)), "")


def _shapes(shapes: Any, page: int) -> Iterator[Block]:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if isinstance(shape, GroupShape):
            yield from _shapes(shape.shapes, page)
        elif shape.is_placeholder and shape.placeholder_format.type in _FURNITURE:
            ooxml.leave_out(shape.element)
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
            text = f"{form.format(written(counts[level], _numeral_style(numbering)) or counts[level])} {text}"
        yield Paragraph(text, page=page)


def _text(frame: Any) -> str:
    return " ".join(map(_words, frame.paragraphs))


def _words(paragraph: Any) -> str:
    """Without what is struck out."""
    parts: list[str] = []
    for run in paragraph._p.content_children:
        properties = run.find("{*}rPr")
        look = {} if properties is None else properties.attrib
        if look.get("strike", "noStrike") != "noStrike":
            ooxml.leave_out(run)
            continue
        if properties is not None and len(properties):
            _apply_symbol_fonts(run, properties)
        if (height := float(look.get("baseline", "0").rstrip("%"))) < 0:
            before_lowered(parts)
        parts.append(raised(run.text) if height > 0 else run.text)
    return "".join(parts)


def _apply_symbol_fonts(run: Any, properties: Any) -> None:
    """The `sym` font is only for the signs that were inserted by their codes."""
    latin, inserted = (next(iter(properties.xpath(f"a:{kind}/@typeface")), None) for kind in ("latin", "sym"))
    for text in run.iterchildren("{*}t"):
        text.text = "".join(in_font(each, inserted or latin if each >= "\uf000" else latin) for each in text.text or "")


def _table(table: Any) -> list[list[str]]:
    cells = [list(row.cells) for row in table.rows]
    rows = [[_text(cell.text_frame) for cell in row] for row in cells]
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
