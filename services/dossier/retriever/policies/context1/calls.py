"""Context-1's calls: its recipients, and the batches that it sends to `multi_tool_use`."""

import re
from collections.abc import Iterable
from typing import Any

from dossier.retriever.agent.actions import Call, Mistake
from dossier.retriever.policies.aliases import Shown
from dossier.retriever.policies.calls import Invocation, load_json, one_turn, to_call
from dossier.retriever.policies.context1.prompt import BATCH, PARAMETERS

_CHANNEL_NAMES = re.compile(r"(commentary|analysis|json)+$")
_LONGEST_NAME = 64


def invocations(sent: Iterable[tuple[str, str]]) -> list[Invocation]:
    found: list[Invocation] = []
    for recipient, text in sent:
        tool, value = _tool_name(recipient), load_json(text)
        found += _unpack(value) if tool == BATCH else [Invocation.of(tool, value)]
    return found


def to_calls(sent: Iterable[Invocation], shown: Shown) -> tuple[Call, ...]:
    def read(each: Invocation) -> Call:
        if each.tool == BATCH:
            return Mistake(BATCH, each.arguments, f'{BATCH} needs tool_calls: a list of {{"tool_name", "parameters"}}.')
        return to_call(each, shown, PARAMETERS)

    return one_turn(sent, read)


def _unpack(value: Any) -> list[Invocation]:
    """The calls in a batch, sent as a bare list or under `tool_calls`."""
    batch = value
    if isinstance(value, dict):
        batch = [value] if "tool_name" in value else value.get("tool_calls")
    if isinstance(batch, str):
        batch = load_json(batch)
    if not isinstance(batch, list) or not batch:
        return [Invocation.of(BATCH, value)]
    items = [item if isinstance(item, dict) else {} for item in batch]
    return [
        Invocation.of(
            _tool_name(item.get("tool_name", item.get("name"))), item.get("parameters", item.get("arguments"))
        )
        for item in items
    ]


def _tool_name(recipient: object) -> str:
    """A known tool anywhere in `recipient`, or else its last word, made safe to stand in a header."""
    words = re.findall(r"\w+", recipient, re.ASCII) if isinstance(recipient, str) else []
    words = [word[:_LONGEST_NAME] for word in words]
    names = [_CHANNEL_NAMES.sub("", word) or word for word in words]
    return next((name for name in names if name in PARAMETERS), words[-1] if words else "unnamed")
