"""Finds the caller of each request by its key."""

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from dossier.api.errors import UnauthorizedError
from dossier.retriever.access.caller import ANYONE, Caller
from dossier.retriever.access.keyring import Keyring
from dossier.web.auth import bearer, bearer_key
from dossier.web.observer import PROBE_PATHS
from dossier.web.turns import tenant


class Authentication:
    """Middleware, so that a route is closed unless listed as open, and a stranger's upload is never read."""

    def __init__(self, app: ASGIApp, keyring: Keyring | None) -> None:
        self.app = app
        self.keyring = keyring

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not _is_open(scope["path"]):
            request = Request(scope)
            request.state.caller = caller = await _identify(request, self.keyring) if self.keyring else ANYONE
            tenant.set(caller.name)
        await self.app(scope, receive, send)


async def _identify(request: Request, keyring: Keyring) -> Caller:
    key = await bearer_key(await bearer(request))
    if key is None:
        raise UnauthorizedError("This service needs an API key. Send it as `Authorization: Bearer KEY`.")
    if (holder := keyring.find(key)) is None:
        raise UnauthorizedError("The API key is not known. Check it against DOSSIER_API_KEYS on the retriever.")
    # A PUT records the result of work that was counted, such as a trace's answer, and that must not be lost.
    if holder.rate_limit and request.method != "PUT":
        holder.rate_limit.take()
    return holder.caller


def _is_open(path: str) -> bool:
    return path in PROBE_PATHS or path in ("/openapi.json", "/docs") or path.startswith("/docs/assets/")
