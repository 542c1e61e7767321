"""Reading traces, and attaching an answer to one."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from dossier.api.answer import AnswerResponse
from dossier.api.base import Storable, StorableJson
from dossier.api.traces import Trace, TraceList
from dossier.retriever.routes.dependencies import CallerDep, TracesDep

router = APIRouter(tags=["traces"])

TraceId = Annotated[str, Path(max_length=128), Storable]


@router.get("/traces")
async def list_traces(
    caller: CallerDep,
    traces: TracesDep,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,17}\.[A-Za-z0-9_-]{1,128}$")] = None,
) -> TraceList:
    """The traces that the key may read, newest first."""
    return await traces.page(caller, limit, cursor)


@router.get("/traces/{trace_id}")
async def get_trace(trace_id: TraceId, caller: CallerDep, traces: TracesDep) -> Trace:
    """The key that made a trace can read it, and so can a write key for all its collections."""
    return await traces.get(trace_id, caller)


@router.put("/traces/{trace_id}/answer", status_code=204)
async def attach_answer(
    trace_id: TraceId, answer: Annotated[AnswerResponse, StorableJson], caller: CallerDep, traces: TracesDep
) -> None:
    """The answerer calls this, once, with the key that made the trace."""
    await traces.attach(trace_id, answer, caller)
