"""Ollama cuts a prompt to its window, and replies as if it had not. Only its count of tokens shows that."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from urllib.parse import urlsplit

from dossier.llm.prompt import Message, Prompt

_PORT = 11_434
_MOST_BYTES_A_TOKEN = 9


def is_ollama(address: str, fingerprint: str | None) -> bool:
    return fingerprint == "fp_ollama" or urlsplit(address).port == _PORT


async def was_cut(prompt: Prompt, counted: int, count: Callable[[Prompt], Awaitable[int]]) -> bool:
    """`counted` is what Ollama told for this prompt, and `count` asks it about another."""
    words = [word for text in prompt.texts() for word in re.findall(r"[^\W_]+", text)]
    if counted < max(len(words), len("".join(words).encode()) // _MOST_BYTES_A_TOKEN):
        return True
    # It cuts to the window, or to a few tokens over half of it. So round a count may also be chance.
    if min(counted % 128, counted % 250) > 3:
        return False
    return await count(replace(prompt, messages=[*prompt.messages, Message("user", "Go on.")])) <= counted
