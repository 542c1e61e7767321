"""A model behind any Messages endpoint.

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

from dossier.messages import failures
from dossier.messages.endpoint import Endpoint
from dossier.messages.reply import Completion, Reply, StreamEvent, WholeMessage, estimate_tokens

_LONGEST_PAUSE_S = 3


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    content: str


def prompt_tokens(system: str, messages: Sequence[Message]) -> int:
    return estimate_tokens(system) + sum(estimate_tokens(message.content) for message in messages)


class MessagesModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self.name = endpoint.model
        self.role = endpoint.role
        self.max_output_tokens = endpoint.max_output_tokens
        self.last_failure: str | None = None
        """The error code of the latest call, where it failed."""
        self._endpoint = endpoint
        self._client = _isolated_client(endpoint)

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
                return reply.completion(self.role)
            except failures.FAILURES as cause:
                error = failures.translate(cause, reply.started, self.role)
                pause = error.retry_after_s or 0.25 * 2**attempt
                hopeless = reply.has_text or not failures.is_transient(cause) or pause > _LONGEST_PAUSE_S
                if hopeless or attempt == self._endpoint.retries:
                    self.last_failure = error.code
                    raise error from cause
            finally:
                if reply.started:
                    self._count(*reply.tokens)
                    if on_spent:
                        on_spent(*reply.tokens)
            await asyncio.sleep(pause)

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        prices = self._endpoint.input_usd_per_million, self._endpoint.output_usd_per_million
        if prices == (None, None):
            return None
        return round((input_tokens * (prices[0] or 0) + output_tokens * (prices[1] or 0)) / 1e6, 9)

    async def close(self) -> None:
        await self._client.close()

    def _count(self, input_tokens: int, output_tokens: int) -> None:
        self.role.tokens.labels("input").inc(input_tokens)
        self.role.tokens.labels("output").inc(output_tokens)
        self.role.cost.inc(self.cost(input_tokens, output_tokens) or 0)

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


def _isolated_client(endpoint: Endpoint) -> anthropic.AsyncAnthropic:
    """A client that no ANTHROPIC_* variable or credential file reaches: each is read where an argument is None."""
    key = endpoint.api_key.get_secret_value() if endpoint.api_key else ""
    client = anthropic.AsyncAnthropic(
        api_key=key,
        webhook_key="",
        base_url=endpoint.base_url.removesuffix("/v1/messages").removesuffix("/v1"),
        open_telemetry=False,
        # The SDK would sleep for as long as `Retry-After` says.
        max_retries=0,
        timeout=httpx2.Timeout(600, connect=5),
        # A redirect would take the documents to an address that nobody configured, and a proxy could read plain HTTP.
        http_client=anthropic.DefaultAsyncHttpxClient(
            follow_redirects=False, trust_env=endpoint.base_url.startswith("https://")
        ),
    )
    # No argument turns ANTHROPIC_CUSTOM_HEADERS off. Servers differ in which of the two headers they read.
    client._custom_headers = {"X-Api-Key": key} if key else {"Authorization": anthropic.omit}  # type: ignore[dict-item]
    # ANTHROPIC_LOG=debug would log every prompt.
    for name in ("anthropic", "httpx2"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return client
