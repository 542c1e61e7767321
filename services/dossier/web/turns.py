"""Shares something scarce between API keys, so that no key can take another's turn."""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import AsyncIterator
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

tenant: ContextVar[str | None] = ContextVar("tenant", default=None)
"""Whose request is being served. None for the service's own work, such as a probe."""


@dataclass(eq=False)
class Turn:
    key: str | None
    weight: int
    state: Literal["waiting", "held", "spare", "over"] = "waiting"
    granted: Future[None] = field(default_factory=Future)


class Turns:
    """A semaphore whose room goes to the waiting key that holds the least. Any thread or event loop may use it.

    One key may fill all of `capacity`, with work that lasts. So up to `spare` turns run beyond it, each for a key that
    holds nothing.
    """

    def __init__(self, capacity: int, *, spare: int) -> None:
        self._capacity = capacity
        self._spare = spare
        self._held: Counter[str | None] = Counter()
        self._queues: dict[str | None, deque[Turn]] = {}
        self._lock = threading.Lock()

    @asynccontextmanager
    async def turn(self, weight: int = 1) -> AsyncIterator[None]:
        turn = self.ask(weight)
        try:
            await asyncio.wrap_future(turn.granted)
            yield
        finally:
            self.release(turn)

    def ask(self, weight: int = 1) -> Turn:
        """A place in the current tenant's queue, which must be released."""
        turn = Turn(tenant.get(), min(max(weight, 1), self._capacity))
        with self._lock:
            self._queues.setdefault(turn.key, deque()).append(turn)
        self._dispatch()
        return turn

    def release(self, turn: Turn) -> None:
        """Doing so twice is harmless."""
        with self._lock:
            if turn.state == "waiting":
                self._dequeue(turn)
            elif turn.state != "over":
                self._held -= Counter({turn.key: turn.weight})
                self._spare += turn.state == "spare"
            turn.state = "over"
        self._dispatch()

    def _dispatch(self) -> None:
        while turn := self._next():
            with suppress(InvalidStateError):  # Its caller has left, and is about to release it.
                turn.granted.set_result(None)

    def _next(self) -> Turn | None:
        with self._lock:
            if not self._queues:
                return None
            key = min(self._queues, key=lambda key: self._held[key])
            turn = self._queues[key][0]
            if self._held.total() + turn.weight <= self._capacity:
                turn.state = "held"
            elif self._spare and not self._held[key]:
                turn.state = "spare"
                self._spare -= 1
            else:
                return None
            self._held[key] += turn.weight
            self._queues[key] = self._queues.pop(key)  # Equals take turns.
            self._dequeue(turn)
            return turn

    def _dequeue(self, turn: Turn) -> None:
        self._queues[turn.key].remove(turn)
        if not self._queues[turn.key]:
            del self._queues[turn.key]
