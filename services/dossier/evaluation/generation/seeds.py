"""The passages that questions start from."""

import hashlib
from collections.abc import AsyncIterator, Container
from dataclasses import dataclass

from dossier.api.documents import DocumentSummary
from dossier.api.retrieve import Result
from dossier.client import AsyncClient
from dossier.evaluation.collection import list_documents

# Less is a heading or a signature block.
_SHORTEST_PASSAGE = 80


@dataclass(frozen=True)
class Seed:
    id: str
    passage: Result


async def seeds(client: AsyncClient, collection: str, tried: Container[str], shuffle: int) -> AsyncIterator[Seed]:
    """Every chunk not yet tried, in a fixed random order in which each document has a turn before any has a second."""
    order: list[tuple[int, str, DocumentSummary, int]] = []
    for summary in (await list_documents(client, collection)).values():
        named = sorted((_digest(shuffle, summary.id, summary.version, index), index) for index in range(summary.chunks))
        order += [(turn, name, summary, index) for turn, (name, index) in enumerate(named) if name not in tried]
    for _, name, summary, index in sorted(order, key=lambda entry: entry[:2]):
        document = await client.get_document(collection, summary.id, version=summary.version)
        chunk = document.chunks[index]
        if len(chunk.text) >= _SHORTEST_PASSAGE:
            where = document.model_dump(include={"collection", "version", "title", "metadata"})
            yield Seed(name, Result(**chunk.model_dump(), **where, document_id=document.id))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
