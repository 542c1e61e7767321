"""The model's final list: `<Document id=ID><Justification>...</Justification></Document>`, best first."""

import re
from collections.abc import Sequence

from dossier.retriever.policies.aliases import Entry, Shown

# Possessive, or a model that runs away into dots after an opening would hold the event loop for minutes.
_OPENING = re.compile(r"<\s*document[\s_]+id\s*[=:][^\w<>]*+([\w.-]++)[^<>]*+>", re.IGNORECASE)
CLOSING_TAG = re.compile(r"<\s*/\s*document\s*>", re.IGNORECASE)
_REASON_OPENS = re.compile(r"<\s*justification\s*>", re.IGNORECASE)
_REASON_ENDS = re.compile(r"<\s*/\s*(?:justification|document)\s*>", re.IGNORECASE)


def read_entries(text: str) -> list[Entry]:
    _, *parts = _OPENING.split(text)
    entries = []
    for alias, body in zip(parts[::2], parts[1::2], strict=True):
        opens = _REASON_OPENS.search(body)
        ends = _REASON_ENDS.search(body, opens.end()) if opens else None
        reason = body[opens.end() : ends.start()].strip() if opens and ends else ""
        entries.append(Entry(alias, reason or None, closed=bool(CLOSING_TAG.search(body))))
    return entries


def write_entries(entries: Sequence[Entry]) -> str:
    """As the task asks for them."""
    return "\n".join(
        f"<Document id={entry.alias}>\n<Justification>\n{entry.justification or ''}\n</Justification>\n</Document>"
        for entry in entries
    )


def count_complete(entries: Sequence[Entry], shown: Shown) -> int:
    """Places in the results that no later entry could change."""
    return len({shown[entry.alias][0] for entry in entries if entry.closed and entry.alias in shown})
