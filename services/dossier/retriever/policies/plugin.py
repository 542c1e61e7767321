"""All that serving knows of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from dossier.api.health import DependencyState
from dossier.api.retrieve import PolicyName
from dossier.retriever.agent.budget import Budget, Unbounded
from dossier.retriever.agent.episode import Episode
from dossier.retriever.agent.policy import EngineError, Policy
from dossier.retriever.agent.settings import LoopSettings

LOCAL_LANE = "local"
_LOCAL_EPISODES = 4


class Plugin(ABC):
    name: PolicyName
    lane = LOCAL_LANE
    """The queue that its episodes wait in. Each model has its own, so that nobody else waits for it."""
    model: str | None = None
    """The language model that chooses. Without one, rollouts would all be alike."""
    prompt_version: str | None = None
    leaves_machine = False
    """Whether text may go to someone else's server, which a local-only collection's must not."""
    hands_over = False
    """Whether concluding with nothing passes the request on to the policy that has a model."""

    @property
    def reported_name(self) -> PolicyName:
        """For responses and traces. What isn't handed over was one search, and old clients can read that name."""
        return "single" if self.hands_over else self.name

    @abstractmethod
    def open(self, episode: Episode, cache_salt: str | None) -> AbstractContextManager[tuple[Policy, Budget]]:
        """Who chooses the actions of one episode, and how much it can be shown."""

    @abstractmethod
    def slots(self) -> int:
        """Episodes that its lane may run at once, now."""

    def watch_slots(self, on_change: Callable[[], None]) -> None:
        """Have `on_change` called whenever `slots` may have changed."""
        return

    async def fault(self, patience: float) -> EngineError | None:
        """Why it can't serve, where that can be known within `patience` seconds."""
        return None

    async def readiness(self, patience: float) -> dict[str, DependencyState]:
        return {}


class LocalPlugin(Plugin):
    """A policy that needs no language model."""

    def __init__(
        self, name: PolicyName, policy: Callable[[], Policy], settings: LoopSettings, *, hands_over: bool = False
    ) -> None:
        self.name = name
        self.hands_over = hands_over
        self._policy = policy
        self._settings = settings

    @contextmanager
    def open(self, episode: Episode, cache_salt: str | None) -> Iterator[tuple[Policy, Budget]]:
        yield self._policy(), Budget(self._settings, Unbounded())

    def slots(self) -> int:
        return self._settings.max_episodes or _LOCAL_EPISODES
