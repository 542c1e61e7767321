"""Episodes as training data: one JSON line each, with its turns, the text that it saw, its reward and its recording."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from dossier.api.errors import GoneError, NotFoundError
from dossier.api.retrieve import ChunkRef
from dossier.client import AsyncClient
from dossier.evaluation.asking import Attempt
from dossier.evaluation.episodes import reward
from dossier.evaluation.gold import AnswerKey


async def export_episodes(
    path: Path, client: AsyncClient, keys: Sequence[AnswerKey], attempts: Sequence[Attempt]
) -> None:
    scored = {key.task.id: key for key in keys if key.gold}
    texts = _ChunkTexts(client)
    with path.open("w", encoding="utf-8") as file:
        for attempt in attempts:
            if (key := scored.get(attempt.task_id)) is None:
                continue
            recordings = {each.rollout: each.model_dump(mode="json") for each in attempt.recordings}
            for episode in attempt.episodes:
                earned = reward(key, episode)
                line = {
                    "task": key.task.model_dump(mode="json", exclude_defaults=True),
                    "policy": attempt.policy,
                    "rollout": episode.rollout,
                    "models": attempt.models,
                    "reward": earned.total,
                    "reward_parts": asdict(earned),
                    "turns": [turn.model_dump(mode="json") for turn in episode.turns],
                    "selected": [chunk.chunk_id for chunk in episode.selected],
                    "chunks": {chunk.chunk_id: await texts.of(chunk) for chunk in episode.seen},
                    "recording": recordings.get(episode.rollout),
                }
                file.write(json.dumps(line) + "\n")


class _ChunkTexts:
    """A trace says only where each chunk stands."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._documents: dict[tuple[str, str], str | None] = {}

    async def of(self, chunk: ChunkRef) -> str | None:
        """None where its document was replaced or deleted during the run."""
        key = chunk.document_id, chunk.version
        if key not in self._documents:
            try:
                document = await self._client.get_document(chunk.collection or "", key[0], version=chunk.version)
                self._documents[key] = document.text
            except (GoneError, NotFoundError):
                self._documents[key] = None
        text = self._documents[key]
        return text and text[chunk.start : chunk.end]
