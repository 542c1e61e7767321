"""A model behind any Messages endpoint.

Nothing is sent but what the caller gives: other servers refuse or drop much of what Claude's takes.
Every call is streamed, so that a hang-up or a deadline stops the generation.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import Any

import anthropic
import httpx2

from dossier.api.errors import DependencyError
from dossier.llm import failures
from dossier.llm.endpoint import Endpoint
from dossier.llm.prompt import Block, Message, prompt_tokens
from dossier.llm.reply import Completion, Reply, StreamEvent, Tokens, WholeMessage
from dossier.llm.retries import Retries

__all__ = ["Message", "Model", "prompt_tokens"]


class Model:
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
        system: str | list[Block],
        messages: Sequence[Message],
        max_tokens: int | None = None,
        on_text: Callable[[str], None] | None = None,
        on_spent: Callable[[Tokens], None] | None = None,
        *,
        tools: Sequence[Block] = (),
        wait_until: float | None = None,
    ) -> Completion:
        """One reply, given to `on_text` as it arrives. Raises a `DependencyError`; the caller sets the deadline.

        `on_spent` gets the tokens of each try, since one that fails half way is paid for too. A busy provider is
        waited for until `wait_until`, on the clock of `time.monotonic`.
        """
        max_tokens = max_tokens or self.max_output_tokens
        request = self._request(system, messages, tools, max_tokens)
        retries = Retries(self._endpoint.retries, wait_until)
        while True:
            reply = Reply(prompt_tokens(system, messages, tools), max_tokens, on_text)
            try:
                await self._receive(request, reply)
                completion, self.last_failure = reply.completion(self.role), None
                return completion
            except DependencyError as empty:
                self.last_failure = empty.code
                raise
            except failures.FAILURES as cause:
                error = failures.translate(cause, reply.started, self.role)
                if (on_text and reply.has_text) or not retries.allow(cause, error.retry_after_s):
                    self.last_failure = error.code
                    raise error from cause
            finally:
                if reply.started:
                    self._count(reply.tokens)
                    if on_spent:
                        on_spent(reply.tokens)
            await retries.pause()

    def shares_cache_with(self, other: "Model") -> bool:
        own, theirs = self._endpoint, other._endpoint
        return (own.model, own.base_url, own.api_key) == (theirs.model, theirs.base_url, theirs.api_key)

    def cost(self, tokens: Tokens) -> float | None:
        endpoint = self._endpoint
        if endpoint.input_usd_per_million is None and endpoint.output_usd_per_million is None:
            return None
        plain = endpoint.input_usd_per_million or 0
        read, written = endpoint.cache_read_usd_per_million, endpoint.cache_write_usd_per_million
        millionths = (
            (tokens.input - tokens.cache_read - tokens.cache_written) * plain
            + tokens.cache_read * (plain if read is None else read)
            + tokens.cache_written * (plain if written is None else written)
            + tokens.output * (endpoint.output_usd_per_million or 0)
        )
        return round(millionths / 1e6, 9)

    async def close(self) -> None:
        await self._client.close()

    def _count(self, tokens: Tokens) -> None:
        self.role.tokens.labels("input").inc(tokens.input)
        self.role.tokens.labels("output").inc(tokens.output)
        self.role.cost.inc(self.cost(tokens) or 0)

    def _request(
        self, system: str | list[Block], messages: Sequence[Message], tools: Sequence[Block], max_tokens: int
    ) -> dict[str, Any]:
        effort = self._endpoint.effort
        return {
            "model": self.name,
            "max_tokens": max_tokens,
            "system": system,
            "messages": [{"role": message.role, "content": message.content} for message in messages],
            **({"tools": tools} if tools else {}),
            **({"output_config": {"effort": effort}} if effort else {}),
        }

    async def _receive(self, request: dict[str, Any], reply: Reply) -> None:
        stream = await self._client.messages.create(**request, stream=True)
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
                # Reading what has already arrived never waits, so a burst would hold every other stream up.
                await asyncio.sleep(0)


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
