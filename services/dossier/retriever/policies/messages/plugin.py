"""What all `messages` episodes share: the client, its metrics and what is known of the model's pace."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from prometheus_client import Counter

from dossier.api.health import DependencyState
from dossier.llm.metered import MeteredModel
from dossier.llm.model import Model
from dossier.llm.role import Role
from dossier.retriever.agent.average import MovingAverage
from dossier.retriever.agent.budget import Budget
from dossier.retriever.agent.episode import Episode
from dossier.retriever.policies.messages.conversation import Conversation
from dossier.retriever.policies.messages.policy import MessagesPolicy
from dossier.retriever.policies.messages.prompt import PROMPT
from dossier.retriever.policies.messages.settings import SearcherSettings
from dossier.retriever.policies.plugin import Plugin

_ROLE = Role(
    "search model",
    "DOSSIER_SEARCHER",
    Counter("dossier_search_model_calls_total", "Calls of the messages policy's model.", ["outcome"]),
    Counter("dossier_search_model_tokens_total", "The tokens of the messages policy's model.", ["kind"]),
    Counter("dossier_search_model_cost_usd_total", "Its cost, from the configured prices."),
)


class MessagesPlugin(Plugin):
    name = "messages"
    lane = "messages"
    prompt_version = PROMPT.version
    leaves_machine = True

    def __init__(self, client: Model, settings: SearcherSettings) -> None:
        self.client = client
        self.model = client.name
        self._settings = settings
        self._limits = settings.searcher_limits()
        self._turn_seconds = MovingAverage()

    @contextmanager
    def open(self, episode: Episode, cache_salt: str | None) -> Iterator[tuple[MessagesPolicy, Budget]]:
        metered = MeteredModel(self.client, self._settings.searcher_max_total_tokens, episode.deadline, 1)
        conversation = Conversation(episode, self._limits.soft_budget)
        yield MessagesPolicy(metered, conversation, self._turn_seconds, episode), Budget(self._limits, conversation)

    def slots(self) -> int:
        return self._settings.searcher_max_episodes

    async def readiness(self, patience: float) -> dict[str, DependencyState]:
        """From the latest call, since a probe would be paid for."""
        failure = self.client.last_failure
        detail = f"Its latest call failed: {failure}." if failure else self.model
        return {"search_model": DependencyState(ok=failure is None, required=False, detail=detail)}


@asynccontextmanager
async def open_messages(settings: SearcherSettings) -> AsyncIterator[MessagesPlugin]:
    client = Model(settings.searcher_endpoint(), _ROLE)
    try:
        yield MessagesPlugin(client, settings)
    finally:
        await client.close()
