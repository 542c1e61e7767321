"""Builds snapshots: the catalog's chunks, held where search and grep can reach them quickly."""

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from tantivy import Searcher

from dossier.retriever.amendments.facts import Facts
from dossier.retriever.amendments.linker import Linker
from dossier.retriever.amendments.reading.clauses import clauses_by_span
from dossier.retriever.catalog.changelog import Delta
from dossier.retriever.catalog.records import Indexable, Label
from dossier.retriever.index.columns import FileColumn, MemoryColumn
from dossier.retriever.index.lexical import LexicalIndex
from dossier.retriever.index.selection import Entry
from dossier.retriever.index.snapshot import CollectionIndex, Snapshot
from dossier.retriever.readers.chunker import indexed_text

CHUNKS_PER_INDEXING_THREAD = 25_000
MOST_INDEXING_THREADS = 8


class SnapshotBuilder:
    """For one thread at a time, and not to be used again after a failure. With no `folder` it touches no disk."""

    def __init__(self, dimensions: int, folder: Path | None, expected_chunks: int, lineage: str) -> None:
        self._lineage = lineage
        self._collections: dict[str | None, CollectionIndex] = {}
        self._entries: dict[int, Entry] = {}
        self._alive = bytearray()
        self._keys = MemoryColumn(np.int64)
        self._vectors = FileColumn(folder, np.float32, dimensions) if folder else MemoryColumn(np.float32, dimensions)
        self._text = MemoryColumn(np.uint8)
        self._offsets = MemoryColumn(np.int64)
        self._offsets.append(np.zeros(1))
        threads = min(1 + expected_chunks // CHUNKS_PER_INDEXING_THREAD, os.cpu_count() or 1, MOST_INDEXING_THREADS)
        self._lexical: dict[str | None, LexicalIndex] = defaultdict(lambda: LexicalIndex(threads))
        self._writing: LexicalIndex | None = None
        self._linkers: dict[str | None, Linker] = defaultdict(Linker)

    def apply(self, delta: Delta) -> Snapshot:
        edited: dict[str | None, dict[str, Entry]] = {
            name: {} for name in delta.collections if name not in self._collections
        }

        def entries_of(entry: Entry) -> dict[str, Entry]:
            """A copy, made once, since earlier snapshots share the original."""
            if (name := entry.label.collection) not in edited:
                edited[name] = dict(self._collections[name].entries)
            return edited[name]

        for key in delta.removed:
            entry = self._remove(key)
            del entries_of(entry)[entry.label.id]
        for key in delta.relabelled:  # All of them first, since one may have taken another's id.
            entry = self._entries[key]
            del entries_of(entry)[entry.id]
            self._linkers[entry.label.collection].remove(entry.id)
        for key, label in delta.relabelled.items():
            entry = self._relabel(key, label)
            entries_of(entry)[label.id] = entry
        for document in delta.added:
            entry = self._add(document)
            entries_of(entry)[entry.label.id] = entry

        self._collections = {
            name: CollectionIndex(delta.sequence, edited[name], self._commit(name), self._linkers[name].commit())
            if name in edited
            else self._collections[name]
            for name in delta.collections
        }
        for name in self._lexical.keys() - self._collections.keys():
            del self._lexical[name]
            del self._linkers[name]
        return Snapshot(
            lineage=self._lineage,
            sequence=delta.sequence,
            next_key=delta.next_key,
            collections=self._collections,
            keys=self._keys.view(),
            alive=np.frombuffer(bytes(self._alive), np.bool_),
            vectors=self._vectors.view(),
            text=self._text.view().data,
            offsets=self._offsets.view(),
        )

    def _commit(self, collection: str | None) -> Searcher:
        """Only the collection that was written last keeps its writer, since more is likely to follow there."""
        index = self._lexical[collection]
        if self._writing and self._writing is not index:
            self._writing.rest()
        self._writing = index
        return index.commit()

    def _add(self, document: Indexable) -> Entry:
        spans, row = document.spans, len(self._keys)
        edges = [0, *(edge for span in spans for edge in (span.start, span.end)), len(document.text)]
        gaps = tuple(sys.intern(document.text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True))
        entry = Entry(
            key=document.key,
            **_labelled(document.label, document.facts),
            spans=spans,
            text=partial(_whole_text, self._text, self._offsets, row, gaps),
            row=row,
            tokens=sum(span.tokens for span in spans),
            outlines=tuple(clauses_by_span(document.facts.clauses, ((span.start, span.end) for span in spans))),
            read=document.facts,
        )
        texts = [document.text[span.start : span.end] for span in spans]
        lines = [f"{text}\n".encode() for text in texts]
        self._entries[entry.key] = entry
        self._alive += b"\1" * len(spans)
        self._keys.append(np.arange(entry.key, entry.key + len(spans)))
        self._vectors.append(document.vectors)
        self._offsets.append(len(self._text) + np.cumsum([len(line) for line in lines]))
        self._text.append(np.frombuffer(b"".join(lines), np.uint8))
        self._index_words(entry, document.text)
        self._linkers[entry.label.collection].add(entry)
        return entry

    def _index_words(self, entry: Entry, text: str) -> None:
        """People name a contract by its parties as often as by its title."""
        title = entry.label.indexed_title
        indexed = [indexed_text(title, each.section, each.context, text[each.start : each.end]) for each in entry.spans]
        parties = (name for party in entry.facts.parties for name in (party.name, party.role, *party.aliases))
        names = "\n".join(filter(None, (title, *parties)))
        self._lexical[entry.label.collection].add(entry.row, names, indexed)

    def _relabel(self, key: int, label: Label) -> Entry:
        earlier = self._entries[key]
        entry = self._entries[key] = replace(earlier, **_labelled(label, earlier.read))
        if entry.facts.parties != earlier.facts.parties:
            self._lexical[label.collection].remove(entry.row)
            self._index_words(entry, entry.text())
        self._linkers[label.collection].add(entry)
        return entry

    def _remove(self, key: int) -> Entry:
        entry = self._entries.pop(key)
        self._alive[entry.row : entry.row + len(entry.spans)] = bytes(len(entry.spans))
        self._lexical[entry.label.collection].remove(entry.row)
        self._linkers[entry.label.collection].remove(entry.id)
        return entry


def _labelled(label: Label, read: Facts) -> dict[str, Any]:
    """The fields of an entry that follow its label."""
    facts = label.overrides.over(read, label.id, label.version)
    names = {"id": label.id, "version": label.version, "title": label.title}
    return names | {"label": label, "decisions": label.overrides, "facts": facts}


def _whole_text(text: MemoryColumn, offsets: MemoryColumn, row: int, gaps: Sequence[str]) -> str:
    """A document, from its chunks and the white space around them, so that it is not held twice."""
    utf8, edges = text.view().data, offsets.view()[row : row + len(gaps)].tolist()
    chunks = [str(utf8[start : end - 1], "utf-8") for start, end in pairwise(edges)]
    return "".join(gap + chunk for gap, chunk in zip(gaps, [*chunks, ""], strict=True))
