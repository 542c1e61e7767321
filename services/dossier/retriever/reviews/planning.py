"""Brings a review's rows in line with its Scope, and marks those that need reading."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Row, delete, insert, select, update

from dossier.api.errors import InvalidError
from dossier.api.ledger import Forecast, Plan, PlannedRow, Unread
from dossier.retriever.catalog.review_erasure import forget_readings
from dossier.retriever.catalog.review_schema import review_rows, review_sources
from dossier.retriever.catalog.schema import documents
from dossier.retriever.reviews import cells
from dossier.retriever.reviews.record import Record, asked_of, stored_request


def forecast(record: Record, body: Forecast) -> Unread:
    return Unread(fields=_unread(record, body.rows, _stored(record, body.rows), asked_of(stored_request(body.review))))


def apply(record: Record, plan: Plan, run: int) -> None:
    """Two runs may list the rows at once. Each row keeps the number of the latest that named it."""
    connection, ours = record.connection, review_rows.c.review_id == record.id
    planned = _existing(record, plan.rows)
    stored = _stored(record, planned)
    unread = _unread(record, planned, stored, record.asked)
    new = [row for row in planned if row.key not in stored]
    changed = [row for row in planned if row.key in stored and stored[row.key].basis != row.basis]
    if new:
        values = [{"review_id": record.id, "key": row.key, "basis": row.basis, "run": run} for row in new]
        connection.execute(insert(review_rows), values)
    for row in changed:
        forget_readings(connection, record.id, row.key, row.basis)
    _set_sources(record, planned)

    named = ours & review_rows.c.key.in_(unread)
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


def _stored(record: Record, rows: Sequence[PlannedRow]) -> dict[str, Row[str, str]]:
    query = select(review_rows.c.key, review_rows.c.basis).where(
        review_rows.c.review_id == record.id, review_rows.c.key.in_([row.key for row in rows])
    )
    return {row.key: row for row in record.connection.execute(query)}


def _unread(
    record: Record, rows: Sequence[PlannedRow], stored: Mapping[str, Row[str, str]], asked: Mapping[str, str]
) -> dict[str, list[str]]:
    same = [row.key for row in rows if row.key in stored and stored[row.key].basis == row.basis]
    held = cells.load(record, same)
    return {row.key: cells.unread(held[row.key], asked) for row in rows}


def _set_sources(record: Record, rows: Sequence[PlannedRow]) -> None:
    theirs = (review_sources.c.review_id == record.id) & review_sources.c.row_key.in_([row.key for row in rows])
    record.connection.execute(delete(review_sources).where(theirs))
    values: list[dict[str, Any]] = [
        {"review_id": record.id, "row_key": row.key, "position": position, "document_id": source.id}
        | source.model_dump(exclude={"id"})
        for row in rows
        for position, source in enumerate(row.sources)
    ]
    if values:
        record.connection.execute(insert(review_sources), values)
