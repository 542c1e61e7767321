"""Context-1's replicas: which are up, and which one an episode uses."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx2
from prometheus_client import Gauge

from dossier.retriever.agent.metrics import FALLBACKS
from dossier.retriever.agent.policy import EngineError
from dossier.retriever.policies.context1.replica import Enough, Pace, Replica
from dossier.retriever.policies.context1.wire import Completion, RejectedError

logger = logging.getLogger(__name__)

REPLICAS = Gauge("dossier_engine_replicas", "Replicas of Context-1, by whether they answer.", ["state"])
REPLICAS.labels("up")
REPLICAS.labels("down")

WATCH_SECONDS = 3.0
STOPPED = "Context-1's server has stopped answering or generating. See its log."


@dataclass(eq=False)
class Member:
    number: int
    replica: Replica
    episodes: int = 0
    fault: EngineError | None = None
    checking: asyncio.Task[None] | None = None
    waits: set[asyncio.Timeout] = field(default_factory=set)
    """One for each completion in flight. Expiring it gives that completion up."""

    @property
    def silent(self) -> bool:
        """It failed by timing out, so asking again would keep a request waiting."""
        return self.fault is not None and isinstance(self.fault.__cause__, httpx2.TimeoutException | TimeoutError)

    async def complete(self, completion: Completion, cache_salt: str | None, enough: Enough) -> None:
        try:
            async with asyncio.timeout(None) as wait:
                self.waits.add(wait)
                try:
                    await self.replica.complete(completion, cache_salt, enough)
                finally:
                    self.waits.discard(wait)
        except TimeoutError as error:
            raise EngineError(STOPPED) from error


class Pool:
    def __init__(self, replicas: Sequence[Replica]) -> None:
        self._members = [Member(number, replica) for number, replica in enumerate(replicas, start=1)]
        self._by_last_use = list(self._members)
        self.on_change: Callable[[], None] = lambda: None
        """Called when the number of replicas that are up may have changed."""

    @property
    def size(self) -> int:
        return len(self._members)

    @property
    def up(self) -> int:
        return sum(member.fault is None for member in self._members)

    async def watch(self) -> None:
        """Until cancelled, notice replicas that die while idle, and those that come back."""
        await asyncio.gather(*map(self._watch, self._members))

    async def fault(self, patience: float) -> EngineError | None:
        """Why no replica can serve, or None if one can. Asks them, for `patience` seconds, unless one is at work."""
        if any(member.episodes and not member.fault for member in self._members):
            return None
        checks = {self._check(member): member for member in self._members if not member.silent}
        while checks:
            done, _ = await asyncio.wait(checks, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if not done or any(checks.pop(task).fault is None for task in done):
                break
        return None if self.up else self._members[0].fault

    @contextmanager
    def lease(self, cache_salt: str | None) -> Iterator["Lease"]:
        lease = Lease(self, self.take(tried=[]) or self._take_anyway(), cache_salt)
        try:
            yield lease
        finally:
            lease.member.episodes -= 1

    def take(self, tried: Sequence[Member]) -> Member | None:
        """The least loaded replica that is up. Of equals, the one used longest ago."""
        choices = [member for member in self._by_last_use if not member.fault and member not in tried]
        return self._take(min(choices, key=lambda member: member.episodes)) if choices else None

    def mark(self, member: Member, fault: EngineError | None) -> None:
        if fault and not member.fault:
            logger.warning("Context-1 replica %d is down (%s)", member.number, type(fault.__cause__ or fault).__name__)
        elif member.fault and not fault:
            logger.info("Context-1 replica %d is up", member.number)
        member.fault = fault
        REPLICAS.labels("up").set(self.up)
        REPLICAS.labels("down").set(self.size - self.up)
        self.on_change()

    def _take_anyway(self) -> Member:
        """All went down while the episode was queued. One that fails quickly is worth a try, as it may be back."""
        for member in self._members:
            if not member.silent:
                return self._take(member)
        raise EngineError(STOPPED)

    def _take(self, member: Member) -> Member:
        member.episodes += 1
        self._by_last_use.remove(member)
        self._by_last_use.append(member)
        return member

    async def _watch(self, member: Member) -> None:
        try:
            while True:
                await asyncio.wait([self._check(member)])
                await asyncio.sleep(WATCH_SECONDS)
        finally:
            if member.checking:
                member.checking.cancel()

    def _check(self, member: Member) -> asyncio.Task[None]:
        """One health check at a time, shared by everyone who waits for it."""
        if member.checking is None or member.checking.done():
            member.checking = asyncio.create_task(self._ask(member))
        return member.checking

    async def _ask(self, member: Member) -> None:
        try:
            await member.replica.check()
        except EngineError as error:
            self.mark(member, error)
            # A host that freezes or loses power closes no connection, so its episodes would wait out their deadlines.
            # With no other replica to move to, giving up costs them their search, and so needs the longer silence.
            while member.silent and (self.up or member.replica.stuck) and member.waits:
                member.waits.pop().reschedule(0)
        else:
            self.mark(member, None)


class Lease:
    """An episode's hold on one replica, whose prefix cache has its conversation. It moves only if that one fails."""

    def __init__(self, pool: Pool, member: Member, cache_salt: str | None) -> None:
        self.member = member
        self._pool = pool
        self._cache_salt = cache_salt

    @property
    def pace(self) -> Pace:
        return self.member.replica.pace

    async def complete(self, completion: Completion, enough: Enough) -> None:
        tried: list[Member] = []
        while True:
            try:
                return await self.member.complete(completion, self._cache_salt, enough)
            except EngineError as error:
                if not isinstance(error, RejectedError):
                    self._pool.mark(self.member, error)
                tried.append(self.member)
                if (other := self._pool.take(tried)) is None:
                    raise
            FALLBACKS.labels("replica").inc()
            self.member.episodes -= 1
            self.member = other
            completion.tokens, completion.finish_reason = [], None
