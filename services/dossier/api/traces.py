"""The stored record of one search."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from dossier.api.answer import AnswerResponse
from dossier.api.base import Notice, Open, Output
from dossier.api.events import ActionEvent, ObservationEvent
from dossier.api.retrieve import ChunkRef, PolicyName, RetrieveUsage, StopReason

TraceStopReason = StopReason | Literal["cancelled", "error"]
"""A trace is also written where no response is: the client left, or the request failed."""


class Turn(Output):
    action: ActionEvent
    observation: ObservationEvent | None = None


class TraceResult(ChunkRef):
    selected: bool = True
    justification: str | None = None


class TraceSummary(Output):
    id: str
    created_at: datetime
    query: str | None = Field(description="Null once erased.")
    collections: list[str]
    policy: Open[PolicyName]
    stop_reason: Open[TraceStopReason]
    erased: bool = Field(False, description="A document that it touched was deleted, and its prose with it.")


class Trace(TraceSummary):
    request: dict[str, Any] = Field(description="Without inline documents.")
    request_id: str | None = None
    model: str | None = None
    prompt_version: str | None = None
    embedder: str | None = None
    reranker: str | None = None
    cached_from: str | None = Field(None, description="The trace of the run whose results were used again.")
    turns: list[Turn] = []
    results: list[TraceResult] = []
    usage: RetrieveUsage = RetrieveUsage()
    warnings: list[Notice] = []
    answer: AnswerResponse | None = None


class TraceList(Output):
    traces: list[TraceSummary]
    next_cursor: str | None = None
