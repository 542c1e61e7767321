"""Documents sent with a request: indexed like stored ones, in memory, for that request alone."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from cachetools import LRUCache

from dossier.api import limits
from dossier.api.documents import Document, NewDocument
from dossier.api.events import discard
from dossier.api.scope import ScopePage, ScopeRequest, ScopeTotals
from dossier.retriever.catalog.catalog import document_chunks
from dossier.retriever.catalog.changelog import Delta
from dossier.retriever.catalog.paging import fill_page
from dossier.retriever.catalog.records import Draft, Indexable, Submission, Vectors, digest
from dossier.retriever.index.builder import SnapshotBuilder
from dossier.retriever.index.selection import Criteria
from dossier.retriever.index.snapshot import Snapshot
from dossier.retriever.ingestion.preparer import Preparer
from dossier.web.turns import Turns

REMEMBERED_VECTORS = 10_000
KEYS_PER_DOCUMENT = limits.INLINE_CHARACTERS


class InlineDocuments:
    def __init__(self, preparer: Preparer, dimensions: int) -> None:
        self._preparer = preparer
        self._dimensions = dimensions
        # Callers ask several questions of the same documents. Only digests and vectors are kept, never text.
        self._vectors: LRUCache[str, Vectors] = LRUCache(REMEMBERED_VECTORS)
        # Splitting is mostly Python, so more of it at once would be no faster, and would slow every other request.
        self._splitting = Turns(1, spare=2)

    async def split(self, documents: Sequence[NewDocument], criteria: Criteria) -> dict[int, Draft]:
        """The documents that `criteria` admits, by key."""
        async with self._splitting.turn():
            return await asyncio.to_thread(lambda: dict(self._keyed(documents, criteria)))

    async def index(self, drafts: Mapping[int, Draft]) -> Snapshot:
        vectors = await self._preparer.embed(drafts.values(), self._vectors, discard)
        self._vectors.update(vectors)
        return await asyncio.to_thread(self._snapshot, drafts, vectors)

    def _keyed(self, documents: Sequence[NewDocument], criteria: Criteria) -> Iterator[tuple[int, Draft]]:
        for position, document in enumerate(documents):
            if criteria.admits(document.id, document.metadata):
                # Keys go by position, so that a chunk has the same id under any filter.
                yield position * KEYS_PER_DOCUMENT, self._preparer.draft(None, Submission.of_text(document))

    def _snapshot(self, drafts: Mapping[int, Draft], vectors: Mapping[str, Vectors]) -> Snapshot:
        added = [
            Indexable(key, draft.label, draft.reading.text, draft.spans, np.array([vectors[d] for d in draft.digests]))
            for key, draft in drafts.items()
        ]
        lineage = digest([(key, draft.label.id, draft.label.version) for key, draft in drafts.items()])
        return SnapshotBuilder(self._dimensions, None, 0, lineage).apply(Delta(0, 0, [None], added))


def page(drafts: Mapping[int, Draft], request: ScopeRequest) -> ScopePage:
    named = {("", draft.label.id): (key, draft) for key, draft in drafts.items()}
    spans = [span for draft in drafts.values() for span in draft.spans]
    totals = ScopeTotals(documents=len(drafts), chunks=len(spans), tokens=sum(span.tokens for span in spans))
    documents, cursor = fill_page(sorted(named), lambda name: _document(*named[name]), request.cursor, request.limit)
    return ScopePage(documents=documents, totals=totals, next_cursor=cursor)


def _document(key: int, draft: Draft) -> Document:
    label, reading = draft.label, draft.reading
    return Document(
        id=label.id,
        collection=None,
        version=label.version,
        title=label.title,
        metadata=label.metadata,
        text=reading.text,
        tokens=sum(span.tokens for span in draft.spans),
        chunks=document_chunks(key, label.version, reading.text, draft.spans),
        tables=list(reading.tables),
        warnings=list(reading.warnings),
    )
