"""What a search model is told beside a chunk whose words may no longer hold."""

from collections.abc import Iterator

from dossier.retriever.index.chunk import Chunk
from dossier.retriever.policies.aliases import Aliases

MOST_CHANGES = 4
"""The latest. All of them come with the results, whichever the model lists."""
_CHARACTERS = 240


def notes(chunk: Chunk, aliases: Aliases) -> Iterator[str]:
    """Each is one line, and quotes a document, so it needs the same escaping as the chunk's text."""
    aliases.document(chunk)  # It is numbered before those that it names.
    if successor := chunk.superseded_by:
        name = _brief(successor.title or successor.document_id)
        yield f"Superseded{f' on {successor.effective_date}' if successor.effective_date else ''} by: {name}"
    for change, passage in list(zip(chunk.changed_by, chunk.changing, strict=True))[-MOST_CHANGES:]:
        start = f" from {change.effective_date}" if change.effective_date else ""
        end = f" until {change.until}" if change.until else ""
        yield f"Changed{start}{end} by {aliases.of(passage)}: {_brief(change.text)}"


def _brief(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _CHARACTERS else f"{line[:_CHARACTERS]}…"
