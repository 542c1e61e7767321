"""Reads a model's reply: what it thought, what it called, and what has to be sent back with the next turn."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dossier.llm.prompt import Block
from dossier.llm.reply import Completion
from dossier.retriever.agent.actions import Call, Grep, Mistake, Search
from dossier.retriever.policies.aliases import Entry, Shown
from dossier.retriever.policies.calls import UNKNOWN_DOCUMENT, Invocation, load_json, to_call
from dossier.retriever.policies.messages.prompt import CONCLUDE, PROMPT

THINKING = ("thinking", "redacted_thinking")


@dataclass(frozen=True)
class Said:
    blocks: list[Block]
    """As the provider takes them back: thinking whole, no empty text, and every call with an id and an object."""
    invocations: list[Invocation]
    reasoning: str | None
    cut_off: bool


def read_reply(completion: Completion, used_ids: set[str]) -> Said:
    """`used_ids` gains the ids of the calls. Of a reply that was cut off, the block that it was writing is dropped."""
    cut_off = completion.stop_reason in (None, "max_tokens", "model_context_window_exceeded")
    blocks: list[Block] = []
    invocations: list[Invocation] = []
    for block in completion.blocks[:-1] if cut_off else completion.blocks:
        if block.get("type") == "tool_use":
            invocations.append(sent := _invocation(block))
            call_id = _call_id(block.get("id"), used_ids)
            blocks.append({"type": "tool_use", "id": call_id, "name": sent.tool, "input": sent.arguments})
        elif block.get("type") in THINKING:
            blocks.append(block)
        elif block.get("text", "").strip():
            blocks.append({"type": "text", "text": block["text"]})
    words = (block.get("thinking") or block.get("text") or "" for block in completion.blocks)
    return Said(blocks, invocations, "\n\n".join(filter(None, words)).replace("\x00", "").strip() or None, cut_off)


def read_call(sent: Invocation, shown: Shown) -> Call:
    """A `conclude` that comes here could not end the episode, and its result says why."""
    if sent.tool == CONCLUDE:
        return _refused_conclusion(sent, shown)
    call = to_call(sent, shown, PROMPT.tool_names)
    if not isinstance(call, Search | Grep) or not (within := str(sent.arguments.get("doc_id") or "").strip()):
        return call
    if not (chunks := shown.get(within.partition("_")[0])):
        return Mistake(sent.tool, sent.arguments, UNKNOWN_DOCUMENT, malformed=False)
    if isinstance(call, Grep):
        return replace(call, document=chunks[0].document)
    return replace(call, options=replace(call.options, document=chunks[0].document))


def read_conclusion(sent: Invocation) -> list[Entry] | None:
    """The entries of a `conclude`, or None where it is no list of ids."""
    listed = sent.arguments.get("chunks", sent.arguments.get("chunk_ids"))
    listed = load_json(listed) if isinstance(listed, str) else listed
    if sent.tool != CONCLUDE or not isinstance(listed, list):
        return None
    entries = list(_entries(listed))
    return entries if entries or not listed else None


def _entries(listed: list[Any]) -> Iterator[Entry]:
    for item in listed:
        fields = item if isinstance(item, dict) else {"id": item}
        alias, reason = fields.get("id", fields.get("chunk_id")), fields.get("justification")
        if isinstance(alias, str | int):
            yield Entry(str(alias).strip(), reason.strip() or None if isinstance(reason, str) else None)


def _refused_conclusion(sent: Invocation, shown: Shown) -> Mistake:
    entries = read_conclusion(sent)
    if entries is None:
        return Mistake(CONCLUDE, sent.arguments, f'{CONCLUDE} needs chunks: a list of {{"id", "justification"}}.')
    if unknown := [entry.alias[:20] for entry in entries if entry.alias not in shown]:
        error = f"No result has shown {', '.join(unknown[:10])}. List only ids that you have seen."
        return Mistake(CONCLUDE, sent.arguments, error)
    if not entries:
        return Mistake(CONCLUDE, sent.arguments, "Search first, and read the results before you conclude.")
    return Mistake(CONCLUDE, sent.arguments, "Read the results of your other calls, then conclude.", malformed=False)


def _invocation(block: Block) -> Invocation:
    name = re.sub(r"[^\w-]", "", str(block.get("name") or "").rpartition(".")[2], flags=re.ASCII)[:64]
    arguments = block.get("partial_json") or block.get("input")
    return Invocation.of(name or "unnamed", arguments if isinstance(arguments, str) else json.dumps(arguments))


def _call_id(given: object, used: set[str]) -> str:
    """The model's own, unless it is missing or taken: a result is matched to its call by nothing else."""
    call_id = given if isinstance(given, str) and given else "call"
    while call_id in used:
        call_id = f"{call_id}_{len(used)}"
    used.add(call_id)
    return call_id
