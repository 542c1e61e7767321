"""Makes small files of each format, and reads them."""

import zipfile
from io import BytesIO

from PIL import Image
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import SimpleDocTemplate

from benchmarks.printed_scans import bound, scanned
from dossier.retriever.readers.files import read_file
from dossier.retriever.readers.settings import IngestSettings

NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)
BODY = getSampleStyleSheet()["BodyText"]
SCAN = object()


def read(data, name, **settings):
    return read_file(data.encode() if isinstance(data, str) else data, name, IngestSettings(**settings))


def paragraphs(reading):
    return [reading.text[unit.start : unit.end] for unit in reading.outline]


def unit_with(reading, words):
    return next(unit for unit in reading.outline if words in reading.text[unit.start : unit.end])


def saved(document):
    document.save(file := BytesIO())
    return file.getvalue()


def docx(body, **parts):
    """A Word file from the XML of its body, and of parts such as `numbering` and `styles`."""
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED) as package:
        for name, xml in {"document": f"<w:body>{body}</w:body>", **parts}.items():
            package.writestr(f"word/{name}.xml", f"<w:{name} {NAMESPACES}>{xml}</w:{name}>")
    return file.getvalue()


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def p(content, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{content if content.startswith('<') else run(content)}</w:p>"


def item(text, level=0, number=1):
    return p(text, f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr>')


def scheme(*levels, start=1, scheme_id=1, extra=""):
    """Each level is its format and its text, and may add XML of its own."""
    rules = "".join(
        f'<w:lvl w:ilvl="{index}"><w:start w:val="{1 if index else start}"/><w:numFmt w:val="{style}"/>'
        f'<w:lvlText w:val="{text}"/>{"".join(more)}</w:lvl>'
        for index, (style, text, *more) in enumerate(levels)
    )
    return f'<w:abstractNum w:abstractNumId="{scheme_id}">{extra}{rules}</w:abstractNum>' + listing(
        scheme_id, scheme_id
    )


def listing(number, scheme_id=1, overrides=""):
    return f'<w:num w:numId="{number}"><w:abstractNumId w:val="{scheme_id}"/>{overrides}</w:num>'


def table(*rows):
    def cell(content):
        return f"<w:tc>{content if content.startswith('<') else p(content)}</w:tc>"

    return "<w:tbl>" + "".join(f"<w:tr>{''.join(map(cell, row))}</w:tr>" for row in rows) + "</w:tbl>"


def pdf(*pages, **options):
    """Each page is `SCAN`, a function that draws on it, or its texts as (left, top, text[, size])."""
    canvas = Canvas(file := BytesIO(), pagesize=(612, 792), **options)
    for page in pages:
        if page is SCAN:
            canvas.drawImage(ImageReader(Image.new("L", (40, 50), 200)), 0, 0, 612, 792)
        elif callable(page):
            page(canvas)
        else:
            for left, top, text, *size in page:
                canvas.setFont("Helvetica", *size or [11])
                canvas.drawString(left, 792 - top, text)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def scan_of(*pages, skew=1):
    """The pages, as `pdf` takes them, printed and scanned into a PDF."""
    return bound([scanned(pdf(page), skew, seed=0) for page in pages])


def column(text, left=72, top=120, step=14):
    return [(left, top + step * index, line) for index, line in enumerate(text.split("\n")) if line]


def typeset(*flowables):
    SimpleDocTemplate(file := BytesIO()).build(list(flowables))
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def unzipped(data):
    with zipfile.ZipFile(BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def png(width, height):
    Image.new("1", (width, height), 1).save(file := BytesIO(), "PNG")
    return file.getvalue()


def codes(reading):
    return [notice.code for notice in reading.warnings]
