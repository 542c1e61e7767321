"""Reads a completion's token ids leniently. The library's parser raises on, or misreads, what models really write."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from dossier.retriever.policies.context1.harmony import (
    CALL,
    CHANNEL,
    END,
    END_OF_TEXT,
    FIRST_CONTROL,
    MESSAGE,
    RETURN,
    START,
    Harmony,
)

_BOUNDARIES = frozenset({START, END, CALL, RETURN, END_OF_TEXT})
_RECIPIENT = re.compile(r"\bto=\s*([\w.-]+)")
_FINAL = re.compile(r"\bfinal\b")
_BARE_HEADER = re.compile(r"\s*+(assistant)?\s*+(to=.*)?", re.DOTALL)
_STRAY_HEADER = re.compile(r"(assistant)?( ?\bto=[\w.-]+ ?)?\Z")
_HEADER_THEN_BODY = re.compile(r"([^{\[<]*)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Reply:
    reasoning: str
    """Everything that is neither a call nor the final message."""
    calls: tuple[tuple[str, str], ...]
    """Each recipient, and the text sent to it."""
    final: str | None


@dataclass
class _Message:
    header: str = ""
    body: str | None = None
    has_channel: bool = False


def parse(harmony: Harmony, tokens: Sequence[int]) -> Reply:
    reasoning: list[str] = []
    calls: list[tuple[str, str]] = []
    finals: list[str] = []
    for header, body in _messages(harmony, tokens):
        recipient = _RECIPIENT.search(header)
        if recipient and recipient[1] == "assistant":
            break  # From here on the model is making up a tool's reply.
        if recipient:
            calls.append((recipient[1], body))
        elif _FINAL.search(header):
            finals.append(body)
        elif body.strip():
            reasoning.append(body)
    return Reply("\n\n".join(reasoning), tuple(calls), "\n".join(finals) if finals else None)


def _messages(harmony: Harmony, tokens: Sequence[int]) -> Iterator[tuple[str, str]]:
    """Each message's header and body. Any boundary ends one, and a channel inside a body starts the next."""
    message = _Message()
    controls = [(place, token) for place, token in enumerate(tokens) if token >= FIRST_CONTROL]
    for (previous, _), (place, token) in pairwise([(-1, START), *controls, (len(tokens), END)]):
        text = harmony.decode(tokens[previous + 1 : place])
        if message.body is None:
            message.header += text + " "
        else:
            message.body += text

        if token in _BOUNDARIES:
            yield from _finished(message)
            message = _Message()
        elif token == CHANNEL and message.body is not None:
            stray = _STRAY_HEADER.search(message.body)
            cut = stray.start() if stray else len(message.body)
            yield message.header, message.body[:cut]
            message = _Message(header=message.body[cut:] + " ", has_channel=True)
        elif token == CHANNEL and not message.has_channel and not _BARE_HEADER.fullmatch(message.header):
            yield "", message.header.rstrip()
            message = _Message(has_channel=True)
        elif token == CHANNEL:
            message.has_channel = True
        elif token == MESSAGE and message.body is None:
            message.body = ""


def _finished(message: _Message) -> Iterator[tuple[str, str]]:
    if message.body is not None:
        yield message.header, message.body
    elif not message.has_channel and not _BARE_HEADER.fullmatch(message.header):
        yield "", message.header.rstrip()
    # A header that was cut off is dropped. One that lacks only `<|message|>` ends where JSON or a tag begins.
    elif (parts := _HEADER_THEN_BODY.fullmatch(message.header)) and parts[2]:
        yield parts[1], parts[2]
