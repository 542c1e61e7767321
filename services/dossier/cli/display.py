"""Responses, events and traces, for people to read."""

import json
from collections.abc import Iterable
from textwrap import shorten

from dossier.api.answer import AnswerResponse, Claim
from dossier.api.base import Notice
from dossier.api.events import ActionEvent, Event, ObservationEvent
from dossier.api.retrieve import ChunkRef, Result, RetrieveResponse
from dossier.api.traces import Trace
from dossier.cli.terminal import show

_REASONING_CHARACTERS = 240
_GREP_TOOL = "grep_corpus"
_STATUSES = {
    "answered": "every claim passed its checks",
    "partial": "part of the question is unanswered, or a claim is doubtful",
    "extractive": "the conclusion is yours to draw",
    "not_found": "nothing was found, which does not mean that it isn't there",
    "absent": "every chunk in scope was read, and the answer is not there",
    "unverified": "a claim failed its checks",
    "incomplete": "the answer model was cut off or refused",
}
_UNCHECKED = "every quote is in its source, but what the claims make of them was not checked"


def show_event(event: Event, *, detailed: bool = False) -> None:
    """The searches made, and with `detailed` all the reasoning, each pattern and every chunk."""
    if isinstance(event, ActionEvent) and (event.calls or detailed):
        show(f"Turn {event.turn}" + (f" of rollout {event.rollout + 1}" if event.rollout else ""), "bold")
        if event.reasoning:
            reasoning = event.reasoning.strip() if detailed else shorten(event.reasoning, _REASONING_CHARACTERS)
            show(reasoning, "italic", indent=2)
        # A pattern that code built can fill a screen.
        patterns = [] if detailed else [call for call in event.calls if call.tool == _GREP_TOOL]
        for call in event.calls:
            if call not in patterns:
                arguments = " ".join(json.dumps(value, ensure_ascii=False) for value in call.arguments.values())
                show(f"{call.tool} {arguments}", "cyan", indent=2)
        if patterns:
            show(f"{_GREP_TOOL} ({len(patterns)} {'pattern' if len(patterns) == 1 else 'patterns'})", "cyan", indent=2)
    elif isinstance(event, ObservationEvent) and detailed:
        for result in event.results:
            outcome = f"{len(result.pruned)} pruned" if result.pruned else f"{len(result.chunks)} found"
            show(f"{result.tool}: {result.error or outcome}", "red" if result.error else "", indent=2)
            for chunk in result.chunks:
                show(_place(chunk), "dim", indent=4)
        if event.budget:
            show(f"{event.budget.used} tokens of {event.budget.soft}", "dim", indent=2)


def show_retrieval(response: RetrieveResponse) -> None:
    for rank, result in enumerate(response.results, 1):
        show(f"\n{rank}. {_place(result)}" + ("" if result.selected else " (not selected)"), "bold")
        if result.justification:
            show(result.justification, "italic", indent=3)
        show(result.text.strip(), indent=3)
        _show_changes(result)
    if not response.results:
        show("\nNothing was found.")
    show()
    _show_warnings(response.warnings)
    _show_summary(response, response.usage.seconds)


def show_answer(response: AnswerResponse) -> None:
    unchecked = response.status == "answered" and response.support == "unchecked"
    show(f"\nAnswer ({response.status}: {_UNCHECKED if unchecked else _STATUSES.get(response.status, '')})", "bold")
    show(response.answer)
    if response.missing:
        show(f"\nNot found: {response.missing}", "yellow")
    for conflict in response.conflicts:
        show(f"\nSources disagree: {conflict.text} {conflict.citations}", "yellow")
    for claim in response.claims:
        _show_verdict(claim)
    if response.citations:
        show("\nSources", "bold")
    for citation in response.citations:
        show(f"[{citation.number}] {_place(citation)}")
        if response.status != "extractive":  # there the answer is the quotes
            show(f"“{' '.join(citation.quote.split())}”", "dim", indent=4)
    show()
    _show_warnings(response.warnings)
    show(f"Read {response.coverage.chunks_read} of {response.coverage.chunks_in_scope} chunks in scope.", "dim")
    _show_summary(response.retrieval, response.usage.seconds)


def show_trace(trace: Trace) -> None:
    show(trace.query or "(erased: a document that this search touched was deleted)", "bold")
    where = ", ".join(trace.collections) or "inline documents"
    show(f"{trace.created_at:%Y-%m-%d %H:%M:%S} UTC, {where}, policy {trace.policy}, {trace.stop_reason}\n", "dim")
    if trace.cached_from:
        show(f"The results are those of the trace {trace.cached_from}.")
    for turn in trace.turns:
        show_event(turn.action, detailed=True)
        if turn.observation:
            show_event(turn.observation, detailed=True)
    show("\nResults", "bold")
    for rank, result in enumerate(trace.results, 1):
        show(f"{rank}. {_place(result)}" + ("" if result.selected else " (not selected)"))
        if result.justification:
            show(result.justification, "italic", indent=3)
    if trace.answer:
        show_answer(trace.answer)
    else:
        _show_warnings(trace.warnings)


def _show_verdict(claim: Claim) -> None:
    if not claim.checks_passed or claim.support == "doubtful":
        label = "Doubtful" if claim.checks_passed else f"Failed ({', '.join(claim.problems)})"
        show(f"\n{label}: {claim.text}", "yellow" if claim.checks_passed else "red")
        for finding in claim.findings:
            show(finding.message, indent=2)
    if claim.derived:
        show(f"\nWorked out, not quoted: {', '.join(claim.derived)}", "yellow")


def _show_changes(result: Result) -> None:
    if successor := result.superseded_by:
        show(f"Superseded by {successor.document_id}.", "yellow", indent=3)
    for label, changes in (("Changed", result.changed_by), ("Will be changed", result.upcoming)):
        for change in changes:
            day = f" on {change.effective_date}" if change.effective_date else ""
            show(f"{label}{day} by {change.document_id}: {' '.join(change.text.split())}", "yellow", indent=3)


def _place(chunk: ChunkRef) -> str:
    page = f"page {chunk.page}" if chunk.page else None
    return ", ".join(filter(None, [chunk.document_id, chunk.section, page]))


def _show_warnings(warnings: Iterable[Notice]) -> None:
    for warning in warnings:
        show(f"Warning ({warning.code}): {warning.message}", "yellow")


def _show_summary(response: RetrieveResponse, seconds: float) -> None:
    how = "from the cache" if response.cached else f"turns: {response.usage.turns}"
    show(f"Policy {response.policy}, {response.stop_reason}, {how}, {seconds:.1f} s. Trace {response.trace_id}", "dim")
