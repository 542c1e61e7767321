"""Finds the caller of each request by its key."""

import hashlib
import hmac
from dataclasses import dataclass

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from dossier.api.errors import UnauthorizedError
from dossier.retriever.access.caller import ANYONE, Caller
from dossier.retriever.access.rate_limit import RateLimit
from dossier.retriever.access.settings import AccessSettings, ApiKey
from dossier.web.auth import bearer, bearer_key
from dossier.web.observer import PROBE_PATHS


@dataclass(frozen=True)
class _Holder:
    digest: bytes
    caller: Caller
    rate_limit: RateLimit | None


class Authentication:
    """Middleware, so that a route is closed unless listed as open, and a stranger's upload is never read."""

    def __init__(self, app: ASGIApp, settings: AccessSettings) -> None:
        self.app = app
        self.holders = [_holder(entry, settings.requests_per_minute) for entry in settings.api_keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not _is_open(scope["path"]):
            request = Request(scope)
            request.state.caller = await self._identify(request) if self.holders else ANYONE
        await self.app(scope, receive, send)

    async def _identify(self, request: Request) -> Caller:
        key = await bearer_key(await bearer(request))
        if key is None:
            raise UnauthorizedError("This service needs an API key. Send it as `Authorization: Bearer KEY`.")
        digest = _digest(key)
        found = [holder for holder in self.holders if hmac.compare_digest(holder.digest, digest)]
        if not found:
            raise UnauthorizedError("The API key is not known. Check it against DOSSIER_API_KEYS on the retriever.")
        # The only PUT attaches an answer to its trace. That question was counted, and its record must not be lost.
        if found[0].rate_limit and request.method != "PUT":
            found[0].rate_limit.take()
        return found[0].caller


def _is_open(path: str) -> bool:
    return path in PROBE_PATHS or path in ("/openapi.json", "/docs") or path.startswith("/docs/assets/")


def _digest(key: str) -> bytes:
    """Digests have one length, so comparing them takes one time."""
    return hashlib.sha256(key.encode()).digest()


def _holder(entry: ApiKey, default_rate: int | None) -> _Holder:
    secret = entry.key.get_secret_value()
    salt = hmac.new(secret.encode(), b"cache_salt", "sha256").hexdigest()
    rate = entry.requests_per_minute or default_rate
    caller = Caller(entry.name, entry.role, entry.collections, salt)
    return _Holder(_digest(secret), caller, RateLimit(rate) if rate else None)
