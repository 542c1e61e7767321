"""One reply of a Messages endpoint, gathered from its events."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from operator import add
from typing import Any

from pydantic import BaseModel

from dossier.api.errors import BadGatewayError
from dossier.llm.endpoint import Role
from dossier.llm.prompt import Block, estimate_tokens

# No tokenizer averages this many, so a reply that passes it comes from a server that ignores `max_tokens`.
_MOST_CHARACTERS_A_TOKEN = 16
_STREAMED_FIELDS = ("text", "thinking", "signature", "partial_json")


@dataclass(frozen=True)
class Tokens:
    input: int = 0
    """Those read from the cache, or written to it, included."""
    output: int = 0
    cache_read: int = 0
    cache_written: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(*map(add, astuple(self), astuple(other)))


@dataclass(frozen=True)
class Completion:
    text: str
    stop_reason: str | None
    input_tokens: int
    output_tokens: int
    blocks: list[Block] = field(default_factory=list)
    """In order, thinking too. A call that was streamed has its arguments in `partial_json`, as the model wrote them."""

    @property
    def finished(self) -> bool:
        """False after `max_tokens`, a refusal, or a stream that ended early and gave no reason."""
        return self.stop_reason == "end_turn"

    @property
    def only_thought(self) -> bool:
        """Whether the model stopped, or ran out of tokens, with nothing but thinking to show."""
        kinds = {block.get("type") for block in self.blocks} - {"text"}
        silent = not self.text.strip() and self.stop_reason in ("end_turn", "max_tokens")
        return silent and bool(kinds) and kinds <= {"thinking", "redacted_thinking"}


class _Usage(BaseModel):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None


class _Piece(BaseModel, extra="allow"):
    """A content block or a delta. Those that hold thinking have no `text`."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Opening(BaseModel):
    usage: _Usage | None = None


class WholeMessage(_Opening):
    content: list[_Piece]
    stop_reason: str | None = None


class StreamEvent(BaseModel):
    index: int = 0
    message: _Opening | None = None
    content_block: _Piece | None = None
    delta: _Piece | None = None
    usage: _Usage | None = None


@dataclass
class _OpenBlock:
    opening: dict[str, Any] = field(default_factory=dict)
    parts: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def closed(self) -> Block:
        return self.opening | {name: "".join(parts) for name, parts in self.parts.items()}


class Reply:
    def __init__(self, estimated_input: int, max_tokens: int, on_text: Callable[[str], None] | None) -> None:
        self.started = False
        self._estimated_input = estimated_input
        self._room = max_tokens * _MOST_CHARACTERS_A_TOKEN
        self._on_text = on_text
        self._text: list[str] = []
        self._blocks: list[_OpenBlock] = []
        self._at_index: dict[int, _OpenBlock] = {}
        self._stop_reason: str | None = None
        self._usage: dict[str, int] = {}

    def add_event(self, event: StreamEvent) -> None:
        self.started |= event.message is not None
        self._add_usage(event.message.usage if event.message else event.usage)
        if event.content_block:
            self._open(event.index, event.content_block)
        elif event.delta:
            self._extend(event.index, event.delta)
            self._stop_reason = event.delta.stop_reason or self._stop_reason

    def add_message(self, message: WholeMessage) -> None:
        self.started = True
        self._add_usage(message.usage)
        for index, block in enumerate(message.content):
            self._open(index, block)
        self._stop_reason = message.stop_reason

    @property
    def has_text(self) -> bool:
        return bool(self._text)

    @property
    def overran(self) -> bool:
        return self._room < 0

    @property
    def tokens(self) -> Tokens:
        """Estimated where the server has not told them."""
        usage = self._usage
        told_input = sum(tokens for name, tokens in usage.items() if name != "output_tokens")
        told_output = usage.get("output_tokens") if self._stop_reason else None
        written = (part for block in self._blocks for parts in block.parts.values() for part in parts)
        return Tokens(
            input=told_input or self._estimated_input,
            output=told_output or estimate_tokens("".join(written)),
            cache_read=usage.get("cache_read_input_tokens", 0),
            cache_written=usage.get("cache_creation_input_tokens", 0),
        )

    def completion(self, role: Role) -> Completion:
        if not self._text and self._stop_reason is None and not self.overran:
            raise BadGatewayError(f"The {role.name}'s reply was empty. Try again.", code=f"{role.code}_failed")
        stop_reason, tokens = self._stop_reason or ("max_tokens" if self.overran else None), self.tokens
        blocks = [block.closed() for block in self._blocks]
        return Completion("".join(self._text), stop_reason, tokens.input, tokens.output, blocks)

    def _add_usage(self, usage: _Usage | None) -> None:
        if usage:
            self._usage |= {name: tokens for name, tokens in usage if tokens and tokens > 0}

    def _open(self, index: int, piece: _Piece) -> None:
        self._at_index[index] = _OpenBlock(piece.model_dump(exclude_none=True))
        self._blocks.append(self._at_index[index])
        self._extend(index, piece)

    def _extend(self, index: int, piece: _Piece) -> None:
        for name in _STREAMED_FIELDS:
            if not (part := getattr(piece, name)):
                continue
            if index not in self._at_index:
                self._open(index, _Piece(type=name))
            self._at_index[index].parts[name].append(part)
            # A signature is none of the model's tokens, and may be longer than all of them.
            self._room -= 0 if name == "signature" else len(part)
        # A NUL could not be stored with the trace.
        if text := (piece.text or "").replace("\x00", ""):
            self.started = True
            self._text.append(text)
            if self._on_text:
                self._on_text(text)
