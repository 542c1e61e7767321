"""Which documents a request may see, and the rows that their chunks have in the indexes."""

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from dossier.api.documents import Metadata
from dossier.api.facts import Clause, Excerpt
from dossier.api.scope import ScopeFields
from dossier.retriever.amendments.facts import Facts, NumberedClause
from dossier.retriever.amendments.member import Member
from dossier.retriever.catalog.records import Integers, Label, chunk_id
from dossier.retriever.index.chunk import DocumentKey
from dossier.retriever.index.filters import Filter, compile_filter
from dossier.retriever.readers.chunker import Span


@dataclass(frozen=True)
class Criteria:
    """The Scope fields, checked. The collection None holds a request's inline documents."""

    collections: tuple[str | None, ...]
    ids: frozenset[str] | None
    where: str | None
    as_of: date | None
    predicate: Filter | None = field(compare=False)
    today: date = field(default_factory=date.today, compare=False)
    documents: frozenset[DocumentKey] | None = None
    """Narrows `ids`, which hold in every collection, to these."""

    @classmethod
    def of(cls, fields: ScopeFields) -> Self:
        predicate = compile_filter(fields.where) if fields.where else None
        return cls(
            tuple(sorted(fields.collection_names)) or (None,),
            None if fields.document_ids is None else frozenset(fields.document_ids),
            json.dumps(fields.where, sort_keys=True) if fields.where else None,
            fields.as_of,
            predicate,
        )

    @property
    def day(self) -> date:
        """The one whose terms are in force."""
        return self.as_of or self.today

    def only(self, documents: Iterable[DocumentKey]) -> Self:
        keys = frozenset(documents) if self.documents is None else self.documents.intersection(documents)
        ids = frozenset(name for _, name in keys)
        return replace(self, ids=ids if self.ids is None else ids & self.ids, documents=keys)

    def admits(self, document_id: str, metadata: Metadata) -> bool:
        return (self.ids is None or document_id in self.ids) and (self.predicate is None or self.predicate(metadata))


@dataclass(frozen=True, slots=True, eq=False)
class Entry(Member):
    """A document in the indexes. Its chunks have the keys from `key` up, and the rows from `row` up."""

    key: int
    label: Label
    spans: Sequence[Span]
    row: int
    tokens: int
    outlines: Sequence[Sequence[NumberedClause]]
    """The clauses that each chunk holds or lies in."""
    read: Facts
    """Its `facts` before a person or a model set any."""

    def chunks_over(self, start: int, end: int) -> range:
        first = bisect_right(self.spans, start, key=lambda span: span.end)
        return range(first, bisect_left(self.spans, end, key=lambda span: span.start))

    def place(self, start: int, end: int) -> Excerpt:
        indexes = self.chunks_over(start, end)
        first = min(indexes.start, len(self.spans) - 1)  # White space may lie between chunks, in none of them.
        label, span = self.label, self.spans[first]
        scanned = [self.spans[index].recognition() for index in indexes]
        outline = dict.fromkeys(clause for index in indexes for clause in self.outlines[index])
        return Excerpt(
            outline=[Clause.model_validate(clause) for clause in outline],
            chunk_id=chunk_id(label.version, self.key + first),
            collection=label.collection,
            document_id=label.id,
            version=label.version,
            title=label.title,
            section=span.section,
            page=span.page,
            start=start,
            end=end,
            ocr=any(each["ocr"] for each in scanned),
            unsure=[word for each in scanned for word in each["unsure"] if start < word.end and word.start < end],
            pending=[word for each in scanned for word in each["pending"] if start < word.end and word.start < end],
        )


def entry_of(member: Member) -> Entry:
    """The members of a snapshot's families are its entries."""
    return cast(Entry, member)


class Selection:
    """Documents, and their rows in ascending order."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = sorted(entries, key=lambda entry: entry.row)
        self.tokens = sum(entry.tokens for entry in self.entries)
        self.first_rows: Integers = np.array([entry.row for entry in self.entries], np.int64)
        counts = np.array([len(entry.spans) for entry in self.entries], np.int64)
        skipped = self.first_rows - (np.cumsum(counts) - counts)
        self.rows: Integers = np.arange(counts.sum()) + np.repeat(skipped, counts)

    @cached_property
    def names(self) -> list[tuple[str, str]]:
        """Each document's collection and id, in order."""
        return sorted((entry.label.collection or "", entry.label.id) for entry in self.entries)

    @cached_property
    def by_collection(self) -> dict[str | None, "Selection"]:
        shelved = defaultdict(list)
        for entry in self.entries:
            shelved[entry.label.collection].append(entry)
        return {name: Selection(entries) for name, entries in shelved.items()}

    def owner(self, row: int) -> Entry:
        return self.entries[int(self.first_rows.searchsorted(row, "right")) - 1]

    def holds(self, rows: Integers) -> NDArray[np.bool_]:
        return locate(self.rows, rows)[1]


def locate(ascending: Integers, wanted: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """Where each of `wanted` stands in `ascending`, and whether it is there at all."""
    places = ascending.searchsorted(wanted)
    return places, ascending.searchsorted(wanted, "right") > places
