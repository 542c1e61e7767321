"""Whether a failed call is tried again, and after how long."""

import asyncio
import random
import time

from pydantic import ValidationError

from dossier.llm.failures import ProviderError

_FIRST_PAUSE_S = 0.25
_LONGEST_BACKOFF_S = 8.0
_PATIENCE_S = 3.0
"""For a caller who gives no deadline."""
_LONGEST_WAIT_S = 600.0
"""For one whose deadline is never, as a provider whose quota is spent may stay busy for a month."""
_SHORTEST_CALL_S = 1.0


class Retries:
    """A fault gets a number of further tries. A provider that is only busy gets as many as there is time for."""

    def __init__(self, tries: int, deadline: float | None) -> None:
        now = time.monotonic()
        self._tries = tries
        self._until = now + _PATIENCE_S if deadline is None else min(deadline - _SHORTEST_CALL_S, now + _LONGEST_WAIT_S)
        self._faults = 0
        self._backoff = _FIRST_PAUSE_S
        self._pause = 0.0

    def allow(self, cause: Exception) -> bool:
        if isinstance(cause, ProviderError):
            busy, transient, asked = cause.busy, cause.transient, cause.retry_after_s
        else:
            busy, transient, asked = False, not isinstance(cause, ValidationError), None
        self._faults += not busy
        if not self._tries or self._faults > self._tries or not transient:
            return False
        least, left = max(asked or 0, self._backoff), self._until - time.monotonic()
        if least > left:
            return False
        # With jitter, or calls that were refused together would come back together.
        self._pause = min(least * random.uniform(1, 1.25), left)
        self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF_S)
        return True

    async def pause(self) -> None:
        await asyncio.sleep(self._pause)
