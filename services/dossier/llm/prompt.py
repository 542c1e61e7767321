"""What is sent to a Messages endpoint."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Block = dict[str, Any]
"""A content block or a tool's definition, as the wire has it."""
CACHED: Block = {"cache_control": {"type": "ephemeral"}}
"""Added to a block, it asks the provider to cache the prompt up to there."""


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    content: str | list[Block]


def estimate_tokens(text: str) -> int:
    """On the high side, since each model has a tokenizer of its own: English takes four bytes a token or more."""
    return (len(text.encode()) + 2) // 3


def prompt_tokens(system: str | list[Block], messages: Sequence[Message], tools: Sequence[Block] = ()) -> int:
    parts = [system, *(message.content for message in messages), *tools]
    return sum(
        estimate_tokens(part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)) for part in parts
    )
