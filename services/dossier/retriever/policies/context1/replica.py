"""One vLLM server: streams completions from it as token ids, and learns how fast it is."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

import httpx
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from dossier.retriever.agent.average import MovingAverage
from dossier.retriever.agent.policy import EngineError
from dossier.retriever.policies.context1.harmony import CALL, RETURN, START
from dossier.retriever.policies.context1.settings import Context1Settings

CONNECT_SECONDS = 3.0
HEALTH_SECONDS = 5.0


class RejectedError(EngineError):
    """vLLM is up, and refuses the request: the two were set up differently."""


@dataclass
class Completion:
    """Filled in as it streams, so that what arrived before a timeout can still be used."""

    prompt: list[int]
    max_tokens: int
    tokens: list[int] = field(default_factory=list)
    cached_tokens: int = 0
    finish_reason: str | None = None


Enough = Callable[[list[int]], bool]
"""Given the tokens that have just been added to a completion: whether to stop decoding."""


@dataclass
class Pace:
    first_token: MovingAverage = field(default_factory=MovingAverage)
    per_token: MovingAverage = field(default_factory=MovingAverage)
    tool_turn: MovingAverage = field(default_factory=MovingAverage)
    """A whole completion that ends in a call."""

    def seconds_for(self, tokens: int) -> float:
        return self.first_token.value + tokens * self.per_token.value


class _Choice(BaseModel):
    token_ids: list[int] | None = None
    text: str = ""
    finish_reason: str | None = None


class _Details(BaseModel):
    cached_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens_details: _Details | None = None


class _Failure(BaseModel):
    message: str = ""


class _Event(BaseModel):
    choices: list[_Choice] = []
    usage: _Usage | None = None
    error: _Failure | None = None


def new_client(settings: Context1Settings) -> httpx.AsyncClient:
    key = settings.vllm_api_key
    return httpx.AsyncClient(
        headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {},
        timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
        # vLLM closes idle connections after five seconds, and a request must not race that.
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=2),
        # A proxy named in the environment must not be sent the documents.
        trust_env=False,
        verify=httpx.create_ssl_context(),
    )


class Replica:
    def __init__(self, url: str, http: httpx.AsyncClient, settings: Context1Settings) -> None:
        self.pace = Pace()
        self._url = url
        self._http = http
        self._settings = settings
        self._heard_at = 0.0
        self._in_flight = 0
        self._owing_since: float | None = None
        """It outlives a completion that is given up, so that short deadlines don't hide a replica that is stuck."""

    @property
    def stuck(self) -> bool:
        return self._silence >= self._settings.vllm_silence_s

    @property
    def _silence(self) -> float:
        """One stream may wait long in vLLM's queue, but a card that works is meanwhile sending tokens on another."""
        return 0.0 if self._owing_since is None else time.monotonic() - self._owing_since

    async def check(self) -> None:
        """Raises `EngineError` unless the server is healthy, and generates."""
        await self._check_health()
        if self._silence >= (patience := self._settings.vllm_silence_s / 2):
            await self._check_generation(patience)

    async def _check_generation(self, patience: float) -> None:
        try:
            async with asyncio.timeout(patience):
                await self.complete(Completion([START], max_tokens=1), None, lambda _: False)
        except RejectedError:
            self._owing_since = None
        except TimeoutError as error:
            if self._silence >= patience:
                raise EngineError("vLLM passes its health check, but generates nothing. See its log.") from error

    async def _check_health(self) -> None:
        began = time.monotonic()
        try:
            response = await self._http.get(f"{self._url}/health", timeout=HEALTH_SECONDS)
        except httpx.HTTPError as error:
            if isinstance(error, httpx.TimeoutException) and self._heard_at > began:
                return  # It was sending tokens meanwhile: busy, not dead.
            raise _unreachable(error) from error
        # A compatible server may have no such route, and says so with a 404 or a 501.
        if response.is_server_error and response.status_code != httpx.codes.NOT_IMPLEMENTED:
            raise EngineError(f"vLLM's health check answered {response.status_code}. See its log.")

    async def complete(self, completion: Completion, cache_salt: str | None, enough: Enough) -> None:
        """Leaving early, by `enough` or by cancellation, closes the connection, which aborts generation."""
        body, headers = to_json(self._request(completion, cache_salt)), {"Content-Type": "application/json"}
        began = time.monotonic()
        self._owing_since = self._owing_since or began
        self._in_flight += 1
        try:
            async with self._http.stream("POST", f"{self._url}/v1/completions", content=body, headers=headers) as reply:
                if reply.status_code != 200:
                    raise _refused(reply.status_code, await reply.aread())
                await self._read(reply, completion, enough, began)
        except httpx.HTTPError as error:
            raise _unreachable(error) from error
        except ValidationError as error:
            raise EngineError("The reply is not vLLM's. Check DOSSIER_VLLM_URLS.") from error
        finally:
            self._in_flight -= 1
        if not self._in_flight:
            self._owing_since = None

    def _request(self, completion: Completion, cache_salt: str | None) -> dict[str, Any]:
        return {
            "model": self._settings.vllm_model,
            "prompt": completion.prompt,
            "max_tokens": completion.max_tokens,
            "temperature": self._settings.temperature,
            "top_p": self._settings.top_p,
            "stop_token_ids": [RETURN, CALL],
            "return_token_ids": True,
            "stream": True,
            "stream_options": {"include_usage": True},
        } | ({"cache_salt": cache_salt} if cache_salt else {})

    async def _read(self, reply: httpx.Response, completion: Completion, enough: Enough, began: float) -> None:
        first: tuple[float, int] | None = None
        try:
            async with aclosing(_events(reply)) as events:
                async for event in events:
                    if not (tokens := _absorb(event, completion)):
                        continue
                    self._heard_at = self._owing_since = time.monotonic()
                    first = first or (self._heard_at, len(completion.tokens))
                    if not completion.finish_reason and enough(tokens):
                        completion.finish_reason = "enough"
                        return
        finally:
            # A request for one token is no turn, and says nothing of how long one takes.
            if first and completion.max_tokens > 1:
                self._observe(completion, began, *first)
        if completion.finish_reason not in ("stop", "length"):
            raise EngineError("vLLM ended its reply before the model had finished. See its log.")

    def _observe(self, completion: Completion, began: float, first_at: float, first_count: int) -> None:
        now = time.monotonic()
        self.pace.first_token.add(first_at - began)
        if later := len(completion.tokens) - first_count:
            self.pace.per_token.add((now - first_at) / later)
        if completion.tokens[-1] == CALL:
            self.pace.tool_turn.add(now - began)


