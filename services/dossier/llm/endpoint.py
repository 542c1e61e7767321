"""Where a model is, what it costs, and what its service calls it in errors and metrics."""

from dataclasses import dataclass
from typing import Annotated

from prometheus_client import Counter
from pydantic import AfterValidator, HttpUrl, SecretStr


def _http_address(url: str) -> str:
    HttpUrl(url)
    return url.strip().rstrip("/")


def _header_safe(key: SecretStr) -> SecretStr:
    value = key.get_secret_value().strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("holds a character that can't travel in an HTTP header; copy the key again")
    return SecretStr(value)


BaseUrl = Annotated[str, AfterValidator(_http_address)]
ApiKey = Annotated[SecretStr, AfterValidator(_header_safe)]


@dataclass(frozen=True)
class Role:
    """The job that a model does for a service."""

    name: str
    """As a sentence has it: `answer model`."""
    variables: str
    """What its settings begin with: `DOSSIER_ANSWER`."""
    calls: Counter
    """Labelled `finished`, `cut_off` or `failed`."""
    tokens: Counter
    """Labelled `input` or `output`."""
    cost: Counter

    @property
    def code(self) -> str:
        """Begins its error codes, and names its stage."""
        return self.name.replace(" ", "_")


@dataclass(frozen=True)
class Endpoint:
    role: Role
    model: str
    base_url: str
    api_key: SecretStr | None
    max_output_tokens: int
    retries: int
    input_usd_per_million: float | None
    output_usd_per_million: float | None
    cache_read_usd_per_million: float | None = None
    """This and the next are the price of input unless they are set."""
    cache_write_usd_per_million: float | None = None
    effort: str | None = None
