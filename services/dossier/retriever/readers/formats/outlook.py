"""MSG. It is written out as the mail that it stands for, which is then read like any other."""

from dataclasses import replace
from email.header import Header
from email.message import Message as Part
from email.mime.application import MIMEApplication
from email.mime.image import MIMEImage
from email.mime.message import MIMEMessage
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import format_datetime
from io import BytesIO

import compressed_rtf
from olefile import OleFileIO
from oxmsg import Message
from oxmsg.attachment import Attachment
from oxmsg.domain import constants as ids
from oxmsg.storage import Storage

_EMBEDDED_MESSAGE = 5
_RECIPIENTS = {"To": 1, "Cc": 2}
_PROPERTIES = "__properties_version1.0"


def as_mail(data: bytes) -> bytes:
    with OleFileIO(BytesIO(data)) as file:
        return _mail(Storage.from_ole(file)).as_bytes()


def _mail(storage: Storage) -> Part:
    message, mail = Message(storage), MIMEMultipart()
    headers = {"Subject": message.subject, "From": message.sender}
    for name, kind in _RECIPIENTS.items():
        people = (each for each in message.recipients if each.properties.int_prop_value(ids.PID_RECIPIENT_TYPE) == kind)
        named = ", ".join(f"{each.name} <{each.email_address}>".removesuffix(" <>") for each in people)
        headers[name] = named or message.properties.str_prop_value(getattr(ids, f"PID_DISPLAY_{name.upper()}"))
    headers["Date"] = format_datetime(message.sent_date) if message.sent_date else None
    for name, value in headers.items():
        if text := " ".join((value or "").replace("\x00", "").split()):
            mail[name] = text if text.isascii() else Header(text, "utf-8").encode()
    mail.attach(_body(message))
    for attached in storage.iter_attachment_storages():
        mail.attach(_attachment(attached))
    return mail


def _body(message: Message) -> Part:
    body = MIMEMultipart("alternative")
    plain = (message.body or "").replace("\x00", "")
    body.attach(MIMEText(plain, "plain", "utf-8"))
    if html := message.properties.binary_prop_value(ids.PID_HTML):
        body.attach(part := MIMEApplication(html))
        part.replace_header("Content-Type", "text/html")
        part.set_param("charset", message.properties.body_encoding)
    elif markup := message.html_body:
        body.attach(MIMEText(markup, "html", "utf-8"))
    elif packed := message.properties.binary_prop_value(ids.PID_RTF_COMPRESSED):
        body.attach(part := MIMEApplication(compressed_rtf.decompress(packed)))
        part.replace_header("Content-Type", "text/rtf")
    return body


def _attachment(storage: Storage) -> Part:
    attachment = Attachment(storage)
    text = attachment.properties.str_prop_value
    name = (attachment.file_name or text(ids.PID_ATTACH_FILENAME) or text(ids.PID_DISPLAY_NAME) or "").strip("\x00")
    part: Part
    if attachment.properties.int_prop_value(ids.PID_ATTACH_METHOD) == _EMBEDDED_MESSAGE:
        part = MIMEMessage(_mail(_as_file(storage.storages[0])))
    elif text(ids.PID_ATTACH_CONTENT_ID) and (attachment.mime_type or "").startswith("image/"):
        part = MIMEImage(attachment.file_bytes or b"", "png")
        part["Content-ID"] = "<picture>"
    else:
        part = MIMEApplication(attachment.file_bytes or b"")
    disposition = "inline" if part["Content-ID"] else "attachment"
    part.add_header("Content-Disposition", disposition, filename=("utf-8", "", name or "attachment"))
    return part


def _as_file(embedded: Storage) -> Storage:
    """oxmsg reads only a file's own message, whose properties start 8 bytes later than an embedded one's."""
    streams = (
        replace(stream, bytes_=stream.bytes_[:24] + bytes(8) + stream.bytes_[24:])
        if stream.name == _PROPERTIES
        else stream
        for stream in embedded.streams
    )
    return replace(embedded, streams=tuple(streams))