async def _events(reply: httpx.Response) -> AsyncGenerator[_Event, None]:
    if reply.headers.get("Content-Type", "").startswith("application/json"):
        # The server ignored `stream`. A whole reply has the fields of an event.
        yield _Event.model_validate_json(await reply.aread())
        return
    # Not `aiter_lines`, which also breaks at U+2028 and others that may stand inside the JSON.
    rest = b""
    async for data in reply.aiter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and (payload := line[5:].strip()) != b"[DONE]":
                yield _Event.model_validate_json(payload)


def _absorb(event: _Event, completion: Completion) -> list[int]:
    """Add an event to the completion, and return its tokens."""
    if event.error:
        raise EngineError(f"vLLM failed while generating: {event.error.message[:300]}")
    if event.usage and (details := event.usage.prompt_tokens_details):
        completion.cached_tokens = details.cached_tokens or 0
    if not event.choices:
        return []
    choice = event.choices[0]
    if choice.token_ids is None and choice.text:
        raise RejectedError("The server sent text without token ids. Context-1 needs a vLLM with `return_token_ids`.")
    completion.tokens += choice.token_ids or []
    completion.finish_reason = choice.finish_reason or completion.finish_reason
    return choice.token_ids or []


def _unreachable(error: httpx.HTTPError) -> EngineError:
    return EngineError(f"vLLM did not answer ({type(error).__name__}). Check that it runs at DOSSIER_VLLM_URLS.")


def _refused(status: int, body: bytes) -> EngineError:
    try:
        message = (_Event.model_validate_json(body).error or _Failure()).message[:300]
    except ValidationError:
        message = ""
    cure = {
        400: "Check that DOSSIER_CONTEXT_WINDOW is within its --max-model-len.",
        401: "Check DOSSIER_VLLM_API_KEY.",
        404: "Check DOSSIER_VLLM_MODEL and DOSSIER_VLLM_URLS.",
    }.get(status, "See its log.")
    kind = EngineError if status >= 500 else RejectedError
    return kind(" ".join(part for part in (f"vLLM answered {status}.", message, cure) if part))
