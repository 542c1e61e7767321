"""Plays questions with the loop, tools and budget that serve, and scores them as `dossier eval` does."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dossier.evaluation.asking import Options
from dossier.evaluation.episodes import episode_metrics, split_episodes
from dossier.evaluation.gold import AnswerKey
from dossier.retriever.agent.budget import Budget
from dossier.retriever.agent.episode import Episode
from dossier.retriever.agent.loop import run_episode
from dossier.retriever.policies.context1.harmony import Harmony
from dossier.retriever.policies.context1.policy import Context1Policy
from dossier.retriever.policies.context1.settings import Context1Settings
from dossier.retriever.search.hybrid import SearchSession
from dossier.retriever.serving.record import Record
from dossier.training.search_model.parts import Part, split
from dossier.training.search_model.sampler import Sampler
from dossier.training.workbench import Workbench

_TOP_K = Options().top_k


@dataclass(frozen=True)
class Rollout:
    parts: list[Part]
    metrics: dict[str, float]
    """By the names of `dossier eval`. `prune_accuracy` is there only if it pruned."""


@dataclass(frozen=True)
class Player:
    workbench: Workbench
    harmony: Harmony
    settings: Context1Settings

    async def play(self, model: Any, keys: Sequence[AnswerKey]) -> list[Rollout]:
        """One episode for each key. Those of one question share their searches' scores, as a request's rollouts do."""
        tasks = {key.task.id: key.task for key in keys}
        sessions = {name: await self.workbench.session(task) for name, task in tasks.items()}
        sampler, was_training = Sampler(model, self.settings, len(keys)), model.training
        model.eval()
        try:
            async with asyncio.TaskGroup() as group:
                playing = [
                    group.create_task(self._episode(key, sessions[key.task.id], sampler, number))
                    for number, key in enumerate(keys)
                ]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            model.train(was_training)
        return [task.result() for task in playing]

    async def _episode(self, key: AnswerKey, session: SearchSession, sampler: Sampler, number: int) -> Rollout:
        # No deadline: the reward must not depend on how fast this machine samples.
        episode, record = Episode(key.task.text, _TOP_K, session.scope, session, math.inf), Record("context1")
        with sampler.seat(number) as seat:
            policy = Context1Policy(self.harmony, seat, self.settings, episode)
            await run_episode(episode, policy, Budget(self.settings, policy.transcript), record.events.append)
        played = split_episodes(record.turns, [])
        recall = key.recall([chunk for each in played for chunk in each.selected])
        metrics = episode_metrics(key, played) | {"recall": recall, "turns": len(record.turns)}
        return Rollout(split(episode.exchanges), metrics)
