"""The fields of each request, as typed keyword arguments."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, TypedDict

from dossier.api.answer import Exchange
from dossier.api.documents import Metadata, NewDocument, NewLink, NewParty
from dossier.api.retrieve import PolicyName

Documents = Sequence[NewDocument | Mapping[str, Any]]


class ScopeOptions(TypedDict, total=False):
    collections: Sequence[str] | None
    documents: Documents | None
    document_ids: Sequence[str] | None
    where: Mapping[str, Any] | None
    as_of: date | str | None


class PatchOptions(TypedDict, total=False):
    metadata: Metadata
    parties: Sequence[NewParty | Mapping[str, Any]]
    effective_date: date | str | None
    links: Sequence[NewLink | Mapping[str, Any]]
    reset: Sequence[str]


class PageOptions(ScopeOptions, total=False):
    limit: int
    cursor: str | None


class RetrieveOptions(ScopeOptions, total=False):
    top_k: int
    policy: PolicyName | None
    rollouts: int
    fill: bool
    scores: bool
    deadline_s: float
    cache: bool


class AnswerOptions(RetrieveOptions, total=False):
    instructions: str | None
    history: Sequence[Exchange | Mapping[str, str]]
    max_total_tokens: int | None


class ExtractOptions(ScopeOptions, total=False):
    group_by: str | None
    by_family: bool
    rules: Sequence[str]
    instructions: str | None
    max_total_tokens: int | None
    deadline_s: float
