"""Read a whole Scope for what the search did not find. Only this can show that something is absent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from dossier.answerer import metrics, prompts
from dossier.answerer.answers.assignment import Assignment
from dossier.answerer.answers.outdated import TermsInForce
from dossier.answerer.answers.parsing import parse
from dossier.answerer.checks.verdict import Verdict
from dossier.answerer.evidence.sources import Sources, passages, place, unreadable, versions
from dossier.answerer.evidence.whole_scope import Contents, WholeScope, WindowReader
from dossier.api.documents import Document
from dossier.api.errors import DependencyError, DossierError
from dossier.api.events import ProgressEvent
from dossier.api.retrieve import Result
from dossier.messages.metered import CeilingError
from dossier.messages.model import Message, prompt_tokens
from dossier.text.negation import asserts_absence
from dossier.web.metrics import time_stage


@dataclass(frozen=True)
class Findings:
    read: tuple[Result, ...] = ()
    leads: tuple[Result, ...] = ()
    """The passages that the model pointed at, whether or not it quoted them well."""
    verdicts: tuple[Verdict, ...] = ()
    """The claims that passed."""
    complete: bool = False


class FullRead:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._request = assignment.request
        self._today = assignment.today
        self._metered = assignment.metered
        self._composition = assignment.composition
        self._scope = WholeScope(assignment.retriever, assignment.request, assignment.metered.deadline)

    async def look_for(self, task: str, already_read: Sequence[Result]) -> Findings:
        """Never raises for a failure of the retriever or the model: it warns, and the read is not complete."""
        tokens, most = self._assignment.retrieval.scope.tokens, self._assignment.settings.full_read_tokens
        if tokens > most:
            message = f"The Scope has {tokens} tokens, and only one of up to {most} is read whole. Narrow it."
            self._composition.warn("scope_too_large", message)
            return Findings()
        with time_stage("full_read"):
            findings = await self._read(task, already_read)
        metrics.FULL_READS.labels("complete" if findings.complete else "partial").inc()
        return findings

    async def _read(self, task: str, already_read: Sequence[Result]) -> Findings:
        try:
            contents = await self._scope.fetch()
        except DossierError as error:
            self._composition.warn("full_read_failed", f"The Scope could not be fetched. {error.detail}")
            return Findings()
        documents = contents.documents
        everything = [passage for document in documents for passage in passages(document)]
        if not self._is_what_was_searched(contents, len(everything)):
            return Findings()
        if set(map(place, everything)) <= set(map(place, already_read)):
            parts = [Findings(tuple(everything), complete=True)]
        else:
            parts = await self._read_windows(everything, task)
        gaps = unreadable(documents)
        for gap in gaps:
            self._composition.warn(gap.code, gap.message)
        chunks = set(map(place, everything))
        return Findings(
            read=tuple(passage for part in parts for passage in part.read if place(passage) in chunks),
            leads=tuple(passage for part in parts for passage in part.leads),
            verdicts=tuple(verdict for part in parts for verdict in part.verdicts),
            complete=all(part.complete for part in parts) and not gaps and await self._still_current(documents),
        )

    def _is_what_was_searched(self, contents: Contents, chunks: int) -> bool:
        retrieval = self._assignment.retrieval
        searched = {place(result)[:3] for result in retrieval.results}
        same_size = contents.totals == retrieval.scope and chunks == retrieval.scope.chunks
        return self._unchanged(same_size and searched <= versions(contents.documents))

    async def _still_current(self, documents: Sequence[Document]) -> bool:
        try:
            return self._unchanged(await self._scope.still_is(documents))
        except DossierError as error:
            self._composition.warn("full_read_failed", f"Whether the Scope has changed is unknown. {error.detail}")
            return False

    def _unchanged(self, same: bool) -> bool:
        if not same:
            self._composition.warn("document_changed", "A document of the Scope changed while it was read. Ask again.")
        return same

    async def _read_windows(self, everything: Sequence[Result], task: str) -> list[Findings]:
        try:
            return await WindowReader(self._metered, self._assignment.settings.read_window_tokens).read(
                everything,
                prompt_tokens(
                    prompts.SYSTEM, [Message("user", prompts.question_prompt(self._request, self._today, {}, task))]
                ),
                partial(self._read_window, task=task),
                lambda done, total: self._composition.emit(ProgressEvent(stage="reading", done=done, total=total)),
            )
        except CeilingError as error:
            self._composition.warn(error.code, error.detail)
            return [Findings()]

    async def _read_window(self, window: Sources, task: str) -> Findings:
        asked = Message("user", prompts.question_prompt(self._request, self._today, window, task))
        try:
            reply = await self._metered.ask(prompts.SYSTEM, [asked])
        except (CeilingError, DependencyError) as error:
            self._composition.warn("full_read_failed", f"Part of the Scope was not read. {error.detail}")
            return Findings()
        statements, parser = parse(reply.text)
        verdicts = await self._assignment.checker.check_all(statements, window)
        cited = [cite.source for statement in statements for cite in statement.cites]
        leads = tuple(passage for number, passage in window.items() if number in cited)
        # Silence is not "nothing here", and nor is a sentence that may be a finding without its cite.
        denies = all(asserts_absence(statement.text) for statement in statements)
        conclusive = reply.finished and bool(leads or (parser.reported_missing and denies))
        if not conclusive:
            message = "Part of the Scope was not read: the model's reply was cut off, or gave no verdict."
            self._composition.warn("full_read_failed", message)
        terms = TermsInForce(self._request.query, self._today, tuple(window.values()))
        passed = tuple(verdict for verdict in await terms.check_all(verdicts) if verdict.passed)
        return Findings(tuple(window.values()) if conclusive else (), leads, passed, conclusive)
