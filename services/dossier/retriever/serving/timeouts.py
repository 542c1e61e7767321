"""Keeps a slow catalog from holding a request long past its deadline."""

import asyncio
import time
from collections.abc import Awaitable
from typing import TypeVar

from dossier.api.errors import UnavailableError
from dossier.retriever.catalog.database import RETRY_AFTER_S

T = TypeVar("T")

LEAST_SECONDS = 3.0
"""What the catalog gets however little time is left, since a late result is worth more than an error."""


async def from_catalog(work: Awaitable[T], deadline: float) -> T:
    try:
        async with asyncio.timeout(max(deadline - time.monotonic(), LEAST_SECONDS)):
            return await work
    except TimeoutError:
        raise UnavailableError(
            "The catalog did not answer within `deadline_s`. Check its database, and try again.",
            code="catalog_unavailable",
            retry_after_s=RETRY_AFTER_S,
        ) from None
