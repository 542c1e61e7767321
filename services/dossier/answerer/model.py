"""The answer model, behind any Messages endpoint. The only user of the `anthropic` SDK.

Only a model, `max_tokens`, a system string and plain text are sent: other servers refuse or drop anything more.
Every call is streamed, so that a hang-up or a deadline stops the generation.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

import anthropic
import httpx2
from anthropic.types import MessageParam
from pydantic import ValidationError

from dossier.answerer import metrics
from dossier.answerer.model_reply import Completion, Reply, StreamEvent, WholeMessage, estimate_tokens
from dossier.answerer.settings import ModelSettings
from dossier.api.errors import BadGatewayError, DependencyError, UnavailableError

__all__ = ["AnswerModel", "Completion", "Message"]

_LONGEST_PAUSE_S = 3
_OVERLOADED = {429, 503, 529}


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    content: str


def prompt_tokens(system: str, messages: Sequence[Message]) -> int:
    return estimate_tokens(system) + sum(estimate_tokens(message.content) for message in messages)


class AnswerModel:
    def __init__(self, settings: ModelSettings) -> None:
        if settings.answer_model is None:
            raise UnavailableError("No answer model is set. Set DOSSIER_ANSWER_MODEL.", code="no_answer_model")
        self.name = settings.answer_model
        self.max_output_tokens = settings.answer_max_output_tokens
        self.last_failure: str | None = None
        """The error code of the latest call, where it failed."""
        self._settings = settings
        self._client = _isolated_client(settings)

    async def complete(
        self,
        system: str,
        messages: Sequence[Message],
        max_tokens: int | None = None,
        on_text: Callable[[str], None] | None = None,
        on_spent: Callable[[int, int], None] | None = None,
    ) -> Completion:
        """One reply, given to `on_text` as it arrives. Raises a `DependencyError`; the caller sets the deadline.

        `on_spent` gets the input and output tokens of each try, since one that fails half way is paid for too.
        """
        max_tokens = max_tokens or self.max_output_tokens
        attempts = count()
        while True:
            attempt, reply = next(attempts), Reply(prompt_tokens(system, messages), max_tokens, on_text)
            try:
                await self._receive(system, messages, max_tokens, reply)
                self.last_failure = None
                return reply.completion()
            except (anthropic.APIError, httpx2.HTTPError, ValidationError) as cause:
                error = _translate(cause, reply.started)
                pause = error.retry_after_s or 0.25 * 2**attempt
                hopeless = reply.has_text or not _transient(cause) or pause > _LONGEST_PAUSE_S
                if hopeless or attempt == self._settings.answer_retries:
                    self.last_failure = error.code
                    raise error from cause
            finally:
                if reply.started:
                    metrics.count_tokens(*reply.tokens, self.cost(*reply.tokens))
                    if on_spent:
                        on_spent(*reply.tokens)
            await asyncio.sleep(pause)

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        prices = self._settings.answer_input_usd_per_million, self._settings.answer_output_usd_per_million
        if prices == (None, None):
            return None
        return round((input_tokens * (prices[0] or 0) + output_tokens * (prices[1] or 0)) / 1e6, 9)

    async def close(self) -> None:
        await self._client.close()

    async def _receive(self, system: str, messages: Sequence[Message], max_tokens: int, reply: Reply) -> None:
        stream = await self._client.messages.create(
            model=self.name,
            max_tokens=max_tokens,
            system=system,
            messages=[_as_param(message) for message in messages],
            stream=True,
        )
        async with stream:
            response = stream.response
            # Some gateways ignore `stream`, and a sign-in page is a 200 too.
            if "text/event-stream" not in response.headers.get("content-type", ""):
                reply.add_message(WholeMessage.model_validate_json(await response.aread()))
                return
            # The SDK's own events are not validated, and cost several times as much to build.
            async for event in stream.raw_events(response):
                if event.event == "error":
                    raise anthropic.APIStatusError("error event", response=response, body=event.data)
                if event.data.startswith("{"):
                    reply.add_event(StreamEvent.model_validate_json(event.data))
                if reply.overran:
                    return


def _as_param(message: Message) -> MessageParam:
    if message.role == "user":
        return {"role": "user", "content": message.content}
    return {"role": "assistant", "content": message.content}


def _isolated_client(settings: ModelSettings) -> anthropic.AsyncAnthropic:
    """A client that no ANTHROPIC_* variable or credential file reaches: each is read where an argument is None."""
    key = settings.answer_api_key.get_secret_value() if settings.answer_api_key else ""
    client = anthropic.AsyncAnthropic(
        api_key=key,
        webhook_key="",
        base_url=settings.answer_base_url.removesuffix("/v1/messages").removesuffix("/v1"),
        open_telemetry=False,
        # The SDK would sleep for as long as `Retry-After` says.
        max_retries=0,
        timeout=httpx2.Timeout(600, connect=5),
        # A redirect would take the documents to an address that nobody configured, and a proxy could read plain HTTP.
        http_client=anthropic.DefaultAsyncHttpxClient(
            follow_redirects=False, trust_env=settings.answer_base_url.startswith("https://")
        ),
    )
    # No argument turns ANTHROPIC_CUSTOM_HEADERS off. Servers differ in which of the two headers they read.
    client._custom_headers = {"X-Api-Key": key} if key else {"Authorization": anthropic.omit}  # type: ignore[dict-item]
    # ANTHROPIC_LOG=debug would log every prompt.
    for name in ("anthropic", "httpx2"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return client


def _transient(cause: Exception) -> bool:
    if isinstance(cause, anthropic.APIStatusError):
        return cause.status_code in (200, 408, 429) or cause.status_code >= 500
    return not isinstance(cause, ValidationError)


def _translate(cause: Exception, started: bool) -> DependencyError:
    """The provider's 401 or 429 is not the caller's, so every failure becomes a 502 or a 503."""
    if isinstance(cause, anthropic.APIStatusError):
        return _translate_status(cause)
    if isinstance(cause, anthropic.APIConnectionError) and not started:
        return UnavailableError(
            "The answer model can't be reached. Check that it is up, and DOSSIER_ANSWER_BASE_URL.",
            code="answer_model_unavailable",
        )
    if isinstance(cause, anthropic.APIConnectionError | httpx2.HTTPError):
        detail = "The connection to the answer model broke before its reply ended. Try again."
    else:
        detail = "The answer model's reply is not in the Messages format. Check DOSSIER_ANSWER_BASE_URL."
    return BadGatewayError(detail, code="answer_model_failed")


def _translate_status(cause: anthropic.APIStatusError) -> DependencyError:
    status = cause.status_code
    if status in _OVERLOADED or "overloaded_error" in str(cause.body):
        wait = cause.response.headers.get("retry-after", "")
        return UnavailableError(
            "The answer model is overloaded, or its rate limit is reached. Try again later.",
            code="answer_model_overloaded",
            retry_after_s=int(wait) if wait.isdecimal() else None,
        )
    if status in (401, 403):
        # Its own words may repeat the key.
        detail = f"The answer model refused the service's key with a {status}. Check DOSSIER_ANSWER_API_KEY."
    elif status == 200:
        detail = "The answer model reported an error in the middle of its reply. Try again."
    else:
        said = f": {cause.api_message[:300]}" if isinstance(cause.api_message, str) else ""
        cure = "Try again." if status >= 500 else "Check the DOSSIER_ANSWER_* settings against the model's limits."
        detail = f"The answer model answered {status}{said.rstrip('.')}. {cure}"
    return BadGatewayError(detail, code="answer_model_failed")
