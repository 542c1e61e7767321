"""Results that can be used again, and runs in flight that can be joined."""

import asyncio
import hashlib
import json
from collections.abc import Callable, Hashable

from cachetools import TTLCache

from dossier.api.facts import LINK_WARNINGS
from dossier.api.retrieve import RetrieveRequest
from dossier.retriever.access import Caller
from dossier.retriever.serving.metrics import CACHE
from dossier.retriever.serving.record import Record
from dossier.retriever.serving.run import Run
from dossier.retriever.serving.settings import ServingSettings

_NO_PART_IN_THE_RESULT = {"stream", "deadline_s", "follows", "asked"}


class ResultCache:
    def __init__(self, settings: ServingSettings) -> None:
        self._done: TTLCache[Hashable, Record] = TTLCache(settings.cache_entries, settings.cache_ttl_s)
        self._running: dict[Hashable, Run] = {}

    def obtain(
        self, request: RetrieveRequest, caller: Caller, corpus_version: Hashable, start: Callable[[], Run]
    ) -> tuple[Run | Record, bool]:
        """A finished record, a run in flight or a run from `start`; and whether it is another request's."""
        # Inline documents are promised to leave nothing behind but the trace, and so is a recording.
        if not request.cache or request.record or request.documents is not None:
            return start(), False
        asked = json.dumps(request.model_dump(mode="json", exclude=_NO_PART_IN_THE_RESULT), sort_keys=True)
        key = hashlib.sha256(asked.encode()).digest(), caller.name, caller.cache_salt, corpus_version
        if record := self._done.get(key):
            CACHE.labels("hit").inc()
            return record, True

        # A run keeps its own deadline, which serves a later request only if that allows about as long.
        flight = key, f"{request.deadline_s:.2g}"
        if (run := self._running.get(flight)) and run.joinable:
            CACHE.labels("shared").inc()
            return run, True
        started = self._running[flight] = start()
        CACHE.labels("miss").inc()

        def land(task: asyncio.Task[None]) -> None:
            if self._running.get(flight) is started:
                del self._running[flight]
            # Whatever was degraded carries a warning. Those about links hold for as long as the documents do.
            degraded = any(warning.code not in LINK_WARNINGS for warning in started.record.warnings)
            if not task.cancelled() and not task.exception() and not degraded and self._done.maxsize:
                self._done[key] = started.record

        started.task.add_done_callback(land)
        return started, False
