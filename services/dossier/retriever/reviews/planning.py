"""Brings a review's rows in line with its Scope, and marks those that need reading."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import delete, insert, select, update

from dossier.api.documents import UNREADABLE
from dossier.api.errors import InvalidError
from dossier.api.ledger import Forecast, Plan, PlannedRow, Unread
from dossier.retriever.catalog.review_erasure import forget_readings, has_corrections, new_basis
from dossier.retriever.catalog.review_schema import review_rows, review_sources
from dossier.retriever.catalog.schema import documents
from dossier.retriever.reviews import cells
from dossier.retriever.reviews.freshness import StoredRow, sources_of, why_row_outdated
from dossier.retriever.reviews.record import Record, asked_of, stored_request


def forecast(record: Record, body: Forecast) -> Unread:
    same = _unchanged(record, body.rows, _stored(record, body.rows))
    return Unread(fields=_unread(record, body.rows, same, asked_of(stored_request(body.review))))


def apply(record: Record, plan: Plan, run: int) -> None:
    """Two runs may list the rows at once. Each row keeps the number of the latest that named it."""
    connection, ours = record.connection, review_rows.c.review_id == record.id
    planned = _existing(record, plan.rows)
    stored = _stored(record, planned)
    same = _unchanged(record, planned, stored)
    unread = _unread(record, planned, same, record.asked)
    if new := [row.key for row in planned if row.key not in stored]:
        values = [{"review_id": record.id, "key": key, "basis": new_basis(), "run": run} for key in new]
        connection.execute(insert(review_rows), values)
    for key in stored.keys() - same:
        forget_readings(connection, record.id, key)
    _set_sources(record, [row for row in planned if row.key not in same])

    named = ours & review_rows.c.key.in_(unread)
    connection.execute(
        update(review_rows).where(named).values(sequence=record.snapshot.sequence, day=record.criteria.day)
    )
    connection.execute(update(review_rows).where(named, review_rows.c.run <= run).values(run=run, listed=True))
    to_read = [key for key, fields in unread.items() if fields]
    connection.execute(update(review_rows).where(ours, review_rows.c.key.in_(to_read)).values(pending=True))
    if plan.last:
        connection.execute(update(review_rows).where(ours, review_rows.c.run < run).values(listed=False))
        record.set(planned=max(run, record.row.planned))


def _existing(record: Record, rows: Sequence[PlannedRow]) -> list[PlannedRow]:
    """Less those with a document that was deleted since they were listed, whose erasure has passed them by."""
    named = {(source.collection, source.id) for row in rows for source in row.sources}
    if not {collection for collection, _ in named} <= set(record.row.collections):
        raise InvalidError("A row names a collection that the review doesn't have.")
    query = select(documents.c.collection, documents.c.id).where(
        documents.c.collection.in_(record.row.collections), documents.c.id.in_({name for _, name in named})
    )
    present = {tuple(row) for row in record.connection.execute(query)}
    return [row for row in rows if all((source.collection, source.id) in present for source in row.sources)]


def _stored(record: Record, rows: Sequence[PlannedRow]) -> dict[str, StoredRow]:
    query = select(review_rows.c.key, review_rows.c.sequence, review_rows.c.day, review_rows.c.warnings).where(
        review_rows.c.review_id == record.id, review_rows.c.key.in_([row.key for row in rows])
    )
    return {row.key: row for row in record.connection.execute(query)}


def _unchanged(record: Record, rows: Sequence[PlannedRow], stored: Mapping[str, StoredRow]) -> set[str]:
    """The rows that have the documents that they were read from, and are still true."""
    sources = sources_of(record, stored)

    def is_unchanged(row: PlannedRow) -> bool:
        then = {(each.collection, each.document_id, each.version, each.own) for each in sources[row.key]}
        now = {(each.collection, each.id, each.version, each.own) for each in row.sources}
        # The file has been read anew, and its text has turned out the same. What was `not_found` may be `absent`.
        mended = not row.unreadable and any(x["code"].startswith(UNREADABLE) for x in stored[row.key].warnings or ())
        return then == now and not mended and not why_row_outdated(record, stored[row.key], sources[row.key])

    return {row.key for row in rows if row.key in stored and is_unchanged(row)}


def _unread(
    record: Record, rows: Sequence[PlannedRow], same: set[str], asked: Mapping[str, str]
) -> dict[str, list[str]]:
    held = cells.load(record, same)
    return {row.key: cells.unread(held[row.key], asked) for row in rows}


def _set_sources(record: Record, rows: Sequence[PlannedRow]) -> None:
    """A row with corrections keeps the documents that it no longer has, as `former`."""
    theirs = (review_sources.c.review_id == record.id) & review_sources.c.row_key.in_([row.key for row in rows])
    earlier = defaultdict(set)
    for source in record.connection.execute(select(review_sources).where(theirs, has_corrections(review_sources))):
        earlier[source.row_key].add((source.collection, source.document_id))
    record.connection.execute(delete(review_sources).where(theirs))
    values: list[dict[str, Any]] = []
    for row in rows:
        named = {(each.collection, each.id): (each.version, each.own, False) for each in row.sources}
        named |= dict.fromkeys(earlier[row.key] - named.keys(), ("", False, True))
        values += (
            {"review_id": record.id, "row_key": row.key, "position": position}
            | dict(zip(("collection", "document_id", "version", "own", "former"), (*name, *rest), strict=True))
            for position, (name, rest) in enumerate(named.items())
        )
    if values:
        record.connection.execute(insert(review_sources), values)
