"""What all `context1` episodes share: the prompt, the vocabulary and the replicas."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from dossier.retriever.agent.episode import Episode
from dossier.retriever.policies.context1.harmony import Harmony
from dossier.retriever.policies.context1.policy import Context1Policy
from dossier.retriever.policies.context1.pool import Pool
from dossier.retriever.policies.context1.prompt import load_prompt
from dossier.retriever.policies.context1.replica import Replica, new_client
from dossier.retriever.policies.context1.settings import Context1Settings


@dataclass(frozen=True)
class Engine:
    harmony: Harmony
    pool: Pool
    settings: Context1Settings

    @contextmanager
    def policy(self, episode: Episode, cache_salt: str | None) -> Iterator[Context1Policy]:
        with self.pool.lease(cache_salt) as lease:
            yield Context1Policy(self.harmony, lease, self.settings, episode)


@asynccontextmanager
async def open_engine(settings: Context1Settings) -> AsyncIterator[Engine]:
    """vLLM need not be up yet."""
    harmony = await asyncio.to_thread(Harmony, load_prompt(settings.prompt_file), settings.reasoning_effort)
    async with new_client(settings) as http:
        pool = Pool([Replica(url, http, settings) for url in settings.vllm_urls])
        watcher = asyncio.create_task(pool.watch())
        try:
            yield Engine(harmony, pool, settings)
        finally:
            watcher.cancel()
            await asyncio.wait([watcher])
