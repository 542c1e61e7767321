"""EML: the headers, the message, and then each attachment as a section."""

import mimetypes
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from email import message_from_bytes, policy
from email.headerregistry import HeaderRegistry, UnstructuredHeader
from email.message import EmailMessage
from functools import partial
from quopri import decodestring
from typing import cast

import webencodings

from dossier.api.base import Notice
from dossier.api.errors import DossierError
from dossier.decoding import decode
from dossier.retriever.readers.blocks import Block, Content, Paragraph, texts
from dossier.retriever.readers.faults import UnreadableError, guessed_encoding
from dossier.retriever.readers.formats import html, rtf
from dossier.retriever.readers.formats.pictures import may_hold_a_page
from dossier.retriever.readers.settings import IngestSettings

_HEADERS = ("Subject", "From", "To", "Cc", "Date")
_RICHNESS = {"text/plain": 0, "text/rtf": 2, "text/html": 3}
"""Of each kind of body. A file stands above plain text."""
_SIGNATURES = ("application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature")
_DEFAULT_LABELS = ("us-ascii", "utf-8")
"""Mailers put these on any text."""
_STRUCTURED = re.compile(
    rb"<(?:table|ol|del|s|strike|sup)\b|line-through|\\(?:trowd|listtext|strike|super)\b", re.IGNORECASE
)
_ADDRESS = re.compile(rb"(?:https?://|mailto:|cid:)\S+")
_MARKUP = re.compile(rb"<(?:style|script|title)\b[^<]*+|<[^<>]*+>|&#?\w{1,9};|" + _ADDRESS.pattern, re.IGNORECASE)
_WORD = re.compile(rb"[\w\x80-\xff]+")

# Addresses are only shown, and parsing a malformed one raises.
_KINDS = HeaderRegistry()
for _header in ("from", "to", "cc"):
    _KINDS.map_to_type(_header, UnstructuredHeader)  # type: ignore[arg-type]  # The registry adds the base.
_POLICY = policy.default.clone(header_factory=_KINDS)


ReadAttachment = Callable[[bytes, str], Content]


def read(data: bytes, settings: IngestSettings, read_attachment: ReadAttachment) -> Content:
    message = _parse(data)
    if not message.keys():
        raise UnreadableError("It has no mail headers. Save the message as .eml again, or give it its real suffix.")
    blocks: list[Block] = [Paragraph("\n".join(f"{name}: {message[name]}" for name in _HEADERS if message[name]))]
    files: list[tuple[str, Callable[[], bytes]]] = []
    warnings: list[Notice] = []
    for part in _parts(message, settings):
        if _is_body(part):
            body = _body(part, settings)
            blocks += body.blocks
            warnings += body.warnings
        else:
            files.append((_name(part), partial(_payload, part)))
    attached = sections(files, read_attachment)
    return replace(
        attached,
        blocks=[*blocks, *attached.blocks],
        title=str(message["Subject"] or ""),
        warnings=[*warnings, *attached.warnings],
    )


def sections(files: Iterable[tuple[str, Callable[[], bytes]]], read_attachment: ReadAttachment) -> Content:
    """Each file under its name, or a warning in its place. Pages keep the numbers that they have in their file."""
    blocks: list[Block] = []
    warnings = []
    ocr_pages: set[int] = set()
    for name, load in files:
        blocks.append(Paragraph(f"Attachment: {name}", level=2))
        try:
            content = read_attachment(load(), name)
        except DossierError as error:
            warnings.append(Notice(code="unreadable_attachment", message=f"{name!r} was not read. {error.detail}"))
            continue
        blocks += [*map(_demoted, content.blocks), *content.furniture]
        warnings += (Notice(code=notice.code, message=f"{name!r}: {notice.message}") for notice in content.warnings)
        ocr_pages.update(content.ocr_pages)
    return Content(blocks, warnings=warnings, ocr_pages=sorted(ocr_pages))


def _body(part: EmailMessage, settings: IngestSettings) -> Content:
    if part.get_content_subtype() == "rtf":
        return rtf.read(_payload(part), settings)
    text, guessed = _text(part, settings)
    if part.get_content_subtype() == "plain":
        return Content([Paragraph(_unflowed(text, part), verbatim=True)], warnings=guessed)
    page = html.read(text, settings)
    return replace(page, warnings=[*guessed, *page.warnings])


def _parse(data: bytes) -> EmailMessage:
    if b"\x00" not in data[:8]:
        return message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=_POLICY)
    # An editor saved it again as UTF-16, so the labels of its unencoded parts no longer hold.
    message = message_from_bytes(decode(data, ())[0].lstrip().encode(), policy=_POLICY)
    for part in message.walk():
        if part.get_content_maintype() == "text" and part.get("Content-Transfer-Encoding", "8bit").endswith("bit"):
            part.set_param("charset", "utf-8")
    return message


