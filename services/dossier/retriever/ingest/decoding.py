"""Bytes to text."""

from charset_normalizer import from_bytes

from dossier.api.errors import InvalidError


def decode(data: bytes) -> str:
    """The text, with Unix line ends."""
    match = from_bytes(data).best()
    if match is None:
        raise InvalidError("is not text in any known encoding. Save it as UTF-8.", code="unreadable_file")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")
