"""The routes that link documents, each as a `Call`."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal

from dossier.api.events import Emit
from dossier.api.facts import LinkKind
from dossier.api.links import (
    LinkEstimate,
    LinkRequest,
    LinkResponse,
    Pair,
    PairDecision,
    PairList,
    PairReading,
    PairState,
)
from dossier.client.wire import Call, body_of, path_of


def list_pairs(
    collection: str,
    *,
    state: PairState | Literal["open"] | None = None,
    document_id: str | None = None,
    limit: int | None = None,
    cursor: str | None = None,
) -> Call[PairList]:
    """One page of the pairs of documents that may be linked. By default, those that are unread or need a person."""
    params = {"state": state, "document_id": document_id, "limit": limit, "cursor": cursor}
    return Call("GET", path_of("collections", collection, "pairs"), PairList.model_validate_json, params=params)


def estimate_linking(
    collection: str, *, document_id: str | None = None, max_total_tokens: int | None = None
) -> Call[LinkEstimate]:
    """The pairs and tokens that `link_documents` would take."""
    path = path_of("collections", collection, "pairs", "estimate")
    body = body_of(LinkRequest, {"document_id": document_id, "max_total_tokens": max_total_tokens})
    return Call("POST", path, LinkEstimate.model_validate_json, json=body, timeout_s=None)


def link_documents(
    collection: str,
    *,
    document_id: str | None = None,
    max_total_tokens: int | None = None,
    on_event: Emit | None = None,
) -> Call[LinkResponse]:
    """Have the answer model read the unread pairs. Calling it again goes on where it stopped."""
    path = path_of("collections", collection, "pairs", "link")
    fields = {"document_id": document_id, "max_total_tokens": max_total_tokens, "stream": on_event is not None}
    body = body_of(LinkRequest, fields)
    return Call("POST", path, LinkResponse.model_validate_json, json=body, on_event=on_event, timeout_s=None)


def add_reading(collection: str, reading: PairReading | Mapping[str, Any]) -> Call[Pair]:
    """Keep what a model made of a pair. Words that don't stand in the documents raise `InvalidError`."""
    path = path_of("collections", collection, "pairs", "readings")
    return Call("POST", path, Pair.model_validate_json, json=body_of(PairReading, dict(reading)), timeout_s=None)


def decide_pair(
    collection: str,
    document_id: str,
    target_id: str,
    decision: Literal["accept", "dismiss", "reopen"],
    *,
    kind: LinkKind | None = None,
    clauses: Sequence[str] = (),
    effective_date: date | str | None = None,
) -> Call[Pair]:
    """Link the later document to its target, dismiss the pair for good, or take either back."""
    pair = {"document_id": document_id, "target_id": target_id, "decision": decision}
    body = body_of(PairDecision, pair | {"kind": kind, "clauses": clauses, "effective_date": effective_date})
    path = path_of("collections", collection, "pairs", "decisions")
    return Call("POST", path, Pair.model_validate_json, json=body, timeout_s=None)
