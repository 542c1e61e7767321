"""Runs a request's episodes: admits them, gives each its policy, and falls back when vLLM is away."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from dossier.api.base import Notice
from dossier.api.errors import OverloadedError
from dossier.api.events import Emit
from dossier.api.retrieve import PolicyName, RetrieveRequest
from dossier.retriever.access import Caller
from dossier.retriever.agent.budget import Budget, Context, Unbounded
from dossier.retriever.agent.episode import Episode
from dossier.retriever.agent.loop import Ending, run_episode
from dossier.retriever.agent.metrics import FALLBACKS
from dossier.retriever.agent.policy import Policy
from dossier.retriever.policies.builtin import BuiltinPolicy
from dossier.retriever.policies.context1.engine import Engine
from dossier.retriever.policies.context1.replica import EngineError
from dossier.retriever.policies.single import SinglePolicy
from dossier.retriever.search.hybrid import SearchSession
from dossier.retriever.serving import metrics
from dossier.retriever.serving.admission import Lane, Ticket
from dossier.retriever.serving.record import Record
from dossier.retriever.serving.run import Run
from dossier.retriever.serving.selection import select
from dossier.retriever.serving.settings import ServingSettings


@dataclass(frozen=True)
class Job:
    request: RetrieveRequest
    caller: Caller
    session: SearchSession
    deadline: float


class Runner:
    def __init__(self, settings: ServingSettings, engine: Engine | None) -> None:
        self._settings = settings
        self._engine = engine
        # Apart, so that a search that needs no model never waits for the GPU.
        self.local = Lane("local", lambda: settings.max_episodes, settings.max_queue)
        self._lanes: dict[PolicyName, Lane] = {"builtin": self.local, "single": self.local}
        if engine:
            lane = Lane("model", lambda: settings.max_episodes * max(1, engine.pool.up), settings.max_queue)
            self._lanes["context1"] = lane
            engine.pool.on_change = lane.dispatch

    def start(self, job: Job, policy: PolicyName, fault: EngineError | None) -> Run:
        """`fault` is why vLLM can't serve, if that is known. Raises at once if the request can't be taken."""
        record = Record(policy)
        if fault and job.request.policy == "context1":
            raise EngineError(fault.detail)
        tickets = self._fall_back(job, record, fault) if fault else self._admit(job, policy)
        run = Run(record, partial(self._work, job, record, tickets))

        def release(_: object) -> None:
            for ticket in tickets:
                ticket.release()

        # A task that is cancelled before its first step never reaches a `finally`.
        run.task.add_done_callback(release)
        return run

    def _admit(self, job: Job, policy: PolicyName) -> list[Ticket]:
        # Only the model samples. The other policies would give the same list every time.
        episodes = job.request.rollouts if policy == "context1" else 1
        return self._lanes[policy].admit(
            job.caller.name, episodes if job.session.scope.totals.chunks else 0, job.deadline
        )

    def _fall_back(self, job: Job, record: Record, fault: EngineError) -> list[Ticket]:
        tickets = self._admit(job, "builtin")
        FALLBACKS.labels("engine_unavailable").inc()
        record.policy = "builtin"
        record.warnings.append(Notice(code="engine_unavailable", message=f"The builtin policy ran. {fault.detail}"))
        return tickets

    async def _work(self, job: Job, record: Record, tickets: list[Ticket], emit: Emit) -> None:
        if not tickets:
            message = "No document matches the collections, `document_ids` and `where`, so nothing was searched."
            record.warnings.append(Notice(code="empty_scope", message=message))
            return
        try:
            ended = await self._rollouts(job, record, tickets, emit)
        except EngineError as fault:
            if job.request.policy == "context1":
                raise
            tickets[:] = self._fall_back(job, record, fault)
            ended = await self._rollouts(job, record, tickets, emit)
        selection = await select(job.request, ended)
        record.stop_reason, record.results = selection.stop_reason, selection.results
        record.warnings += [warning for episode, _ in ended for warning in episode.warnings] + selection.warnings

    async def _rollouts(
        self, job: Job, record: Record, tickets: list[Ticket], emit: Emit
    ) -> list[tuple[Episode, Ending]]:
        """The episodes that ran. One that got no slot or no replica is lost, which is an error only if all are."""
        request, session = job.request, job.session
        episodes = [
            Episode(request.query, request.top_k, session.scope, session, job.deadline, rollout)
            for rollout in range(len(tickets))
        ]
        record.spendings = [episode.spending for episode in episodes]
        endings = await asyncio.gather(
            *(self._episode(job, record.policy, *pair, emit) for pair in zip(episodes, tickets, strict=True)),
            return_exceptions=True,
        )
        ended = [(episode, end) for episode, end in zip(episodes, endings, strict=True) if isinstance(end, Ending)]
        for error in (end for end in endings if isinstance(end, BaseException)):
            if not ended or not isinstance(error, OverloadedError | EngineError):
                raise error
            record.warnings.append(Notice(code="rollout_lost", message=f"One rollout did not run. {error.detail}"))
        return ended

    async def _episode(self, job: Job, name: PolicyName, episode: Episode, ticket: Ticket, emit: Emit) -> Ending:
        async with ticket.slot():
            began, stop_reason = time.monotonic(), "error"
            try:
                with self._policy(name, episode, job.caller) as (policy, context):
                    ending = await run_episode(episode, policy, Budget(self._settings, context), emit)
                stop_reason = ending.stop_reason
            except asyncio.CancelledError:
                stop_reason = "cancelled"
                raise
            finally:
                metrics.EPISODES.labels(name, stop_reason).inc()
            ticket.lane.observe(time.monotonic() - began, cut_short=stop_reason == "deadline")
        metrics.TURNS.labels(name).observe(len(episode.turns) + (ending.picks is not None))
        if name == "context1":
            metrics.CONTEXT_TOKENS.observe(episode.spending.peak_context_tokens)
        return ending

    @contextmanager
    def _policy(self, name: PolicyName, episode: Episode, caller: Caller) -> Iterator[tuple[Policy, Context]]:
        if self._engine and name == "context1":
            with self._engine.policy(episode, caller.cache_salt) as policy:
                yield policy, policy.transcript
        else:
            yield SinglePolicy() if name == "single" else BuiltinPolicy(), Unbounded()
