"""Keeps traces in the catalog, and shows each only to those who may read it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractContextManager, asynccontextmanager
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Engine,
    Row,
    Select,
    delete,
    func,
    insert,
    literal,
    select,
    tuple_,
    update,
)

from dossier.api.answer import AnswerResponse
from dossier.api.errors import ConflictError, ForbiddenError, NotFoundError, Problem, UnavailableError
from dossier.api.traces import Mark, MarkedTasks, MarkRequest, Trace, TraceList, TraceSummary
from dossier.retriever.access import Caller
from dossier.retriever.catalog.database import reading, write_in_slices, writing
from dossier.retriever.catalog.erasure import erase, touching
from dossier.retriever.catalog.schema import documents, state, trace_documents, traces
from dossier.retriever.traces.marks import as_task
from dossier.retriever.traces.settings import TraceSettings

T = TypeVar("T")

_SWEEP_SECONDS = 600
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_SUMMARIES = select(traces.c.id, traces.c.created_at, traces.c.owner, traces.c.collections, traces.c.summary)
_NAMED_BEFORE_A_DELETE = 20
logger = logging.getLogger(__name__)


class TraceStore:
    def __init__(self, engine: Engine, settings: TraceSettings) -> None:
        self._engine = engine
        self._retention = timedelta(days=settings.trace_retention_days)

    async def save(self, trace: Trace, owner: str, touched: Iterable[tuple[str | None, str, str]]) -> None:
        """`touched` holds the collection, id and version of each document that the search saw."""

        def write(connection: Connection) -> None:
            body = trace.model_dump(mode="json", exclude={"shared", "marks"})
            row = {"id": trace.id, "created_at": trace.created_at, "owner": owner, "collections": trace.collections}
            summary = {name: body[name] for name in TraceSummary.model_fields}
            connection.execute(insert(traces).values(**row, summary=summary, body=body))
            _wait_for_writers(connection)
            _link(connection, trace.id, {(collection, name) for collection, name, _ in touched if collection})

        await self._run(writing, write)

    async def attach(self, trace_id: str, answer: AnswerResponse, caller: Caller) -> None:
        row = await self._owned(trace_id, caller)
        # A read of the whole Scope may cite documents that the search never saw.
        cited = {
            (chunk.collection, chunk.document_id)
            for chunk in (*answer.citations, *answer.retrieval.results)
            if chunk.collection is not None and chunk.collection in row.collections
        }

        def write(connection: Connection) -> None:
            _wait_for_writers(connection)
            summary = connection.scalar(
                update(traces)
                .where(traces.c.id == trace_id, traces.c.answer.is_(None))
                .values(answer=answer.model_dump(mode="json"))
                .returning(traces.c.summary)
            )
            if summary is None:
                raise ConflictError("This trace has its answer, and it can't be changed.", code="answer_attached")
            if summary["erased"]:
                erase(connection, [trace_id])
            else:
                _link(connection, trace_id, cited)

        await self._run(writing, write)

    async def attach_failure(self, trace_id: str, problem: Problem, caller: Caller) -> None:
        await self._owned(trace_id, caller)

        def write(connection: Connection) -> None:
            _wait_for_writers(connection)
            row = connection.execute(select(traces).where(traces.c.id == trace_id).with_for_update()).first()
            if row is None or row.summary["erased"]:
                return
            if row.answer or row.body.get("failure"):
                raise ConflictError("This trace has its outcome, and it can't be changed.", code="answer_attached")
            body = row.body | {"failure": problem.model_dump(mode="json")}
            connection.execute(update(traces).where(traces.c.id == trace_id).values(body=body))

        await self._run(writing, write)

    async def get(self, trace_id: str, caller: Caller) -> Trace:
        return _trace(await self._readable(trace_id, caller))

    async def share(self, trace_id: str, caller: Caller, shared: bool) -> None:
        row = await self._readable(trace_id, caller)
        if not _may_manage(row, caller):
            raise ForbiddenError("Only the key that asked, or a write key for its collections, decides who sees it.")
        if shared and not row.collections:
            raise ConflictError("Its documents were sent inline, so no other key may read them. Copy the answer.")
        change = update(traces).where(traces.c.id == trace_id).values(shared=shared)
        await self._run(writing, lambda connection: connection.execute(change))

    async def mark(self, trace_id: str, caller: Caller, request: MarkRequest) -> None:
        await self._readable(trace_id, caller)
        by = caller.name or None

        def write(connection: Connection) -> None:
            _wait_for_writers(connection)
            row = connection.execute(select(traces).where(traces.c.id == trace_id).with_for_update()).first()
            if row is None or row.answer is None or row.summary["erased"]:
                raise ConflictError("This trace has no answer to mark, or it was erased.", code="no_answer")
            marks = [mark for mark in row.marks or [] if mark["by"] != by]
            if request.verdict:
                marks.append(Mark(**request.model_dump(), by=by, at=datetime.now(UTC)).model_dump(mode="json"))
            connection.execute(update(traces).where(traces.c.id == trace_id).values(marks=marks or None))

        await self._run(writing, write)

    async def page(self, caller: Caller, limit: int, cursor: str | None) -> TraceList:
        rows, cursor = await self._page(_SUMMARIES, caller, limit, cursor)
        return TraceList(traces=[row.summary for row in rows], next_cursor=cursor)

    async def marked(self, caller: Caller, limit: int, cursor: str | None) -> MarkedTasks:
        rows, cursor = await self._page(select(traces).where(traces.c.marks.is_not(None)), caller, limit, cursor)
        return MarkedTasks(tasks=[as_task(_trace(row)) for row in rows], next_cursor=cursor)

    async def touching(
        self, collection: str, document_id: str | None, caller: Caller
    ) -> tuple[int, list[TraceSummary]]:
        """How many traces a delete would erase, and the latest of them that the caller may read."""
        touched = traces.c.id.in_(touching(collection, document_id))
        counting = select(func.count()).where(touched, self._retained())
        count = await self._run(reading, lambda connection: connection.scalar(counting))
        rows, _ = await self._page(_SUMMARIES.where(touched), caller, _NAMED_BEFORE_A_DELETE, None)
        return count or 0, [TraceSummary.model_validate(row.summary) for row in rows]

    async def _page(
        self, query: Select[*tuple[Any, ...]], caller: Caller, limit: int, cursor: str | None
    ) -> tuple[list[Row[*tuple[Any, ...]]], str | None]:
        """Newest first. A shared trace is not listed for others: they need its link."""
        query = query.where(self._retained())
        if caller.role != "write":
            query = query.where(traces.c.owner == caller.name)
        if cursor:
            microseconds, _, trace_id = cursor.partition(".")
            last = (_EPOCH + int(microseconds) * _MICROSECOND, trace_id)
            query = query.where(tuple_(traces.c.created_at, traces.c.id) < last)
        query = query.order_by(traces.c.created_at.desc(), traces.c.id.desc()).execution_options(yield_per=200)

        def read(connection: Connection) -> list[Row[*tuple[Any, ...]]]:
            with connection.execute(query) as rows:
                return list(islice((row for row in rows if _may_manage(row, caller)), limit + 1))

        rows = await self._run(reading, read)
        if len(rows) <= limit:
            return rows, None
        return rows[:limit], f"{(rows[-2].created_at - _EPOCH) // _MICROSECOND}.{rows[-2].id}"

    async def delete_expired(self) -> None:
        expired = select(traces.c.id).where(~self._retained())
        ids = await self._run(reading, lambda connection: connection.scalars(expired).all())
        await write_in_slices(
            self._engine, ids, lambda connection, each: connection.execute(delete(traces).where(traces.c.id == each))
        )

    def _retained(self) -> ColumnElement[bool]:
        return traces.c.created_at > datetime.now(UTC) - self._retention

    async def _readable(self, trace_id: str, caller: Caller) -> Row[*tuple[Any, ...]]:
        query = select(traces).where(traces.c.id == trace_id, self._retained())
        row = await self._run(reading, lambda connection: connection.execute(query).first())
        if row is None or not _may_read(row, caller):
            detail = "This key has no trace with that id. A trace is kept for DOSSIER_TRACE_RETENTION_DAYS."
            raise NotFoundError(detail, code="trace_not_found")
        return row

    async def _owned(self, trace_id: str, caller: Caller) -> Row[*tuple[Any, ...]]:
        row = await self._readable(trace_id, caller)
        if row.owner != caller.name:
            raise ForbiddenError("Only the key that made a trace can attach its answer.")
        return row

    async def _run(
        self, begin: Callable[[Engine], AbstractContextManager[Connection]], work: Callable[[Connection], T]
    ) -> T:
        def transaction() -> T:
            with begin(self._engine) as connection:
                return work(connection)

        return await asyncio.to_thread(transaction)


@asynccontextmanager
async def open_traces(engine: Engine, settings: TraceSettings) -> AsyncIterator[TraceStore]:
    """A store whose expired traces are deleted for as long as it is open."""
    store = TraceStore(engine, settings)

    async def sweep() -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            try:
                await store.delete_expired()
            except UnavailableError:
                logger.warning("expired traces were not deleted, as the catalog is unavailable")

    await store.delete_expired()
    sweeping = asyncio.create_task(sweep())
    try:
        yield store
    finally:
        sweeping.cancel()


def _trace(row: Row[*tuple[Any, ...]]) -> Trace:
    return Trace.model_validate(row.body | {"answer": row.answer, "shared": row.shared, "marks": row.marks or []})


def _may_read(row: Row[*tuple[Any, ...]], caller: Caller) -> bool:
    return _may_manage(row, caller) or (row.shared and all(map(caller.can_read, row.collections)))


def _may_manage(row: Row[*tuple[Any, ...]], caller: Caller) -> bool:
    if row.owner == caller.name:
        return all(caller.can_read(collection) for collection in row.collections)
    # A trace of inline documents names no collection, and belongs to its maker alone.
    return bool(row.collections) and all(caller.can_write(collection) for collection in row.collections)


def _wait_for_writers(connection: Connection) -> None:
    """Keep deletes out until this transaction ends: either they see this trace, or it sees that they happened."""
    if connection.dialect.name == "postgresql":  # SQLite has one writer at a time
        connection.execute(select(state.c.id).with_for_update(read=True))


def _link(connection: Connection, trace_id: str, touched: set[tuple[str, str]]) -> None:
    """Record which documents the trace touched. If one was deleted while the request ran, erase the trace now."""
    linked = select(trace_documents).where(trace_documents.c.trace_id == trace_id)
    new = touched - {(row.collection, row.document_id) for row in connection.execute(linked)}
    for collection in {collection for collection, _ in new}:
        ids = [document_id for within, document_id in new if within == collection]
        existing = select(literal(trace_id), documents.c.collection, documents.c.id).where(
            documents.c.collection == collection, documents.c.id.in_(ids)
        )
        inserted = insert(trace_documents).from_select(["trace_id", "collection", "document_id"], existing)
        if len(connection.execute(inserted.returning(trace_documents.c.document_id)).all()) < len(ids):
            erase(connection, [trace_id])
            return
