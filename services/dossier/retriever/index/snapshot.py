"""The indexes at one moment. Nothing in a snapshot changes, which is what makes a replacement atomic."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from tantivy import Searcher

from dossier.retriever.amendments.linker import Graph
from dossier.retriever.catalog.catalog import no_collection
from dossier.retriever.catalog.records import Integers, Vectors, chunk_id
from dossier.retriever.index.chunk import Chunk
from dossier.retriever.index.lexical import LexicalView
from dossier.retriever.index.metadata import MetadataTable
from dossier.retriever.index.selection import Criteria, Entry, Selection, locate

REMEMBERED_SELECTIONS = 64
REMEMBERED_IDS = 100
"""A longer list is as quick to look up again as to compare, and would keep megabytes."""


@dataclass(frozen=True)
class CollectionIndex:
    """The documents of one collection by id, the write at which they last changed, their words and their links."""

    sequence: int
    entries: Mapping[str, Entry]
    searcher: Searcher | None = None
    graph: Graph = field(default_factory=Graph)

    @cached_property
    def metadata(self) -> MetadataTable:
        """In the order of `entries`."""
        return _table(self.entries.values())


def _table(entries: Iterable[Entry]) -> MetadataTable:
    return MetadataTable([entry.label.metadata for entry in entries])


_NO_COLLECTION = CollectionIndex(-1, {})


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The arrays have a row for each chunk, in key order. Rows of removed chunks stay, and are not `alive`.

    A row means the same in all snapshots of one `lineage`. Its text is the UTF-8 in `text` from `offsets[row]`, up
    to the newline before `offsets[row + 1]`.
    """

    lineage: str
    sequence: int
    next_key: int
    collections: Mapping[str | None, CollectionIndex]
    keys: Integers
    alive: NDArray[np.bool_]
    vectors: Vectors
    text: memoryview
    offsets: Integers
    _selections: dict[Criteria, Selection] = field(default_factory=dict)

    def version(self, criteria: Criteria) -> Hashable:
        return self.lineage, *(self.collections.get(name, _NO_COLLECTION).sequence for name in criteria.collections)

    def select(self, criteria: Criteria) -> Selection:
        if len(criteria.ids or ()) > REMEMBERED_IDS:
            return Selection(self._matching(criteria))
        if (selection := self._selections.get(criteria)) is None:
            if len(self._selections) >= REMEMBERED_SELECTIONS:
                self._selections.clear()
            selection = self._selections[criteria] = Selection(self._matching(criteria))
        return selection

    def lexical_view(self, criteria: Criteria) -> LexicalView:
        searchers = {name: self.collections.get(name, _NO_COLLECTION).searcher for name in criteria.collections}
        return LexicalView({name: searcher for name, searcher in searchers.items() if searcher})

    def require(self, collections: Iterable[str]) -> None:
        for name in collections:
            if name not in self.collections:
                raise no_collection(name)

    def entry(self, collection: str | None, document_id: str) -> Entry | None:
        return self.collections.get(collection, _NO_COLLECTION).entries.get(document_id)

    def rows_of(self, keys: Iterable[int]) -> Integers:
        """The rows of those of `keys` that have one."""
        rows, found = locate(self.keys, np.fromiter(keys, np.int64))
        return rows[found]

    def utf8(self, row: int) -> memoryview:
        return self.text[self.offsets[row] : self.offsets[row + 1] - 1]

    def chunk(self, entry: Entry, index: int) -> Chunk:
        label, span = entry.label, entry.spans[index]
        return Chunk(
            id=chunk_id(label.version, entry.key + index),
            collection=label.collection,
            document_id=label.id,
            version=label.version,
            index=index,
            text=str(self.utf8(entry.row + index), "utf-8"),
            start=span.start,
            end=span.end,
            tokens=span.tokens,
            title=label.title,
            indexed_title=label.indexed_title,
            metadata=label.metadata,
            section=span.section,
            page=span.page,
            context=span.context,
            outline=entry.outlines[index],
            parties=entry.facts.parties,
            effective_date=entry.facts.effective_date,
            **span.recognition(),
        )

    def _matching(self, criteria: Criteria) -> Iterable[Entry]:
        for name in criteria.collections:
            index = self.collections.get(name, _NO_COLLECTION)
            held, ids = index.entries, criteria.ids
            named: Iterable[Entry] = held.values() if ids is None else [held[i] for i in ids if i in held]
            if criteria.predicate is not None:
                matches = criteria.predicate.select(index.metadata if ids is None else _table(named))
                named = compress(named, matches.tolist())
            if criteria.documents is not None:
                named = [entry for entry in named if (name, entry.id) in criteria.documents]
            if day := criteria.as_of:
                named = (entry for entry in named if not entry.is_later_change(day))
            yield from named
