"""Zip files of XML parts, as Office and OpenDocument both are."""

from collections.abc import Mapping
from io import BytesIO
from zipfile import ZipFile

from lxml import etree

Element = etree._Element


def parse(source: bytes, *, recover: bool = False) -> Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True, recover=recover)
    return etree.fromstring(source, parser)


def repacked(archive: ZipFile, changed: Mapping[str, bytes]) -> bytes:
    with ZipFile(file := BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, changed[name] if name in changed else archive.read(name))
    return file.getvalue()
