"""Tells which reader a file needs. Its first bytes count for more than its name."""

import zipfile
from io import BytesIO
from pathlib import PurePosixPath

from dossier.api.errors import TooLargeError, UnsupportedError
from dossier.api.formats import FORMATS
from dossier.retriever.readers.faults import UnreadableError, password_needed
from dossier.retriever.readers.settings import MEGABYTE, IngestSettings

_PACKAGE_FOLDERS = {"word/": "docx", "xl/": "xlsx", "ppt/": "pptx"}
_BINARY = {"pdf", *_PACKAGE_FOLDERS.values()}
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_IMAGES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\x00", b"MM\x00*")
_OCR = "Run OCR on it, and send the resulting PDF."
_CURES = {
    **dict.fromkeys((".doc", ".rtf", ".odt", ".pages"), "Save it as .docx."),
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Save it as .xlsx."),
    **dict.fromkeys((".ppt", ".odp"), "Save it as .pptx."),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff"), _OCR),
    ".msg": "Save it as .eml.",
    ".zip": "Unpack it, and send the files.",
    ".jsonl": "Send JSON Lines of documents with `dossier ingest`.",
}


def identify(data: bytes, name: str, settings: IngestSettings) -> str:
    """One of the values of `FORMATS`."""
    suffix = PurePosixPath(name.strip()).suffix.lower()
    named = FORMATS.get(suffix or ".txt")
    if data.startswith(b"%PDF-") or (named == "pdf" and b"%PDF-" in data[:1024]):
        return "pdf"
    if data.startswith(b"PK\x03\x04") and (packaged := _package_format(data, settings)):
        return packaged
    if data.startswith(_COMPOUND_FILE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise password_needed()
    if named is None:
        cure = _CURES.get(suffix, f"The formats are {', '.join(FORMATS)}.")
        raise UnsupportedError(f"The format {suffix} is not supported. {cure}")
    _refuse_renamed(data)
    if not data:
        raise UnreadableError("It is empty.", code="empty_file")
    if named in _BINARY:
        raise UnreadableError(
            f"It is named {suffix}, but is no {named.upper()} file. Export it again, or give it its real suffix."
        )
    return named


def _refuse_renamed(data: bytes) -> None:
    if data.startswith(_COMPOUND_FILE):
        raise UnsupportedError(
            "It is in an old Office format (.doc, .xls, .ppt or .msg). Save it as .docx, .xlsx, .pptx or .eml."
        )
    if data.startswith(rb"{\rtf"):
        raise UnsupportedError("It is in Rich Text Format. Save it as .docx.")
    if data.startswith(_IMAGES):
        raise UnsupportedError(f"It is an image. {_OCR}")
    if data.startswith(b"PK\x03\x04"):
        raise UnsupportedError("It is a zip archive or an OpenDocument file. Unpack it, or save it in Office's format.")


def _package_format(data: bytes, settings: IngestSettings) -> str | None:
    with zipfile.ZipFile(BytesIO(data)) as package:
        members = package.infolist()
    # zipfile never reads past a member's stated size, so the sum can be trusted.
    if (size := sum(member.file_size for member in members)) > settings.max_unpacked_mb * MEGABYTE:
        raise TooLargeError(
            f"It unpacks to {size / MEGABYTE:,.0f} MB; the limit is {settings.max_unpacked_mb:,} MB. "
            "Split it, or raise DOSSIER_MAX_UNPACKED_MB.",
            code="unpacked_too_large",
        )
    for folder, kind in _PACKAGE_FOLDERS.items():
        if any(member.filename.startswith(folder) for member in members):
            return kind
    return None
