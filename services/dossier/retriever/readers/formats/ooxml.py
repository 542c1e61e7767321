"""What Word, Excel and PowerPoint files share: a zip of XML parts that name each other."""

import posixpath
import re
from collections.abc import Iterator
from io import BytesIO
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree

from dossier.retriever.readers.blocks import Paragraph
from dossier.retriever.readers.formats.equations import linear
from dossier.retriever.readers.formats.packages import Element, parse, repacked
from dossier.retriever.readers.formats.pictures import EMU_PER_INCH, fills_page

COMPATIBILITY = "{http://schemas.openxmlformats.org/markup-compatibility/2006}"
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_SHOW_OR_TEMPLATE = re.compile(rb"(?<=presentationml\.)(?:slideshow|template)(?=\.main)")
_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"


def transitional(source: bytes) -> bytes:
    """A part in the usual namespaces, which "Strict Open XML" changes."""
    return _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", source)


def ordinary(data: bytes) -> bytes:
    """The file as the libraries know it: not strict, and neither a slide show nor a template."""
    archive = ZipFile(BytesIO(data))
    index = b"".join(archive.read(name) for name in {"_rels/.rels", "[Content_Types].xml"} & set(archive.namelist()))
    if not (_STRICT.search(index) or _SHOW_OR_TEMPLATE.search(index)):
        return data
    parts = (name for name in archive.namelist() if name.endswith((".xml", ".rels")))
    changed = {name: _SHOW_OR_TEMPLATE.sub(b"presentation", transitional(archive.read(name))) for name in parts}
    return repacked(archive, changed)


def related(archive: ZipFile, part: str, *kinds: str) -> list[str]:
    """The parts that `part` refers to as one of `kinds`, such as `styles`. The package itself is the part ''."""
    folder, name = posixpath.split(part)
    if (index := posixpath.join(folder, "_rels", f"{name}.rels")) not in archive.NameToInfo:
        return []
    links = (link for link in parse(archive.read(index)) if link.get("Type", "").rpartition("/")[2] in kinds)
    targets = (posixpath.join("/", folder, unquote(link.get("Target", ""))) for link in links)
    return [name for target in targets if (name := posixpath.normpath(target).lstrip("/")) in archive.NameToInfo]


def leave_out(element: Element) -> None:
    """Blanks what is not wanted in the text, so that `passages` doesn't count it as lost."""
    for inner in element.iter("{*}t", "{*}footnoteReference", "{*}endnoteReference"):
        inner.clear(keep_tail=True)


def passages(part: Element, page: int | None = None) -> Iterator[Paragraph]:
    """Every paragraph that a part holds, whatever it lies in."""
    words: list[str] = []
    for event, element in etree.iterwalk(part, ("start", "end"), tag=("{*}p", "{*}t", "{*}br", "{*}tab")):
        if str(element.tag).endswith("}p"):
            if text := "".join(words).strip():
                yield Paragraph(text, page=page)
            words.clear()
        elif event == "start":
            words.append(element.text or "" if str(element.tag).endswith("}t") else " ")


def simplify_drawing(part: Element) -> None:
    """Leaves a slide or a sheet's drawing with one of each pair of alternatives, and with equations as plain runs."""
    for alternatives in list(part.iter(f"{COMPATIBILITY}AlternateContent")):
        for shape in list(next(iter(alternatives), ())):
            alternatives.addprevious(shape)
        alternatives.clear()
    for equation in list(part.iterfind(f".//{_DRAWING}p/{{*}}m")):
        run = equation.makeelement(f"{_DRAWING}r")
        etree.SubElement(run, f"{_DRAWING}t").text = "".join(map(linear, equation))
        equation.addprevious(run)
        equation.clear()


def has_large_picture(part: Element) -> bool:
    sizes = part.iterfind(".//{*}pic/{*}spPr/{*}xfrm/{*}ext")
    return any(fills_page(*(int(size.get(side, 0)) / EMU_PER_INCH for side in ("cx", "cy"))) for size in sizes)
