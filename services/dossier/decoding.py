"""Bytes to text, for files that don't say how they are encoded."""

import re
from collections.abc import Sequence

import chardet

from dossier.api.errors import InvalidError

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_TYPED_CONTROLS = bytes.maketrans(b"\a\b\x1a\x1b", b" " * 4)
"""Terminals and DOS put these in text, and chardet would take them for binary data."""
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[()][0-B])|[\x00\a\x1a]")


def decode(data: bytes, legacy_encodings: Sequence[str]) -> tuple[str, str]:
    """The text, with Unix line ends and without a terminal's codes, and the encoding that it was found to have."""
    allowed = [*_UNICODE, *legacy_encodings]
    found = chardet.detect(data.translate(_TYPED_CONTROLS), max_bytes=len(data) + 1, include_encodings=allowed)
    if (encoding := found["encoding"]) is None:
        message = "It holds binary data, not text. Save it as UTF-8, or give it its real suffix."
        raise InvalidError(message, code="unreadable_file")
    return _TERMINAL_CODE.sub("", data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")), encoding
