"""Waiting out a full queue or a key's rate limit, which a long run is bound to meet."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from dossier.api.errors import OverloadedError

T = TypeVar("T")

LONG_WAIT_S = 600.0


class Waits:
    """The pauses of one call, which together last at most `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds

    def after(self, refusal: OverloadedError) -> float:
        """How long to pause before trying again. Raises `refusal` where that would be too long."""
        pause = refusal.retry_after_s or 1
        if pause > self._left:
            raise refusal
        self._left -= pause
        return pause


async def patiently(attempt: Callable[[], Awaitable[T]], seconds: float = LONG_WAIT_S) -> T:
    waits = Waits(seconds)
    while True:
        try:
            return await attempt()
        except OverloadedError as refusal:
            await asyncio.sleep(waits.after(refusal))
