"""The two APIs, each on its makers' library. An adapter translates a prompt and its reply."""

import logging
from typing import Protocol

import httpx2

from dossier.llm.prompt import Prompt
from dossier.llm.reply import Reply
from dossier.llm.settings import Endpoint

TIMEOUT = httpx2.Timeout(600, connect=5)


class Reader(Protocol):
    """Fills one `Reply`. Raises a `ProviderError` for an error in the body, and a `ValidationError` for nonsense."""

    def read_event(self, data: str) -> None: ...

    def read_whole(self, body: bytes) -> None: ...


class Adapter(Protocol):
    connection_error: type[Exception]
    """What its library raises where the network fails, before the response or within it."""

    async def send(self, prompt: Prompt, max_tokens: int) -> httpx2.Response:
        """The response, whatever its status."""

    def reader(self, reply: Reply) -> Reader: ...

    async def close(self) -> None: ...


def open_adapter(endpoint: Endpoint) -> Adapter:
    """Each library takes up to a second and 60 MB to load, so only the one in use is imported."""
    adapter: Adapter
    if endpoint.api == "openai":
        from dossier.llm.adapters.chat_completions import ChatCompletions

        adapter = ChatCompletions(endpoint)
    else:
        from dossier.llm.adapters.messages import Messages

        adapter = Messages(endpoint)
    # ANTHROPIC_LOG=debug or OPENAI_LOG=debug would log every prompt.
    for name in (endpoint.api, "httpx2"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return adapter


def http_client(endpoint: Endpoint) -> httpx2.AsyncClient:
    # A redirect would take the documents to an address that nobody configured, and a proxy could read plain HTTP.
    return httpx2.AsyncClient(
        follow_redirects=False,
        trust_env=endpoint.address.startswith("https://"),
        timeout=TIMEOUT,
        limits=httpx2.Limits(max_connections=1_000, max_keepalive_connections=100),
    )
