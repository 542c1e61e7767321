"""Errors in the form that OpenAI's clients read."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dossier.api.errors import Problem
from dossier.web.problems import MEDIA_TYPE, problem_body

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(problem: Problem) -> str:
    """The problem with OpenAI's `error` as one more member, so that clients of either kind can read it."""
    kind = _TYPES.get(problem.status, "invalid_request_error" if problem.status < 500 else "server_error")
    error = {"message": problem.detail, "type": kind, "param": None, "code": problem.code}
    return problem_body(problem.model_copy(update={"error": error}))


class OpenAIErrors:
    """Middleware that rewrites every problem under `prefix`, whether a guard, the framework or a route refused."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self.app = app
        self.prefix = prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.app(scope, receive, _rewriting(send) if scope.get("path", "").startswith(self.prefix) else send)


def _rewriting(send: Send) -> Send:
    held: Message | None = None

    async def rewriting_send(message: Message) -> None:
        nonlocal held
        if held is not None:
            body = error_body(Problem.model_validate_json(message["body"])).encode()
            MutableHeaders(scope=held)["content-length"] = str(len(body))
            await send(held)
            await send({**message, "body": body})
        elif "headers" in message and MutableHeaders(scope=message).get("content-type") == MEDIA_TYPE:
            held = message
        else:
            await send(message)

    return rewriting_send
