"""Brings a review's rows in line with its Scope, and marks those that need reading."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import delete, insert, select, update

from dossier.api.documents import UNREADABLE
from dossier.api.errors import InvalidError
from dossier.api.ledger import Plan, PlannedRow, Unread
from dossier.retriever.catalog.review_erasure import forget_readings, has_corrections, new_basis
from dossier.retriever.catalog.review_schema import review_rows, review_sources
from dossier.retriever.catalog.schema import documents
from dossier.retriever.reviews import cells
from dossier.retriever.reviews.cells import Cells, Question, StoredCell
from dossier.retriever.reviews.freshness import StoredRow, sources_of, why_row_outdated
from dossier.retriever.reviews.record import Record
from dossier.retriever.reviews.renames import renamed, renames_in

_Document = tuple[str, str]
"""Its collection and id."""


def estimate(record: Record, plan: Plan) -> Unread:
    record.check(plan.review)
    same = _unchanged(record, plan.rows, _stored(record, plan.rows))
    held = cells.load(record.connection, record.id, same)
    questions, renames = cells.questions_of(plan.review), renames_in(record, plan.review)
    unread = {}
    for row in plan.rows:
        its = renamed(held[row.key], renames)
        its |= _doubted(its) if same.get(row.key) else {}
        its |= _to_reread(its, questions) if plan.reread_doubtful else {}
        unread[row.key] = cells.unread(its, questions)
    return Unread(fields=unread)


def apply(record: Record, plan: Plan, run: int) -> Unread:
    """Two runs may list the rows at once. Each row keeps the number of the latest that named it."""
    connection, ours = record.connection, review_rows.c.review_id == record.id
    planned = _existing(record, plan.rows)
    stored = _stored(record, planned)
    same = _unchanged(record, planned, stored)
    changed = [row for row in planned if row.key not in same]
    if new := [row.key for row in planned if row.key not in stored]:
        values = [{"review_id": record.id, "key": key, "basis": new_basis(), "run": run} for key in new]
        connection.execute(insert(review_rows), values)
    for key in stored.keys() - same:
        forget_readings(connection, record.id, key)
    inherited = _inherit_corrections(record, changed)
    _set_sources(record, [*changed, *(row for row in planned if same.get(row.key))], inherited)

    held, unread = cells.load(connection, record.id, same), {}
    for row in planned:
        marked = _doubted(held[row.key]) if same.get(row.key) else {}
        marked |= _to_reread(held[row.key] | marked, record.questions) if plan.reread_doubtful else {}
        cells.save(connection, record.id, row.key, marked)
        unread[row.key] = cells.unread(held[row.key] | marked, record.questions)

    named = ours & review_rows.c.key.in_(unread)
    to_read = review_rows.c.key.in_([key for key, fields in unread.items() if fields])
    now = {"sequence": record.snapshot.sequence, "day": record.criteria.day}
    connection.execute(
        update(review_rows).where(named).values(pending=to_read, failed=review_rows.c.failed & to_read, **now)
    )
    connection.execute(update(review_rows).where(named, review_rows.c.run <= run).values(run=run, listed=True))
    if plan.last:
        connection.execute(update(review_rows).where(ours, review_rows.c.run < run).values(listed=False))
        record.set(planned=max(run, record.row.planned))
    return Unread(fields=unread)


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


def _unchanged(record: Record, rows: Sequence[PlannedRow], stored: Mapping[str, StoredRow]) -> dict[str, bool]:
    """The rows that have the documents that they were read from, and are still true.

    With each, whether an earlier release read it without a related document that is found now.
    """
    sources, same = sources_of(record, stored), {}
    for row in rows:
        if (was := stored.get(row.key)) is None:
            continue
        then = {(each.collection, each.document_id, each.version, each.own) for each in sources[row.key]}
        now = {(each.collection, each.id, each.version, each.own) for each in row.sources}
        is_migrated = was.sequence < 0
        overlooked = {source for source in now - then if is_migrated and not source[-1]}
        # The file has been read anew, and its text has turned out the same. What was `not_found` may be `absent`.
        mended = not row.unreadable and any(each["code"].startswith(UNREADABLE) for each in was.warnings or ())
        if then == now - overlooked and not mended and not why_row_outdated(record, was, sources[row.key]):
            same[row.key] = bool(overlooked)
    return same


def _doubted(held: Cells) -> Cells:
    """Its readings, in doubt. They are not paid for again unasked, since none of their documents has changed."""
    message = (
        "An earlier release read it, without all the documents that may change it. "
        "Confirm it, or read the doubtful cells again."
    )
    finding = {"code": "read_by_earlier_release", "message": message}

    def doubted(read: dict[str, Any]) -> dict[str, Any]:
        detail = " ".join(filter(None, (read["detail"], message)))
        return read | {"support": "doubtful", "findings": [*read["findings"], finding], "detail": detail}

    return {name: replace(cell, read=doubted(cell.read)) for name, cell in held.items() if cell.read}


def _to_reread(held: Cells, questions: Mapping[str, Question]) -> Cells:
    """The doubtful readings that no person has settled."""
    return {
        name: replace(cell, reread=True)
        for name, cell in held.items()
        if name in questions and cell.read and cell.read["support"] == "doubtful" and cell.correction is None
    }


def _inherit_corrections(record: Record, rows: Sequence[PlannedRow]) -> dict[str, set[_Document]]:
    """A row's key changes when, say, an amendment's contract is uploaded. Its corrections move to its new key.

    One for a field that is corrected there already stays behind. Returns, by row, the documents that they were made on.
    """
    connection = record.connection
    inherited: dict[str, set[_Document]] = defaultdict(set)
    for old, new, sources in _absorbed(record, rows):
        held = cells.load(connection, record.id, [old, new])
        taken = {name for name, cell in held[new].items() if cell.correction}
        moving = {name: cell for name, cell in held[old].items() if cell.correction and name not in taken}
        cells.save(
            connection, record.id, new, {name: StoredCell(correction=x.correction) for name, x in moving.items()}
        )
        cells.save(connection, record.id, old, {name: replace(x, correction=None) for name, x in moving.items()})
        inherited[new] |= sources
    return inherited


def _absorbed(record: Record, rows: Sequence[PlannedRow]) -> Iterator[tuple[str, str, set[_Document]]]:
    """Each corrected row whose own documents are now all in one of `rows`: both keys, and its sources."""
    key_of = {(each.collection, each.id): row.key for row in rows for each in row.sources if each.own}
    ours = review_sources.c.review_id == record.id
    sharing = select(review_sources.c.row_key).where(
        ours, review_sources.c.own, review_sources.c.document_id.in_({name for _, name in key_of})
    )
    keys = record.connection.scalars(sharing.where(has_corrections(review_sources))).all()
    sources = defaultdict(list)
    for source in record.connection.execute(select(review_sources).where(ours, review_sources.c.row_key.in_(keys))):
        sources[source.row_key].append(source)
    for old, its in sources.items():
        match list({key_of.get((each.collection, each.document_id)) for each in its if each.own}):
            case [str(new)] if new != old:
                yield old, new, {(each.collection, each.document_id) for each in its}


def _set_sources(record: Record, rows: Sequence[PlannedRow], inherited: Mapping[str, set[_Document]]) -> None:
    """A row with corrections keeps the documents that they were made on and that it no longer has, as `former`."""
    theirs = (review_sources.c.review_id == record.id) & review_sources.c.row_key.in_([row.key for row in rows])
    earlier = {row.key: set(inherited.get(row.key, ())) for row in rows}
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
