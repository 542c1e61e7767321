"""Whether a review's rows are still true, and whether it still has a row for each document."""

import threading
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

from cachetools import LRUCache
from sqlalchemy import Row, func, select

from dossier.api.ledger import group_key, row_key
from dossier.api.outdated import Outdated
from dossier.retriever.catalog.review_schema import review_rows, review_sources
from dossier.retriever.index.freshness import Basis, is_unchanged, why_outdated
from dossier.retriever.reviews.record import Record

Source = Row[*tuple[Any, ...]]
StoredRow = Row[*tuple[Any, ...]]

_REMEMBERED_COUNTS = 1_000


def sources_of(record: Record, keys: Collection[str] | None = None) -> dict[str, list[Source]]:
    """By row, in the order that they were planned in."""
    query = select(review_sources).where(review_sources.c.review_id == record.id, ~review_sources.c.former)
    if keys is not None:
        query = query.where(review_sources.c.row_key.in_(keys))
    sources = defaultdict(list)
    for source in record.connection.execute(query.order_by(review_sources.c.position)):
        sources[source.row_key].append(source)
    return sources


def why_row_outdated(record: Record, row: StoredRow, sources: Sequence[Source]) -> list[Outdated]:
    versions = {(source.collection, source.document_id): source.version for source in sources}
    criteria, by_family = record.criteria, record.row.request.get("by_family", False)
    own = {(source.collection, source.document_id) for source in sources if source.own}
    basis = Basis(criteria, row.sequence, criteria.as_of or row.day, versions, own, whole_family=by_family)
    return why_outdated(record.snapshot, basis) or _regrouped(record, row, sources)


class OutdatedCounts:
    """A summary's `outdated_rows` and `new_documents`. They take a look at every row, and a grid is polled."""

    def __init__(self) -> None:
        self._known: LRUCache[Hashable, dict[str, int]] = LRUCache(_REMEMBERED_COUNTS)
        self._lock = threading.Lock()

    def of(self, record: Record) -> dict[str, int]:
        if record.row.planned != record.row.runs:  # Its rows are still being listed.
            return _count(record)
        key = record.id, record.row.runs, record.snapshot.version(record.criteria), record.criteria.day
        with self._lock:
            if key not in self._known:
                self._known[key] = _count(record)
            return self._known[key]


def _count(record: Record) -> dict[str, int]:
    earliest = select(func.min(review_rows.c.sequence), func.min(review_rows.c.day)).where(record.listed)
    sequence, day = record.connection.execute(earliest).one()
    criteria, snapshot = record.criteria, record.snapshot
    if day and is_unchanged(snapshot, criteria, sequence, criteria.as_of or day):
        return {}
    listed = select(review_rows.c.key, review_rows.c.sequence, review_rows.c.day).where(record.listed)
    rows, sources = record.connection.execute(listed).all(), sources_of(record)
    return {
        "outdated_rows": sum(bool(why_row_outdated(record, row, sources[row.key])) for row in rows),
        "new_documents": _count_new(record, rows, sources) if record.row.planned == record.row.runs else 0,
    }


def _count_new(record: Record, rows: Sequence[StoredRow], sources: Mapping[str, Sequence[Source]]) -> int:
    read = {(each.collection, each.document_id) for row in rows for each in sources[row.key] if each.own}
    return sum(name not in read for name in record.snapshot.select(record.criteria).names)


def _regrouped(record: Record, row: StoredRow, sources: Sequence[Source]) -> list[Outdated]:
    """Under `group_by`, metadata says which documents make a row. One without the key has a row under its id."""
    group_by = record.row.request.get("group_by")
    for source in sources if group_by else ():
        if source.own and (entry := record.snapshot.entry(source.collection, source.document_id)):
            shared = group_key(entry.label.metadata.get(group_by))
            if not (row.key == row_key(shared) if shared else row.key.endswith(entry.id)):
                message = f"{entry.id!r} has another {group_by!r} now."
                return [
                    Outdated(code="left_scope", message=message, collection=source.collection, document_id=entry.id)
                ]
    return []
