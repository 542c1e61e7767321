"""Reads documents whole for what the searches did not find. Only this can show that something is absent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from dossier.answerer import metrics, prompts
from dossier.answerer.answers.assignment import Assignment
from dossier.answerer.answers.parsing import parse
from dossier.answerer.answers.writer import SYSTEM
from dossier.answerer.evidence.conversation import Conversation
from dossier.answerer.evidence.sources import Sources, is_among, passages, place, sources_block, unreadable, versions
from dossier.answerer.evidence.whole_scope import WholeScope, WindowReader
from dossier.api.errors import DependencyError, DossierError
from dossier.api.events import ProgressEvent
from dossier.api.facts import AMENDMENT_HIDDEN
from dossier.api.retrieve import DocumentRef, Result
from dossier.llm.metered import CeilingError
from dossier.web.metrics import time_stage


@dataclass(frozen=True)
class Reading:
    read: Sequence[Result] = ()
    leads: Sequence[Result] = ()
    """The passages that the model pointed at, whether or not it quoted them well."""
    complete: bool = False
    documents: Sequence[DocumentRef] = ()


async def read_whole(job: Assignment, task: str, named: Sequence[DocumentRef], seen: Sequence[Result]) -> Reading:
    """All of a small Scope, or else the `named` documents, but for the passages that the writer has `seen`.

    It never raises for a failure of the retriever or the model: it warns, and the reading is not complete.
    """
    scope, tokens, most = job.request, job.retrieval.scope.tokens, job.settings.full_read_tokens
    if tokens > most:
        if not (named and most):
            message = f"The Scope has {tokens} tokens, and only one of up to {most} is read whole."
            job.composition.warn("scope_too_large", f"{message} Narrow it, or name the contract in the question.")
            return Reading()
        collections = scope.collections and sorted({each.collection for each in named if each.collection})
        ids = sorted({each.document_id for each in named})
        scope = scope.model_copy(update={"collections": collections, "document_ids": ids})
    with time_stage("full_read"):
        try:
            reading = await _read(job, WholeScope(job.retriever, scope, job.metered.deadline), task, seen)
        except DossierError as error:
            job.composition.warn(error.code if isinstance(error, CeilingError) else "full_read_failed", error.detail)
            reading = Reading()
    metrics.FULL_READS.labels("complete" if reading.complete else "partial").inc()
    return reading


async def _read(job: Assignment, scope: WholeScope, task: str, seen: Sequence[Result]) -> Reading:
    documents = (await scope.fetch()).documents
    everything = [passage for document in documents for passage in passages(document)]
    chunks = set(map(place, everything))
    is_all_seen = chunks <= set(map(place, seen))
    windows = await WindowReader(job.metered, job.settings.read_window_tokens).read(
        [] if is_all_seen else [passage for passage in everything if not is_among(passage, seen)],
        Conversation(job.metered, SYSTEM, job.question).tokens(task),
        partial(_read_window, job, task),
        lambda done, total: job.composition.emit(ProgressEvent(stage="reading", done=done, total=total)),
    )
    gaps = unreadable(documents)
    for notice in (
        *gaps,
        *(each for document in documents for each in document.doubts if each.code == AMENDMENT_HIDDEN),
    ):
        job.composition.warn(notice.code, notice.message)
    fetched = versions(documents)
    names = {version[:2] for version in fetched}
    searched = {place(each)[:3] for each in seen if place(each)[:2] in names or scope.scope is job.request}
    if not (unchanged := bool(documents) and searched <= fetched and await scope.still_is(documents)):
        job.composition.warn("document_changed", "A document of the Scope changed while it was read. Ask again.")
    return Reading(
        read=[passage for window in windows for passage in window.read if place(passage) in chunks],
        leads=[passage for window in windows for passage in window.leads if not is_among(passage, seen)],
        complete=all(window.complete for window in windows) and unchanged and not gaps,
        documents=[
            DocumentRef(collection=each.collection, document_id=each.id, title=each.title) for each in documents
        ],
    )


async def _read_window(job: Assignment, task: str, window: Sources) -> Reading:
    conversation = Conversation(job.metered, SYSTEM, sources_block(window, job.today), job.question, cached=False)
    try:
        reply = await conversation.ask(task)
        reading = _findings(reply.text, window)
        if reply.finished and reply.text.strip() and not reading.complete:
            again = await conversation.repair({reply.text.strip(): ()}, prompts.WORDING["repair_window"])
            reading = _findings(again, window)
    except (CeilingError, DependencyError) as error:
        job.composition.warn("full_read_failed", f"Part of the text was not read. {error.detail}")
        return Reading()
    if reply.finished and reading.complete:
        return reading
    message = f"Part of the text was not read: the model's reply {reply.shortfall or 'gave no verdict'}."
    job.composition.warn("full_read_failed", message)
    return Reading(leads=reading.leads)


def _findings(reply: str, window: Sources) -> Reading:
    """Silence is not "nothing here", and nor is a sentence that may be a finding without its cite."""
    statements, parser = parse(reply)
    cited = {cite.source for statement in statements for cite in statement.cites}
    leads = [passage for number, passage in window.items() if number in cited]
    return Reading(list(window.values()), leads, bool(leads or (parser.reported_missing and not statements)))
