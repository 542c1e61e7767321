"""The XML parts of a Word file, and its styles."""

import re
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from zipfile import ZipFile

from lxml import etree

Element = etree._Element

_NAMESPACE = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_STRICT_NAMESPACE = "http://purl.oclc.org/ooxml/wordprocessingml/main"
W = f"{{{_NAMESPACE}}}"
COMPATIBILITY = "{http://schemas.openxmlformats.org/markup-compatibility/2006}"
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

    def parts(self, pattern: str) -> Iterator[Element]:
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        for name in sorted(self._archive.namelist()):
            if re.fullmatch(rf"{pattern}\d*\.xml", name):
                source = self._archive.read(name).replace(_STRICT_NAMESPACE.encode(), _NAMESPACE.encode())
                yield etree.fromstring(source, parser)

    def part(self, pattern: str) -> Element:
        """An empty element where the file has no such part."""
        return next(self.parts(pattern), etree.Element("missing"))


class Styles:
    def __init__(self, part: Element) -> None:
        self._styles = {style.get(f"{W}styleId"): style for style in part.iterfind(f"{W}style")}
        self.lineage = cache(self._lineage)
        self._of_styles = cache(self._run_property)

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

    def of_run(self, run: Element, name: str) -> str | None:
        """A run's property, whether it is set on the run or comes from its style or its paragraph's."""
        if (own := value(run, f"rPr/{name}")) is not None:
            return own
        paragraph = next(run.iterancestors(f"{W}p"), None)
        return self._of_styles(value(run, "rPr/rStyle"), value(paragraph, "pPr/pStyle"), name)

    def _run_property(self, run_style: str | None, paragraph_style: str | None, name: str) -> str | None:
        values = (value(style, f"rPr/{name}") for style in (*self.lineage(run_style), *self.lineage(paragraph_style)))
        return next((found for found in values if found is not None), None)

    def name(self, paragraph: Element) -> str:
        """Built-in styles have English names in every language, though their ids are translated."""
        return (self.inherited(paragraph, "name") or "").lower()
