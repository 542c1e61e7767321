"""Work that identical requests share. It goes on for as long as any of them waits for it."""

import asyncio
from collections.abc import Callable, Coroutine

from dossier.api.events import Emit, Event, ProgressEvent
from dossier.retriever.serving.record import Record


class Run:
    def __init__(self, record: Record, work: Callable[[Emit], Coroutine[None, None, None]]) -> None:
        self.record = record
        self._followers: list[Emit] = []
        self._publish(ProgressEvent(stage="queued"))
        self.task = asyncio.create_task(work(self._publish))

    @property
    def joinable(self) -> bool:
        return not self.task.done() and bool(self._followers)

    async def follow(self, emit: Emit) -> None:
        """Pass on every event, from the first, until the work ends. The last follower to leave cancels it."""
        for event in self.record.events:
            emit(event)
        self._followers.append(emit)
        try:
            await asyncio.shield(self.task)
        finally:
            self._followers.remove(emit)
            if not self._followers and self.task.cancel():
                await asyncio.wait([self.task])

    def _publish(self, event: Event) -> None:
        self.record.events.append(event)
        for emit in self._followers:
            emit(event)
