"""Where one provider's use of an API differs from the others'. Providers are told by their host's name."""

from dataclasses import dataclass
from fnmatch import fnmatch
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Provider:
    hosts: tuple[str, ...] = ()
    """Only its model service's, since a server that a company runs in the same cloud has habits of its own."""
    messages_key_header: str = "Authorization"
    chat_key_header: str = "Authorization"
    chat_path: str = "/v1"
    """For an address that has none."""
    chat_limit: str = "max_tokens"
    """OpenAI's reasoning models refuse this name. Ollama and LM Studio ignore the newer one, and write on."""


_PROVIDERS = (
    Provider(("api.openai.com", "*.api.openai.com"), chat_limit="max_completion_tokens"),
    Provider(
        ("*.openai.azure.*", "*.services.ai.azure.*", "*.cognitiveservices.azure.*", "*.azure-api.net"),
        messages_key_header="x-api-key",
        chat_key_header="api-key",
        chat_path="/openai/v1",
        chat_limit="max_completion_tokens",
    ),
    Provider(
        ("*bedrock-runtime*.amazonaws.com", "*bedrock-mantle*.api.aws"),
        messages_key_header="x-api-key",
        chat_path="/openai/v1",
        chat_limit="max_completion_tokens",
    ),
)


def provider_at(address: str) -> Provider:
    host = urlsplit(address).hostname or ""
    return next((each for each in _PROVIDERS if any(fnmatch(host, name) for name in each.hosts)), Provider())
