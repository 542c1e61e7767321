"""Waits out a full queue or a key's rate limit, which a long run is bound to meet."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import ParamSpec, TypeVar

from dossier.api.errors import OverloadedError

P = ParamSpec("P")
T = TypeVar("T")

_RETRIES = 10


async def patiently(call: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
    for _ in range(_RETRIES):
        try:
            return await call(*args, **kwargs)
        except OverloadedError as error:
            await asyncio.sleep(error.retry_after_s or 1)
    return await call(*args, **kwargs)
