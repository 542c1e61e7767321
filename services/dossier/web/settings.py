"""Settings that both services read, and the base class of all settings."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]


class Settings(BaseSettings):
    """`DOSSIER_*` variables, from the environment or `.env`. An empty one counts as unset."""

    model_config = SettingsConfigDict(
        env_prefix="DOSSIER_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        hide_input_in_errors=True,
    )


class WebSettings(Settings):
    allow_open_access: bool = Field(
        False, description="Serve without API keys on an address other than loopback. Anyone who reaches it may write."
    )
    allowed_origins: CommaList = Field(
        [], description="Other sites whose pages may call the service, such as https://intranet.example."
    )
    local_only_collections: CommaList = Field(
        [], description="Collections, or patterns such as legal-*, whose text never reaches a Messages endpoint."
    )
    max_request_mb: int = Field(128, ge=1, description="The largest body of a write. Keep it above the largest file.")
    heartbeat_s: float = Field(10, gt=0, le=15, description="The longest silence on a stream.")
    drain_s: int = Field(120, ge=0, description="How long running requests may go on after SIGTERM.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="Logs are JSON lines on stderr."
    )

    @field_validator("allowed_origins")
    @classmethod
    def _as_browsers_send_them(cls, origins: list[str]) -> list[str]:
        return [origin.lower().rstrip("/") for origin in origins]


def matches(patterns: Iterable[str], collection: str) -> bool:
    """Whether a collection's name fits one of `patterns`, such as `hr-*`."""
    return any(fnmatchcase(collection, pattern) for pattern in patterns)
