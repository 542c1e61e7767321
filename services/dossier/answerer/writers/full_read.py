"""Read a whole Scope for what the search did not find. Only this can show that something is absent."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from dossier.answerer import metrics, prompts
from dossier.answerer.checks.verdict import Verdict
from dossier.answerer.markup.parsing import parse
from dossier.answerer.passages import passages, place, prompt_size, scope_pages, unreadable, versions, windows
from dossier.answerer.upstream import asking_retriever
from dossier.answerer.writers.assignment import Assignment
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
        self._metered = assignment.metered
        self._composition = assignment.composition

    async def look_for(self, missing: str, already_read: Sequence[Result]) -> Findings:
        """Never raises for a failure of the retriever or the model: it warns, and the read is not complete."""
        tokens, most = self._assignment.retrieval.scope.tokens, self._assignment.settings.full_read_tokens
        if tokens > most:
            message = f"The Scope has {tokens} tokens, and only one of up to {most} is read whole. Narrow it."
            self._composition.warn("scope_too_large", message)
            return Findings()
        with time_stage("full_read"):
            findings = await self._read(missing, already_read)
        metrics.FULL_READS.labels("complete" if findings.complete else "partial").inc()
        return findings

    async def _read(self, missing: str, already_read: Sequence[Result]) -> Findings:
        if (documents := await self._documents()) is None:
            return Findings()
        everything = [passage for document in documents for passage in passages(document)]
        if self._changed(documents, everything):
            return Findings()
        if set(map(place, everything)) <= set(map(place, already_read)):
            parts = [Findings(tuple(everything), complete=True)]
        else:
            parts = await self._read_windows(everything, prompts.window_task(missing))
        gaps = unreadable(documents)
        for gap in gaps:
            self._composition.warn(gap.code, gap.message)
        return Findings(
            read=tuple(passage for part in parts for passage in part.read),
            leads=tuple(passage for part in parts for passage in part.leads),
            verdicts=tuple(verdict for part in parts for verdict in part.verdicts),
            complete=all(part.complete for part in parts) and not gaps and await self._still_current(documents),
        )

    async def _documents(self) -> list[Document] | None:
        try:
            async with asking_retriever(self._metered.deadline):
                pages = [page async for page in scope_pages(self._assignment.retriever, self._request)]
        except DossierError as error:
            self._composition.warn("full_read_failed", f"The Scope could not be fetched. {error.detail}")
            return None
        if any(page.totals != self._assignment.retrieval.scope for page in pages):
            self._warn_changed()
            return None
        return [document for page in pages for document in page.documents]

    def _changed(self, documents: Sequence[Document], everything: Sequence[Result]) -> bool:
        """Whether this is not the Scope that was searched."""
        searched = {place(result)[:3] for result in self._assignment.retrieval.results}
        changed = len(everything) != self._assignment.retrieval.scope.chunks or not searched <= versions(documents)
        if changed:
            self._warn_changed()
        return changed

    async def _still_current(self, documents: Sequence[Document]) -> bool:
        now = documents if self._request.documents is not None else await self._documents()
        if now is not None and versions(now) != versions(documents):
            self._warn_changed()
            return False
        return now is not None

    def _warn_changed(self) -> None:
        self._composition.warn("document_changed", "A document of the Scope changed while it was read. Ask again.")

    async def _read_windows(self, everything: Sequence[Result], task: str) -> list[Findings]:
        cut = windows(everything, self._assignment.settings.read_window_tokens)
        framing = prompt_tokens(prompts.SYSTEM, [Message("user", prompts.question_prompt(self._request, {}, task))])
        needed = framing * len(cut) + sum(map(prompt_size, everything))
        if not self._metered.affords(needed):
            message = f"Reading the whole Scope takes about {needed} tokens, which would pass the token ceiling."
            self._composition.warn(CeilingError.code, message)
            return [Findings()]
        self._composition.emit(ProgressEvent(stage="reading", done=0, total=len(cut)))
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._read_window(window, task)) for window in cut]
            for done, finished in enumerate(asyncio.as_completed(tasks), 1):
                await finished
                self._composition.emit(ProgressEvent(stage="reading", done=done, total=len(cut)))
        return [task.result() for task in tasks]

    async def _read_window(self, window: dict[int, Result], task: str) -> Findings:
        asked = Message("user", prompts.question_prompt(self._request, window, task))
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
        passed = tuple(verdict for verdict in verdicts if verdict.passed)
        return Findings(tuple(window.values()) if conclusive else (), leads, passed, conclusive)
