"""What a trace rests on, and so whether it is still true."""

from collections.abc import Callable
from typing import Any

from dossier.api.outdated import Outdated
from dossier.api.scope import ScopeFields
from dossier.api.traces import Trace
from dossier.retriever.index.chunk import DocumentKey
from dossier.retriever.index.freshness import Basis, is_unchanged, why_outdated, with_relatives
from dossier.retriever.index.selection import Criteria
from dossier.retriever.index.snapshot import Snapshot

Naming = Callable[[str, Criteria, Snapshot, int], list[DocumentKey]]
"""What a query names now, and what has come since a write and mentions those names. Empty where it names nothing."""


def why_trace_outdated(trace: Trace, sequence: int, snapshot: Snapshot, naming: Naming) -> list[Outdated]:
    """An answer rests on what it cites, and on its whole Scope where it lacks something or surveys many contracts.

    One that read only the contracts that its question names rests on those. A search alone rests on its results.
    """
    if trace.erased or not trace.collections:
        return []
    criteria = Criteria.of(ScopeFields.within(trace.request))
    day = criteria.as_of or trace.created_at.astimezone().date()
    if is_unchanged(snapshot, criteria, sequence, day):
        return []
    if (answer := trace.answer) is None:
        versions = named_versions([result.model_dump() for result in trace.results])
        return why_outdated(snapshot, Basis(criteria, sequence, day, versions, versions.keys()))

    cited = {(each.collection, each.document_id) for each in answer.citations}
    passages = [each for each in answer.retrieval.results if (each.collection, each.document_id) in cited]
    versions = named_versions([each.model_dump() for each in (*passages, *answer.citations)])
    # The answer is the caller's own text, and must not draw out news of collections that it may not read.
    versions = {name: version for name, version in versions.items() if name[0] in trace.collections}
    of_scope = not cited or answer.missing is not None or trace.request.get("spread", False)
    read, then = {(each.collection, each.document_id) for each in answer.absent_from}, answer.retrieval.scope
    named = naming(trace.query, criteria, snapshot, sequence) if trace.query and 0 < len(read) < then.documents else []
    speaks_for = criteria.only([*named, *with_relatives(snapshot, read)]) if named else criteria if of_scope else None
    reasons = why_outdated(snapshot, Basis(criteria, sequence, day, versions, cited, speaks_for=speaks_for))
    if speaks_for and criteria.where and not reasons:
        now = snapshot.select(criteria)
        if set(named) - read if named else (len(now.entries), now.tokens) != (then.documents, then.tokens):
            return [Outdated(code="scope_changed", message="Other documents match the filter now.")]
    return reasons


def named_versions(body: Any) -> dict[DocumentKey, str]:
    """Of every passage in some JSON, at any depth, so that no new field that quotes a document is overlooked."""
    found: dict[DocumentKey, str] = {}
    waiting = [body]
    for value in waiting:
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            waiting += (item for key, item in value.items() if key != "metadata")
            collection, name, version = map(value.get, ("collection", "document_id", "version"))
            if isinstance(collection, str) and isinstance(name, str) and isinstance(version, str):
                found[collection, name] = version
    return found
