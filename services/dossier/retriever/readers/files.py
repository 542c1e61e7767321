"""Reads a file of any format. This runs in a worker process."""

from dataclasses import replace
from functools import partial
from io import BytesIO

from lxml import etree

from dossier.api.errors import DossierError, TooLargeError
from dossier.api.limits import DOCUMENT_CHARACTERS
from dossier.archives import members
from dossier.decoding import decode
from dossier.retriever.readers.blocks import Content, Grid, Paragraph
from dossier.retriever.readers.faults import UnreadableError, check_cells, guessed_encoding
from dossier.retriever.readers.formats import (
    delimited,
    html,
    image,
    mail,
    markdown,
    old_word,
    old_workbook,
    opendocument,
    outlook,
    pdf,
    rtf,
    slides,
    word,
    workbook,
)
from dossier.retriever.readers.formats.symbols import with_unknown_symbols_reported
from dossier.retriever.readers.identify import identify
from dossier.retriever.readers.layout import lay_out
from dossier.retriever.readers.page_breaks import without_page_numbers
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.structure import Reading
from dossier.retriever.readers.text import read_text

_OFFICE = {
    "docx": word.read,
    "doc": old_word.read,
    "rtf": rtf.read,
    "odt": opendocument.read_text,
    "xlsx": workbook.read,
    "xls": old_workbook.read,
    "ods": opendocument.read_sheets,
    "pptx": slides.read,
}
_MARKUP = {"html": html.read, "markdown": markdown.read, "csv": delimited.read}
_NESTED_MAILS = 10


def read_file(data: bytes, name: str, settings: IngestSettings) -> Reading:
    """Raises a 413, 415 or 422 that names the file, the cause and the cure."""
    try:
        content = _content(data, name, settings=settings)
        reading = content if isinstance(content, Reading) else lay_out(content)
        _check_length(len(reading.text))
        if not reading.text.strip():
            raise UnreadableError("It holds no text. If it holds scans, save it as a PDF.", code="empty_file")
    except DossierError as error:
        raise type(error)(f"{name!r} was not read. {error.detail}", code=error.code) from error
    return reading


def _content(data: bytes, name: str, *, settings: IngestSettings, depth: int = 0) -> Content | Reading:
    try:
        kind = identify(data, name, settings)
        read_attachment = partial(_attachment, settings=settings, depth=depth + 1)
        if kind == "pdf":
            content = with_unknown_symbols_reported(pdf.read(data, settings, read_attachment))
        elif kind == "image":
            content = image.read(data, settings)
        elif kind in _OFFICE:
            content = with_unknown_symbols_reported(_OFFICE[kind](data, settings))
        elif kind in ("eml", "msg"):
            content = mail.read(outlook.as_mail(data) if kind == "msg" else data, settings, read_attachment)
        elif kind == "zip":
            files = members(BytesIO(data), settings.max_unpacked_mb)
            content = mail.sections(((file.path, file.read) for file in files), read_attachment)
        else:
            text, encoding = decode(data, settings.legacy_encodings)
            guessed = guessed_encoding(text, encoding)
            if kind == "text":
                _check_length(len(text))
                reading = read_text(without_page_numbers(text))
                return replace(reading, warnings=(*guessed, *reading.warnings))
            content = _MARKUP[kind](text, settings)
            content = replace(content, warnings=[*guessed, *content.warnings])
    except (DossierError, MemoryError):
        raise
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableError(f"Line {line} is not valid {error.encoding}. Save the file as UTF-8.") from error
    except Exception as error:
        if isinstance(error, etree.XMLSyntaxError) and error.code == etree.ErrorTypes.ERR_NO_MEMORY:
            raise MemoryError from error
        # Parsers raise whatever a damaged file leads them to, and their messages may quote it.
        raise UnreadableError(
            f"It is damaged or cut off ({type(error).__name__}). Save it again from the program that made it."
        ) from error
    check_cells(sum(len(row) for block in content.blocks if isinstance(block, Grid) for row in block.rows), settings)
    _check_length(sum(len(block.text) for block in content.blocks if isinstance(block, Paragraph)))
    return content


def _attachment(data: bytes, name: str, *, settings: IngestSettings, depth: int) -> Content:
    if depth > _NESTED_MAILS:
        raise UnreadableError(f"It lies within more than {_NESTED_MAILS} messages. Send it by itself.")
    content = _content(data, name, settings=settings, depth=depth)
    if isinstance(content, Reading):
        return Content([Paragraph(content.text, verbatim=True)], warnings=content.warnings)
    return content


def _check_length(characters: int) -> None:
    if characters > DOCUMENT_CHARACTERS:
        raise TooLargeError(
            f"Its text has {characters:,} characters; the limit is {DOCUMENT_CHARACTERS:,}. Split it.",
            code="text_too_long",
        )
