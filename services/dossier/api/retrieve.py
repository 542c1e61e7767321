"""`POST /retrieve`."""

from typing import Literal

from pydantic import Field

from dossier.api import limits
from dossier.api.base import Notice, Output, Question
from dossier.api.documents import Metadata
from dossier.api.scope import ScopeFields, ScopeTotals

PolicyName = Literal["context1", "builtin", "single"]
StopReason = Literal["concluded", "turn_limit", "token_limit", "deadline", "malformed_output", "engine_error"]


class RetrieveRequest(ScopeFields):
    query: Question
    top_k: int = Field(8, ge=1, le=limits.TOP_K)
    policy: PolicyName | None = Field(None, description="Default: `context1` where vLLM is set, or else `builtin`.")
    rollouts: int = Field(1, ge=1, le=limits.ROLLOUTS, description="Parallel episodes, fused by RRF.")
    fill: bool = Field(False, description="Top up to `top_k` from chunks that were seen but not selected.")
    deadline_s: float = Field(60, gt=0, le=limits.DEADLINE_SECONDS)
    cache: bool = True
    stream: bool = False

    model_config = {
        "json_schema_extra": {
            "examples": [{"query": "If I resign tomorrow, what happens to my bonus?", "collections": ["hr"]}]
        }
    }


class ChunkRef(Output):
    """Where a chunk stands, without its text."""

    chunk_id: str
    collection: str | None = Field(description="Null for a document sent inline.")
    document_id: str
    version: str
    title: str | None = None
    section: str | None = None
    page: int | None = None
    start: int = Field(description="In code points of the document's text.")
    end: int


class Result(ChunkRef):
    metadata: Metadata = {}
    text: str = Field(description="The document's `text[start:end]`.")
    context: str | None = Field(None, description="What the text needs beside it, such as a split table's header.")
    selected: bool = Field(True, description="False where `fill` or a fallback ranking added it.")
    justification: str | None = None


class RetrieveUsage(Output):
    turns: int = 0
    tool_calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    peak_context_tokens: int = 0
    seconds: float = 0.0


class RetrieveResponse(Output):
    trace_id: str
    policy: PolicyName
    cached: bool = False
    stop_reason: StopReason
    results: list[Result]
    scope: ScopeTotals
    usage: RetrieveUsage
    warnings: list[Notice] = []