def _unflowed(text: str, part: EmailMessage) -> str:
    """Joins the lines that a mailer wrapped, which end in a space (RFC 3676)."""
    if str(part.get_param("format")).lower() != "flowed":
        return text
    added_space = str(part.get_param("delsp")).lower() == "yes"
    pieces, open_depth = [], None
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        words = line[depth:].removeprefix(" ")
        if depth != open_depth:
            pieces.append(f"\n{'>' * depth}{' ' * bool(depth)}")
        open_depth = depth if words.endswith(" ") and words != "-- " else None
        pieces.append(words[:-1] if added_space and open_depth is not None else words)
    return "".join(pieces)


def _parts(part: EmailMessage, settings: IngestSettings) -> Iterator[EmailMessage]:
    """The bodies and attachments, without logos and signatures."""
    children = cast("list[EmailMessage]", list(part.iter_parts()))
    if part.get_content_type() == "multipart/alternative" and children:
        yield from _chosen([list(_parts(child, settings)) for child in children], settings)
    elif part.get_content_maintype() == "multipart":
        for child in children:
            yield from _parts(child, settings)
    elif part.get_content_type() not in _SIGNATURES:
        in_body = part.get_content_maintype() == "image" and part["Content-ID"] and not part.is_attachment()
        if not in_body or may_hold_a_page(_payload(part)):
            yield part


def _chosen(alternatives: list[list[EmailMessage]], settings: IngestSettings) -> list[EmailMessage]:
    """A mail program shows the formatted one. The plain one is the cleaner, but will do only if it loses nothing.

    Either may be a stub, such as "View this message in a browser".
    """
    bodies = [parts for parts in alternatives if any(_is_file(each) or _has_text(each) for each in parts)]
    bodies.sort(key=lambda parts: max(_RICHNESS.get(each.get_content_type(), 1) for each in parts))
    if len(bodies) < 2:
        return (bodies or alternatives)[-1]
    plain, rich = bodies[0], bodies[-1]
    said, shown = ({word for part in parts for word in _words(part, settings)} for parts in (plain, rich))
    if shown <= said and not any(_STRUCTURED.search(_payload(part)) or _is_file(part) for part in rich):
        return plain
    return [*plain, *rich] if len(said - shown) > len(shown) else rich


def _words(part: EmailMessage, settings: IngestSettings) -> list[bytes]:
    """Only to compare bodies by, so they are not decoded."""
    if _is_body(part) and part.get_content_subtype() == "rtf":
        with suppress(DossierError):
            return _WORD.findall(" ".join(texts(_body(part, settings))).encode())
    source = _payload(part) if _is_body(part) else b""
    return _WORD.findall((_MARKUP if part.get_content_subtype() == "html" else _ADDRESS).sub(b" ", source))


def _is_body(part: EmailMessage) -> bool:
    return part.get_content_type() in _RICHNESS and not (part.get_filename() or part.is_attachment())


def _has_text(part: EmailMessage) -> bool:
    return _is_body(part) and bool(_payload(part).strip())


def _is_file(part: EmailMessage) -> bool:
    return bool(part.get_filename()) or part.get_content_maintype() == "image"


def _payload(part: EmailMessage) -> bytes:
    if part.get_content_maintype() == "message":
        return b"".join(inner.as_bytes() for inner in part.iter_parts()) or part.get_content().as_bytes()
    is_quoted = str(part["Content-Transfer-Encoding"]).lower() == "quoted-printable"
    if is_quoted and part.get_content_maintype() == "text" and (source := str(part.get_payload())).isascii():
        # Gateways pad lines, which hides the = of a soft break from the standard library (RFC 2045, 6.7).
        return decodestring(b"\n".join(map(bytes.rstrip, source.encode().splitlines())))
    return cast("bytes", part.get_payload(decode=True) or b"")


def _text(part: EmailMessage, settings: IngestSettings) -> tuple[str, list[Notice]]:
    # A label means what it does to a browser: Outlook's "gb2312" and "iso-8859-1" stand for larger code pages.
    label = part.get_content_charset("")
    if label in _DEFAULT_LABELS or (encoding := webencodings.lookup(label)) is None:
        text, found = decode(_payload(part), settings.legacy_encodings)
        return text, guessed_encoding(text, found)
    return webencodings.decode(_payload(part), encoding, "strict")[0].replace("\r\n", "\n"), []


def _name(part: EmailMessage) -> str:
    name = part.get_filename() or "attachment"
    suffix = mimetypes.guess_extension(part.get_content_type()) or ""
    forwarded = part.get_content_type() == "message/rfc822" and not name.lower().endswith(".eml")
    return name + suffix if forwarded or "." not in name else name


def _demoted(block: Block) -> Block:
    return replace(block, level=block.level + 2) if isinstance(block, Paragraph) and block.level else block
