"""The outermost middleware: each request gets an id, a latency sample and one log line."""

import logging
import re
import time
import uuid
from http import HTTPMethod

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dossier.web.logs import REQUEST_ID_HEADER, request_id
from dossier.web.metrics import FIRST_EVENT_SECONDS, REQUEST_SECONDS
from dossier.web.problems import CLIENT_LEFT

PROBE_PATHS = frozenset({"/healthz", "/readyz", "/metrics", "/access"})
STREAM_STATUS = "dossier.stream_status"
"""The key of the ASGI scope under which a stream, whose HTTP status is always 200, records how it really ended."""

_USABLE_ID = re.compile(r"[A-Za-z0-9._-]{1,128}")
logger = logging.getLogger(__name__)


class Observer:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        given = Headers(scope=scope).get(REQUEST_ID_HEADER, "")
        identifier = given if _USABLE_ID.fullmatch(given) else uuid.uuid4().hex
        request_id.set(identifier)
        started = time.perf_counter()
        status: int | None = None

        async def observed_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers[REQUEST_ID_HEADER] = identifier
                headers["X-Content-Type-Options"] = "nosniff"
                if headers.get("content-type", "").startswith("text/event-stream"):
                    FIRST_EVENT_SECONDS.labels(_route(scope)).observe(time.perf_counter() - started)
            await send(message)

        try:
            await self.app(scope, receive, observed_send)
        finally:
            _record(scope, scope.get(STREAM_STATUS, status or CLIENT_LEFT), time.perf_counter() - started)


def _route(scope: Scope) -> str:
    """The route's template. A real path would hold document ids and make the label unbounded."""
    return str(getattr(scope.get("route"), "path_format", "other"))


def _record(scope: Scope, status: int, seconds: float) -> None:
    route = _route(scope)
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
    REQUEST_SECONDS.labels(route, method, status).observe(seconds)
    fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
    if caller := scope.get("state", {}).get("caller"):
        fields["caller"] = caller.name
    logger.log(logging.DEBUG if route in PROBE_PATHS else logging.INFO, "request", extra={"fields": fields})
