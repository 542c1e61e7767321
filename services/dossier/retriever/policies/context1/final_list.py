"""Reads the model's final list: `<Document id=ID><Justification>...</Justification></Document>`, best first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dossier.retriever.agent.actions import Pick
from dossier.retriever.index.chunk import Chunk
from dossier.retriever.policies.context1.aliases import Shown

# Possessive, or a model that runs away into dots after an opening would hold the event loop for minutes.
_OPENING = re.compile(r"<\s*document[\s_]+id\s*[=:][^\w<>]*+([\w.-]++)[^<>]*+>", re.IGNORECASE)
CLOSING_TAG = re.compile(r"<\s*/\s*document\s*>", re.IGNORECASE)
_JUSTIFICATION = re.compile(
    r"<\s*justification\s*>(.*?)<\s*/\s*(?:justification|document)\s*>", re.IGNORECASE | re.DOTALL
)


@dataclass(frozen=True)
class Entry:
    alias: str
    justification: str | None
    closed: bool


def read_entries(text: str) -> list[Entry]:
    _, *parts = _OPENING.split(text)
    entries = []
    for alias, body in zip(parts[::2], parts[1::2], strict=True):
        justification = _JUSTIFICATION.search(body)
        reason = justification[1].strip() if justification else ""
        entries.append(Entry(alias, reason or None, closed=bool(CLOSING_TAG.search(body))))
    return entries


def to_picks(entries: Sequence[Entry], shown: Shown) -> tuple[Pick, ...]:
    """The chunks that the entries name, once each. Ids that were never shown are dropped.

    A whole document takes one place, with the first chunk that was seen of it. Its other chunks follow the list, so
    that one long document can't crowd out the entries after it.
    """
    picks: dict[Chunk, Pick] = {}
    for entry in entries:
        if chunk := next((chunk for chunk in shown.get(entry.alias, []) if chunk not in picks), None):
            picks[chunk] = Pick(chunk, entry.justification)
    for entry in entries:
        for chunk in shown.get(entry.alias, []):
            picks.setdefault(chunk, Pick(chunk, entry.justification))
    return tuple(picks.values())


def count_complete(entries: Sequence[Entry], shown: Shown) -> int:
    """Places in the results that no later entry could change."""
    return len({shown[entry.alias][0] for entry in entries if entry.closed and entry.alias in shown})
