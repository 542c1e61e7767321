"""Bytes to text."""

import chardet

from dossier.retriever.ingest.faults import UnreadableError
from dossier.retriever.ingest.settings import IngestSettings

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def decode(data: bytes, settings: IngestSettings) -> str:
    """The text, with Unix line ends."""
    encodings = [*_UNICODE, *settings.legacy_encodings]
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=encodings)["encoding"]
    if encoding is None:
        raise UnreadableError("It holds binary data, not text. Save it as UTF-8, or give it its real suffix.")
    return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n").replace("\x00", "")
