"""Hands a review's rows to workers, one worker to a row, and takes in what they read."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Row, exists, insert, select, update

from dossier.api.answer import ModelUsage
from dossier.api.errors import ConflictError
from dossier.api.ledger import Assignment, Enlisting, FinishedRow, Orders, Report, RowSource
from dossier.retriever.catalog.review_schema import review_cells, review_rows, review_workers
from dossier.retriever.reviews import cells
from dossier.retriever.reviews.freshness import sources_of
from dossier.retriever.reviews.record import Record, asked_of, stored_request

_READ_AND_JUDGED_BY = ("fields", "rules", "instructions")


@dataclass(frozen=True)
class Leases:
    length: timedelta
    since: datetime
    """When this retriever started. Nobody could renew a lease while it was down, so none ends before they can."""

    @property
    def renewed(self) -> datetime:
        return datetime.now(UTC) + self.length

    @property
    def held(self) -> ColumnElement[bool]:
        now = datetime.now(UTC)
        return review_workers.c.lease.is_not(None) if now < self.since + self.length else review_workers.c.lease > now


def enlist(record: Record, body: Enlisting, leases: Leases) -> None:
    request = stored_request(body.review)
    if body.review.collection_names != record.row.collections:
        raise ConflictError("A review keeps its collections. Make a new one for others.")
    if any(request.get(name) != record.row.request.get(name) for name in _READ_AND_JUDGED_BY):
        if record.summary().state == "running":
            raise ConflictError("The review is running. Stop it before you change it.", code="review_running")
        _reopen(record, asked_of(request))
    if _worker(record, body.worker) is None:
        run = record.row.runs + 1
        record.set(name=body.review.name, request=request, model=body.model, runs=run, detail=None)
        values = {"run": run, "lease": leases.renewed, "usage": ModelUsage().model_dump()}
        record.connection.execute(insert(review_workers).values(review_id=record.id, id=body.worker, **values))


def require_worker(record: Record, worker_id: str) -> Row[*tuple[Any, ...]]:
    if (worker := _worker(record, worker_id)) is None:
        raise ConflictError("The review has no such worker. Run it again.", code="worker_unknown")
    return worker


def dismiss_all(record: Record) -> None:
    """They keep their rows until they leave, so that what they have just read is still stored."""
    if record.summary().state == "running":
        record.set(detail="It was stopped. Run it again to go on.")
    record.connection.execute(
        update(review_workers).where(review_workers.c.review_id == record.id).values(dismissed=True)
    )


def exchange(record: Record, worker_id: str, report: Report, leases: Leases) -> Orders:
    connection, worker = record.connection, require_worker(record, worker_id)
    its_rows = (review_rows.c.review_id == record.id) & (review_rows.c.worker == worker_id)
    revisions = {row.key: row.revision for row in connection.execute(select(review_rows).where(its_rows))}
    accepted = [row for row in report.finished if row.key in revisions]
    stored = cells.load(record, [row.key for row in accepted])
    for row in accepted:
        _finish(record, row, stored[row.key], judged=row.revision == revisions[row.key])
    connection.execute(
        update(review_rows).where(its_rows, review_rows.c.key.not_in(report.holding)).values(worker=None)
    )
    connection.execute(
        update(review_workers)
        .where(review_workers.c.review_id == record.id, review_workers.c.id == worker_id)
        .values(lease=None if report.leaving else leases.renewed, usage=report.usage.model_dump())
    )
    if report.detail and not worker.dismissed:
        record.set(detail=report.detail)
    if worker.dismissed or report.leaving:
        return Orders(go_on=False)
    unfinished = record.row.planned < worker.run or connection.scalar(
        select(exists().where(record.listed, review_rows.c.pending))
    )
    return Orders(assignments=_assign(record, worker_id, report, leases), go_on=bool(unfinished))


def _worker(record: Record, worker_id: str) -> Row[*tuple[Any, ...]] | None:
    query = select(review_workers).where(review_workers.c.review_id == record.id, review_workers.c.id == worker_id)
    return record.connection.execute(query).first()


def _reopen(record: Record, asked: dict[str, str]) -> None:
    """Every row is judged again, and a worker that still has the earlier fields can store nothing more."""
    dismiss_all(record)
    ours = review_rows.c.review_id == record.id
    record.connection.execute(update(review_rows).where(ours).values(pending=True, worker=None))
    for name, digest in asked.items():
        stale = (review_cells.c.field == name) & (review_cells.c.asked != digest) & review_cells.c.correction.is_(None)
        record.connection.execute(review_cells.delete().where(review_cells.c.review_id == record.id, stale))


def _finish(record: Record, row: FinishedRow, stored: cells.Cells, *, judged: bool) -> None:
    """Where a person corrected it meanwhile, the rules have not seen that, so it stays pending."""
    read = {
        name: stored.get(name, cells.StoredCell()).with_reading(record.asked[name], cell)
        for name, cell in row.cells.items()
        if name in record.asked
    }
    cells.save(record, row.key, read)
    warnings = {"warnings": [each.model_dump() for each in row.warnings]} if read else {}
    failed = bool(cells.unread(stored | read, record.asked))
    cells.judge(record, row, pending=not judged, failed=failed, worker=None, **warnings)


def _assign(record: Record, worker_id: str, report: Report, leases: Leases) -> list[Assignment]:
    if not report.wanted:
        return []
    alive = select(review_workers.c.id).where(review_workers.c.review_id == record.id, leases.held)
    free = review_rows.c.worker.is_(None) | review_rows.c.worker.not_in(alive)
    # Not one that it still reads from an earlier assignment, or that reading would be taken for this one's.
    query = select(review_rows).where(
        record.listed, review_rows.c.pending, free, review_rows.c.key.not_in(report.holding)
    )
    rows = record.connection.execute(query.order_by(review_rows.c.failed, review_rows.c.key).limit(report.wanted)).all()
    keys = [row.key for row in rows]
    taken = (review_rows.c.review_id == record.id) & review_rows.c.key.in_(keys)
    record.connection.execute(update(review_rows).where(taken).values(worker=worker_id))
    stored, sources = cells.load(record, keys), sources_of(record, keys)
    return [
        Assignment(
            key=row.key,
            sources=[
                RowSource(collection=each.collection, id=each.document_id, version=each.version, own=each.own)
                for each in sources[row.key]
            ],
            revision=row.revision,
            fields=cells.unread(stored[row.key], record.asked),
            cells=cells.shown(stored[row.key], record.asked, row.basis),
        )
        for row in rows
    ]
