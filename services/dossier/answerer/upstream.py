"""The retriever's failures, as the answerer's caller should see them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import TypeVar

import httpx2

from dossier.api.errors import BadGatewayError, DeadlineError, DependencyError, DossierError, RequestError

T = TypeVar("T")

QUIET_S = 5.0
"""A wait of this long makes the answerer ask whether the retriever still lives."""
PROBE_S = 10.0


@asynccontextmanager
async def asking_retriever(deadline: float | None) -> AsyncIterator[None]:
    """Its refusals and its dependencies' failures pass as they are. Its own crash is a 502, and its silence a 504."""
    try:
        async with asyncio.timeout_at(deadline):
            yield
    except TimeoutError as error:
        raise DeadlineError(
            "The retriever did not answer in time. Check its load, or allow a longer `deadline_s`."
        ) from error
    except (RequestError, DependencyError) as error:
        error.detail = error.public_detail or error.detail
        raise
    except DossierError as error:
        raise BadGatewayError(f"The retriever failed. {error.detail}", trace_id=error.trace_id) from error


class WatchedTransport(httpx2.AsyncBaseTransport):
    """Tells a frozen retriever from a busy one. While a reply is awaited, it must answer `/healthz`."""

    def __init__(self, transport: httpx2.AsyncBaseTransport, base_url: httpx2.URL) -> None:
        self._transport = transport
        self._health = base_url.join(f"{base_url.path.rstrip('/')}/healthz")
        self._probe: asyncio.Task[bool] | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await self.watch(self._transport.handle_async_request(request))
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _WatchedStream(response.stream, self)
        return response

    async def aclose(self) -> None:
        if self._probe:
            self._probe.cancel()
        await self._transport.aclose()

    async def watch(self, waiting: Awaitable[T]) -> T:
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def check() -> None:
            """All waiting requests share one probe."""
            if self._probe is None or self._probe.done():
                self._probe = asyncio.create_task(self._is_frozen())
            self._probe.add_done_callback(decide)

        def decide(probe: asyncio.Task[bool]) -> None:
            nonlocal timer
            if timer.cancelled() or probe.cancelled():
                return
            if probe.result():
                limit.reschedule(loop.time())
            else:
                timer = loop.call_later(QUIET_S, check)

        try:
            async with asyncio.timeout(None) as limit:
                timer = loop.call_later(QUIET_S, check)
                try:
                    return await waiting
                finally:
                    timer.cancel()
        except TimeoutError as error:
            raise httpx2.ConnectTimeout("it has stopped answering") from error

    async def _is_frozen(self) -> bool:
        """One that refuses the connection is not: it may be finishing its requests before it stops."""
        try:
            async with asyncio.timeout(PROBE_S):
                await (await self._transport.handle_async_request(httpx2.Request("GET", self._health))).aclose()
        except TimeoutError:
            return True
        except httpx2.TransportError:
            pass
        return False


class _WatchedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, transport: WatchedTransport) -> None:
        self._stream = stream
        self._transport = transport

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pieces = aiter(self._stream)
        while (piece := await self._transport.watch(anext(pieces, None))) is not None:
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()
