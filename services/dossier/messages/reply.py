"""One reply of a Messages endpoint, gathered from its events."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel

from dossier.api.errors import BadGatewayError
from dossier.messages.endpoint import Role

# No tokenizer averages this many, so a reply that passes it comes from a server that ignores `max_tokens`.
_MOST_CHARACTERS_A_TOKEN = 16


def estimate_tokens(text: str) -> int:
    """On the high side, since each model has a tokenizer of its own: English takes four bytes a token or more."""
    return (len(text.encode()) + 2) // 3


@dataclass(frozen=True)
class Completion:
    text: str
    stop_reason: str | None
    input_tokens: int
    output_tokens: int

    @property
    def finished(self) -> bool:
        """False after `max_tokens`, a refusal, or a stream that ended early and gave no reason."""
        return self.stop_reason == "end_turn"


class _Usage(BaseModel):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None


class _Piece(BaseModel):
    """A content block or a delta. Those that hold thinking have no `text`."""

    text: str | None = None
    stop_reason: str | None = None


class _Opening(BaseModel):
    usage: _Usage | None = None


class WholeMessage(_Opening):
    content: list[_Piece]
    stop_reason: str | None = None


class StreamEvent(BaseModel):
    message: _Opening | None = None
    content_block: _Piece | None = None
    delta: _Piece | None = None
    usage: _Usage | None = None


class Reply:
    def __init__(self, estimated_input: int, max_tokens: int, on_text: Callable[[str], None] | None) -> None:
        self.started = False
        self._estimated_input = estimated_input
        self._room = max_tokens * _MOST_CHARACTERS_A_TOKEN
        self._on_text = on_text
        self._parts: list[str] = []
        self._stop_reason: str | None = None
        self._usage: dict[str, int] = {}

    def add_event(self, event: StreamEvent) -> None:
        self.started |= event.message is not None
        self._add_usage(event.message.usage if event.message else event.usage)
        if piece := event.content_block or event.delta:
            self._add_text(piece.text)
            self._stop_reason = piece.stop_reason or self._stop_reason

    def add_message(self, message: WholeMessage) -> None:
        self.started = True
        self._add_usage(message.usage)
        for block in message.content:
            self._add_text(block.text)
        self._stop_reason = message.stop_reason

    @property
    def has_text(self) -> bool:
        return bool(self._parts)

    @property
    def overran(self) -> bool:
        return self._room < 0

    @property
    def tokens(self) -> tuple[int, int]:
        """Input, cached or not, and output. Estimated where the server has not told them."""
        told_input = sum(tokens for name, tokens in self._usage.items() if name != "output_tokens")
        told_output = self._usage.get("output_tokens") if self._stop_reason else None
        return told_input or self._estimated_input, told_output or estimate_tokens("".join(self._parts))

    def completion(self, role: Role) -> Completion:
        if not self._parts and self._stop_reason is None:
            raise BadGatewayError(f"The {role.name}'s reply was empty. Try again.", code=f"{role.code}_failed")
        stop_reason = self._stop_reason or ("max_tokens" if self.overran else None)
        return Completion("".join(self._parts), stop_reason, *self.tokens)

    def _add_usage(self, usage: _Usage | None) -> None:
        if usage:
            self._usage |= {name: tokens for name, tokens in usage if tokens and tokens > 0}

    def _add_text(self, text: str | None) -> None:
        # A NUL could not be stored with the trace.
        if text := (text or "").replace("\x00", ""):
            self.started = True
            self._parts.append(text)
            self._room -= len(text)
            if self._on_text:
                self._on_text(text)
