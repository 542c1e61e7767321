"""From the JSON that the model sent a tool to the calls that the loop runs."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import json_repair

from dossier.retriever.agent.actions import Call, Grep, Mistake, Prune, Read, Search
from dossier.retriever.policies.context1.aliases import Shown
from dossier.retriever.policies.context1.prompt import BATCH, PARAMETERS

MAX_CALLS = 16
"""Calls run in one turn. The trained model averages under three, so more than this is a runaway."""

_DEPTH = 6
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_STRING_OR_BARE_ID = re.compile(r"""  "(?:\\.|[^"\\])*+"?  |  (?<!['\w])(\d+_\d+)  """, re.VERBOSE)


@dataclass(frozen=True)
class Invocation:
    """A call in the model's own terms, as its history will show it."""

    tool: str
    arguments: dict[str, Any]


def invocations(sent: Iterable[tuple[str, str]]) -> list[Invocation]:
    found: list[Invocation] = []
    for recipient, text in sent:
        tool, value = _tool_name(recipient), _load(text)
        found += _unpack(value) if tool == BATCH else [_invocation(tool, value)]
    return found


def to_calls(sent: Iterable[Invocation], shown: Shown) -> tuple[Call, ...]:
    too_many = f"Only the first {MAX_CALLS} calls of a turn are run."
    return tuple(
        _to_call(each, shown) if position < MAX_CALLS else Mistake(each.tool, each.arguments, too_many)
        for position, each in enumerate(sent)
    )


def _to_call(sent: Invocation, shown: Shown) -> Call:
    tool, arguments = sent.tool, sent.arguments
    if tool not in PARAMETERS:
        return Mistake(tool, arguments, f"There is no tool {tool}. The tools are {', '.join(PARAMETERS)}.")
    if tool == BATCH:
        return Mistake(tool, arguments, f'{BATCH} needs tool_calls: a list of {{"tool_name", "parameters"}}.')

    value = arguments.get(PARAMETERS[tool], arguments.get("id") if tool == Read.tool else None)
    match tool, value:
        case Search.tool, str() if value.strip():
            return Search(value)
        case Grep.tool, str() if value:
            return Grep(value)
        case Read.tool, str() | int():
            # Any chunk's id names its document, even that of a chunk which was never shown.
            if chunks := shown.get(str(value).strip().partition("_")[0]):
                return Read(*chunks[0].document)
            return Mistake(tool, arguments, "No result has shown a document with that id.", malformed=False)
        case Prune.tool, list() | str() | int():
            return Prune(tuple(chunk.id for alias in re.findall(r"\w+", str(value)) for chunk in shown.get(alias, [])))
    kind = "a list of ids" if tool == Prune.tool else "a string that is not empty"
    return Mistake(tool, arguments, f"{tool} needs the parameter {PARAMETERS[tool]}: {kind}.")


def _unpack(value: Any) -> list[Invocation]:
    """The calls in a batch, sent as a bare list or under `tool_calls`."""
    batch = value
    if isinstance(value, dict):
        batch = [value] if "tool_name" in value else value.get("tool_calls")
    if isinstance(batch, str):
        batch = _load(batch)
    if not isinstance(batch, list) or not batch:
        return [_invocation(BATCH, value)]
    items = [item if isinstance(item, dict) else {} for item in batch]
    return [
        _invocation(_tool_name(item.get("tool_name", item.get("name"))), item.get("parameters", item.get("arguments")))
        for item in items
    ]


def _invocation(tool: str, value: Any) -> Invocation:
    arguments = _load(value) if isinstance(value, str) else value
    if not isinstance(arguments, dict):
        return Invocation(tool, {})
    if isinstance(pattern := arguments.get("pattern"), str):
        # In JSON `\b` is a backspace, and the model meant a word boundary.
        arguments = arguments | {"pattern": pattern.replace("\b", r"\b")}
    return Invocation(tool, arguments)


def _tool_name(recipient: object) -> str:
    """A known tool anywhere in `recipient`, or else its last word, made safe to stand in a header."""
    words = re.findall(r"\w+", recipient, re.ASCII) if isinstance(recipient, str) else []
    names = [re.sub(r"(commentary|analysis|json)+$", "", word) or word for word in words]
    return next((name for name in names if name in PARAMETERS), words[-1][:64] if words else "unnamed")


def _load(text: str) -> Any:
    """The first JSON value in `text`, mended if need be, or None."""
    with suppress(ValueError, RecursionError):
        return _storable(json.JSONDecoder().raw_decode(text.lstrip())[0], _DEPTH)
    with suppress(ValueError, RecursionError):
        # The library would read an unquoted 1_0 as the number 10, which is another document's id.
        value = json_repair.loads(_STRING_OR_BARE_ID.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text))
        # Where more JSON trails an object, the library returns a list of all that it found.
        if isinstance(value, list) and value and text.lstrip().startswith("{"):
            return _storable(value[0], _DEPTH)
        return _storable(value, _DEPTH)
    return None


def _storable(value: Any, depth: int) -> Any:
    """JSON can spell what neither the tokeniser nor a trace can hold: NUL, lone surrogates, NaN, endless nesting."""
    match value:
        case str():
            return _UNSTORABLE.sub("", value)
        case list() if depth:
            return [_storable(item, depth - 1) for item in value]
        case dict() if depth:
            return {_storable(str(key), 0): _storable(item, depth - 1) for key, item in value.items()}
        case int() if abs(value) < 2**53:
            return value
        case int() | float():
            return str(value)
    return None
