"""The retriever's ledger of one review, as an answerer calls it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel

from dossier.api.errors import DependencyError
from dossier.api.ledger import Corrected, Enlisting, Forecast, Orders, Plan, Report, Unread
from dossier.api.reviews import Review, ReviewRow
from dossier.client import AsyncClient
from dossier.client.wire import Call, nothing, path_of

T = TypeVar("T")

_OUTAGE_S = 600
_RETRY_S = 1


async def create(retriever: AsyncClient, body: Enlisting) -> Review:
    return await retriever.send(Call("POST", "/ledger", Review.model_validate_json, json=_json(body)))


@dataclass(frozen=True)
class Ledger:
    retriever: AsyncClient
    """Carries the caller's key."""
    review_id: str

    async def enlist(self, body: Enlisting) -> Review:
        return await self._send("POST", ["workers"], body, Review.model_validate_json)

    async def plan(self, worker: str, body: Plan) -> None:
        await self._send("POST", ["workers", worker, "plan"], body, nothing)

    async def exchange(self, worker: str, body: Report) -> Orders:
        return await self._send("PUT", ["workers", worker], body, Orders.model_validate_json)

    async def forecast(self, body: Forecast) -> Unread:
        return await self._send("POST", ["forecast"], body, Unread.model_validate_json)

    async def correct(self, body: Corrected) -> ReviewRow:
        return await self._send("POST", ["corrections"], body, ReviewRow.model_validate_json)

    async def _send(self, method: str, below: list[str], body: BaseModel, parse: Callable[[bytes], T]) -> T:
        return await self.retriever.send(
            Call(method, path_of("ledger", self.review_id, *below), parse, json=_json(body))
        )


async def through_outages(call: Callable[[], Awaitable[T]]) -> T:
    """A review outlasts a restart of the retriever, with the rows that were paid for meanwhile."""
    clock = asyncio.get_running_loop().time
    end = clock() + _OUTAGE_S
    while True:
        try:
            return await call()
        except DependencyError:
            if clock() > end:
                raise
            await asyncio.sleep(_RETRY_S)


def _json(body: BaseModel) -> object:
    return body.model_dump(mode="json")
