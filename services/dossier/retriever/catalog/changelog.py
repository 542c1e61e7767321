"""The ordered log of writes: how a writer appends to it, and how a follower reads it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
from sqlalchemy import Connection, Engine, Row, Select, delete, func, insert, select, update

from dossier.retriever.amendments.facts import Facts
from dossier.retriever.amendments.reading import read_facts
from dossier.retriever.catalog.catalog import SPAN_COLUMNS
from dossier.retriever.catalog.overrides import Overrides
from dossier.retriever.catalog.records import STORED_FLOAT, Indexable, Label
from dossier.retriever.catalog.schema import changes, chunks, collections, contents, documents, facts, state
from dossier.retriever.readers.chunker import Span
from dossier.retriever.readers.text import read_text

KEPT_WRITES = 100_000
"""A follower that falls further behind than this loads everything again."""

_LABEL_COLUMNS = [
    documents.c[name]
    for name in ("key", "collection", "id", "version", "title", "indexed_title", "metadata", "overrides", "revised")
]


@dataclass(frozen=True)
class Head:
    sequence: int
    next_key: int
    embedder: str | None
    embedder_source: str | None
    reindexing: bool


_HEAD_COLUMNS = (state.c.sequence, state.c.next_key, state.c.embedder, state.c.embedder_source, state.c.reindexing)


@dataclass(frozen=True)
class Delta:
    """How the catalog at `sequence` differs from an earlier one. `added` is in key order."""

    sequence: int
    next_key: int
    collections: list[str | None]
    added: Iterable[Indexable]
    relabelled: dict[int, Label] = field(default_factory=dict)
    removed: set[int] = field(default_factory=set)


def head(connection: Connection) -> Head:
    return Head(*connection.execute(select(*_HEAD_COLUMNS)).one())


def peek(engine: Engine) -> Head:
    with engine.connect() as connection:
        return head(connection)


def advance(connection: Connection) -> Head:
    """Take the next sequence number, and with it the row lock that keeps other writers out until the commit.

    A database sequence would not do: its numbers commit out of order, and a follower would pass over the late one.
    """
    taken = update(state).values(sequence=state.c.sequence + 1).returning(*_HEAD_COLUMNS)
    return Head(*connection.execute(taken).one())


def append(connection: Connection, sequence: int, document_keys: Iterable[int]) -> None:
    if rows := [{"sequence": sequence, "document_key": key} for key in document_keys]:
        connection.execute(insert(changes), rows)
    connection.execute(delete(changes).where(changes.c.sequence <= sequence - KEPT_WRITES))


def count_chunks(connection: Connection) -> int:
    return int(connection.scalar(select(func.sum(documents.c.chunks))) or 0)


def everything(connection: Connection, now: Head) -> Delta:
    """The whole catalog. Documents are fetched as they are consumed, so keep the transaction open."""
    return Delta(now.sequence, now.next_key, _collections(connection), _documents(connection, 0))


def since(connection: Connection, now: Head, sequence: int, next_key: int) -> Delta:
    """What changed after the write `sequence`, which left the keys from `next_key` up unused."""
    touched: Select[int] = select(changes.c.document_key).where(
        changes.c.sequence > sequence, changes.c.document_key < next_key
    )
    kept = connection.execute(select(*_LABEL_COLUMNS).where(documents.c.key.in_(touched)))
    relabelled = {row.key: _label(row) for row in kept}
    removed = set(connection.scalars(touched)) - relabelled.keys()
    added = list(_documents(connection, next_key))
    return Delta(now.sequence, now.next_key, _collections(connection), added, relabelled, removed)


def _collections(connection: Connection) -> list[str | None]:
    return list(connection.scalars(select(collections.c.name)))


def _documents(connection: Connection, first_key: int) -> Iterator[Indexable]:
    """Two streams in key order, side by side, since a join would repeat a document's text for each chunk."""
    texts = select(*_LABEL_COLUMNS, contents.c.text, facts.c.body).select_from(documents).join(contents)
    texts = texts.outerjoin(facts).where(documents.c.key >= first_key)
    spans = select(chunks.c.document_key, chunks.c.embedding, *SPAN_COLUMNS).where(chunks.c.key >= first_key)
    with (
        connection.execute(texts.order_by(documents.c.key).execution_options(yield_per=64)) as document_rows,
        connection.execute(spans.order_by(chunks.c.key).execution_options(yield_per=2048)) as chunk_rows,
    ):
        for document, (_, group) in zip(document_rows, groupby(chunk_rows, lambda row: row[0]), strict=True):
            rows = list(group)
            vectors = np.frombuffer(b"".join(row[1] for row in rows), STORED_FLOAT).reshape(len(rows), -1)
            # A replica of the first release stores none, and may still be writing during an upgrade.
            read = Facts.from_json(document.body) if document.body else read_facts(read_text(document.text))
            yield Indexable(document.key, _label(document), document.text, [Span(*r[2:]) for r in rows], vectors, read)


def _label(row: Row[*tuple[Any, ...]]) -> Label:
    overrides = Overrides.from_json(row.overrides)
    return Label(
        row.collection, row.id, row.version, row.title, row.indexed_title, row.metadata, overrides, row.revised
    )
