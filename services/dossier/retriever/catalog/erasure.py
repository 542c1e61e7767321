"""Erases the prose of traces, so that nothing of a deleted document lives on in a query, a thought or a quote."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Engine, Select, delete, select, update

from dossier.retriever.catalog.database import reading, write_in_slices
from dossier.retriever.catalog.schema import trace_documents, traces

# Text is erased unless its field is listed here, so a field that is added later is safe by default.
_KEPT_TEXT = frozenset(
    {
        *("id", "trace_id", "request_id", "cached_from", "follows", "created_at"),
        *("collection", "collections", "document_id", "version", "chunk_id", "selected", "pruned"),
        *("policy", "stop_reason", "status", "code", "problems", "support", "action", "kind", "as_of"),
        *("model", "prompt_version", "embedder", "reranker", "tool"),
    }
)
# Their keys are a user's or a model's words too, as are a recording's token ids.
_FREE_FORM = frozenset({"arguments", "metadata", "where", "document_ids", "derived", "recordings"})
_NULLABLE = frozenset(
    {
        *("query", "question", "asked", "reasoning", "justification", "title", "section", "context", "missing"),
        *("effective_date", "until", "first_day", "last_day", "failure"),
    }
)


async def erase_ahead(engine: Engine, collection: str, document_id: str | None, bears_on: Sequence[str] = ()) -> None:
    """Erase what a delete is about to, in short transactions, so that its own finds little left and holds up nobody.

    A trace from before catalog format 0003 is not tied to what it saw only as a note on the documents in `bears_on`.
    """
    noted = (
        select(traces.c.id)
        .join(trace_documents)
        .where(
            traces.c.sequence < 0,
            trace_documents.c.collection == collection,
            trace_documents.c.document_id.in_(bears_on),
        )
    )

    def find() -> list[str]:
        with reading(engine) as connection:
            return list(connection.scalars(touching(collection, document_id).union(noted)))

    await write_in_slices(engine, await asyncio.to_thread(find), lambda connection, each: erase(connection, [each]))


def erase_traces(connection: Connection, collection: str, document_id: str | None) -> None:
    """Erase the traces that touched a document, or any of a collection. Call it inside the delete's transaction."""
    erase(connection, connection.scalars(touching(collection, document_id)).all())


def touching(collection: str, document_id: str | None) -> Select[str]:
    ids = select(trace_documents.c.trace_id).where(trace_documents.c.collection == collection).distinct()
    return ids if document_id is None else ids.where(trace_documents.c.document_id == document_id)


def erase(connection: Connection, trace_ids: Iterable[str]) -> None:
    for trace_id in trace_ids:
        row = connection.execute(select(traces).where(traces.c.id == trace_id)).first()
        if row is not None:
            connection.execute(
                update(traces)
                .where(traces.c.id == trace_id)
                .values(
                    summary=_without_prose(row.summary) | {"erased": True},
                    body=_without_prose(row.body) | {"erased": True},
                    answer=_without_prose(row.answer),
                    marks=None,
                )
            )
        connection.execute(delete(trace_documents).where(trace_documents.c.trace_id == trace_id))


def _without_prose(value: Any, name: str = "") -> Any:
    if name in _NULLABLE:
        return None
    if name in _FREE_FORM and value is not None:
        return type(value)()
    if isinstance(value, dict):
        return {key: _without_prose(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_prose(item, name) for item in value]
    if isinstance(value, str) and name not in _KEPT_TEXT:
        return ""
    return value
