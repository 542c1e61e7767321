"""The XML parts of a Word file, and its styles."""

import re
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from zipfile import ZipFile

from lxml import etree

from dossier.retriever.readers.formats.ooxml import Part
from dossier.retriever.readers.formats.packages import Element

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
OFF = (None, "0", "false", "off")


def find(element: Element | None, path: str) -> Element | None:
    """`path` is written without namespaces, as in `pPr/numPr`."""
    for name in path.split("/"):
        element = None if element is None else next(element.iterchildren(W + name), None)
    return element


def value(element: Element | None, path: str) -> str | None:
    found = find(element, path)
    return None if found is None else found.get(f"{W}val", "")


def is_on(element: Element | None, path: str) -> bool:
    return value(element, path) not in OFF


class Package:
    def __init__(self, data: bytes) -> None:
        self._archive = ZipFile(BytesIO(data))
        named = Part(self._archive, "").related("officeDocument") or self._named("document")
        self.main = Part(self._archive, named[0])

    def parts(self, kind: str) -> Iterator[Element]:
        """Those that the document refers to as a `kind`, or else those with the name that Word would give them."""
        return (Part(self._archive, name).root for name in sorted(self.main.related(kind) or self._named(kind)))

    def part(self, kind: str) -> Element:
        """An empty element where the file has no such part."""
        return next(self.parts(kind), etree.Element("missing"))

    def _named(self, kind: str) -> list[str]:
        return [name for name in self._archive.namelist() if re.fullmatch(rf"word/{kind}\d*\.xml", name)]


class Styles:
    def __init__(self, part: Element) -> None:
        self._styles = {style.get(f"{W}styleId"): style for style in part.iterfind(f"{W}style")}
        self.lineage = cache(self._lineage)
        self._of_styles = cache(self._look_of_styles)

    def _lineage(self, style_id: str | None) -> list[Element]:
        """A style, and those that it is based on."""
        styles: list[Element] = []
        while (style := self._styles.get(style_id)) is not None and style not in styles:
            styles.append(style)
            style_id = value(style, "basedOn")
        return styles

    def inherited(self, paragraph: Element, path: str) -> str | None:
        """A paragraph's property, whether it is set on the paragraph or comes from its style."""
        values = (value(source, path) for source in (paragraph, *self.lineage(value(paragraph, "pPr/pStyle"))))
        return next((found for found in values if found is not None), None)

    def look(self, run: Element, paragraph_style: str | None) -> dict[str, str]:
        """A run's properties, whether they are set on the run or come from its style or its paragraph's."""
        own = _run_properties(run)
        return self._of_styles(own.get("rStyle"), paragraph_style) | own

    def _look_of_styles(self, run_style: str | None, paragraph_style: str | None) -> dict[str, str]:
        look: dict[str, str] = {}
        for style in (*self.lineage(run_style), *self.lineage(paragraph_style)):
            look = _run_properties(style) | look
        look.pop("b", None)  # Only bold that was set by hand hints at a caption.
        return look

    def name(self, paragraph: Element) -> str:
        """Built-in styles have English names in every language, though their ids are translated."""
        return (self.inherited(paragraph, "name") or "").lower()


def _run_properties(owner: Element) -> dict[str, str]:
    """By their names. `rFonts` is the font of Latin letters."""
    properties = {}
    for each in next(owner.iterchildren(f"{W}rPr"), ()):
        name = str(each.tag).removeprefix(W)
        if name != "rFonts":
            properties[name] = each.get(f"{W}val", "")
        elif font := each.get(f"{W}asciiTheme") or each.get(f"{W}ascii"):
            properties[name] = font
    return properties
