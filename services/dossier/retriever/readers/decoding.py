"""Bytes to text."""

import re

import chardet

from dossier.api.base import Notice
from dossier.retriever.readers.faults import UnreadableError
from dossier.retriever.readers.settings import IngestSettings

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_TYPED_CONTROLS = bytes.maketrans(b"\a\b\v\f\x1a\x1b", b" " * 6)
"""Terminals, printers and DOS put these in text, and chardet would take them for binary data."""
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[()][0-B])|[\x00\a\x1a]")


def decode(data: bytes, settings: IngestSettings) -> tuple[str, list[Notice]]:
    """The text with Unix line ends, and a warning where its letters depend on a guess."""
    encodings = [*_UNICODE, *settings.legacy_encodings]
    plain = data.translate(_TYPED_CONTROLS)
    encoding = chardet.detect(plain, max_bytes=len(data) + 1, include_encodings=encodings)["encoding"]
    if encoding is None:
        raise UnreadableError("It holds binary data, not text. Save it as UTF-8, or give it its real suffix.")
    text = _TERMINAL_CODE.sub("", data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n"))
    return text, [] if text.isascii() or encoding.lower() in _UNICODE else [_guessed(encoding)]


def _guessed(encoding: str) -> Notice:
    return Notice(
        code="guessed_encoding",
        message=f"The text is not Unicode, and was read as {encoding}. If its letters or currency signs look wrong, "
        "save it as UTF-8, or add its encoding to DOSSIER_LEGACY_ENCODINGS.",
    )
