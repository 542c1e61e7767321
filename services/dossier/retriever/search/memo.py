"""Remembers the results of a batched coroutine, those still in flight too."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Memo(Generic[Key, Value]):
    """Work goes on while any caller waits for it, and stops when the last one is cancelled. Failures are forgotten."""

    def __init__(self, compute: Callable[[list[Key]], Awaitable[Iterable[Value]]]) -> None:
        self._compute = compute
        self._values: dict[Key, Value] = {}
        self._running: dict[Key, asyncio.Task[None]] = {}
        self._waiting: Counter[asyncio.Task[None]] = Counter()

    async def get(self, keys: Sequence[Key]) -> list[Value]:
        missing = [key for key in dict.fromkeys(keys) if key not in self._values]
        if new := [key for key in missing if key not in self._running]:
            self._running |= dict.fromkeys(new, asyncio.create_task(self._fill(new)))
        tasks = {self._running[key] for key in missing}
        self._waiting.update(tasks)
        try:
            await asyncio.gather(*map(asyncio.shield, tasks))
        finally:
            self._waiting.subtract(tasks)
            for task in tasks:
                if not self._waiting[task]:
                    task.cancel()
                    self._running = {key: other for key, other in self._running.items() if other is not task}
        return [self._values[key] for key in keys]

    async def _fill(self, keys: list[Key]) -> None:
        self._values.update(zip(keys, await self._compute(keys), strict=True))
