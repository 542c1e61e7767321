"""Answers that readers have marked, as tasks for `dossier eval`."""

from typing import Any

from dossier.api.traces import Mark, MarkedTask, Trace


def as_task(trace: Trace) -> MarkedTask:
    """By its latest mark, with all that the answer depended on: its Scope, day and instructions."""
    assert trace.answer is not None
    mark, answer = max(trace.marks, key=lambda each: each.at), trace.answer
    said = " ".join(claim.text for claim in answer.claims) or answer.answer
    named = trace.request.get("document_ids") or []
    task: dict[str, Any] = {
        "id": trace.id,
        "text": trace.query,
        "collection": trace.collections[0] if len(trace.collections) == 1 else None,
        "scope_doc_id": named[0] if len(named) == 1 else None,
        "scope_doc_ids": named if len(named) > 1 else None,
        "where": trace.request.get("where"),
        "instructions": trace.asked and trace.asked.instructions,
        "as_of": answer.retrieval.as_of,
        "provenance": _provenance(mark),
    }
    if mark.verdict != "right":
        return MarkedTask(**task, answer=mark.answer, wrong_answer=said)
    if not answer.citations:
        return MarkedTask(**task, absent=True)
    evidence = [{"doc_id": citation.document_id, "quote": citation.quote} for citation in answer.citations]
    return MarkedTask(**task, answer=mark.answer or said, evidence=evidence)


def _provenance(mark: Mark) -> str:
    return f"Marked {mark.verdict} by {mark.by or 'a reader'} on {mark.at:%Y-%m-%d}. {mark.note or ''}".strip()
