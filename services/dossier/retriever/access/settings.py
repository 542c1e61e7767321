"""The API keys."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, TypeAdapter, field_validator, model_validator

from dossier.retriever.access.caller import Role
from dossier.web.settings import Settings


class ApiKey(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    name: str = Field(min_length=1, max_length=128)
    key: SecretStr
    role: Role = "read"
    collections: tuple[str, ...] = ("*",)
    requests_per_minute: int | None = Field(None, ge=1)

    @field_validator("key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr) -> SecretStr:
        secret = key.get_secret_value()
        if not secret or not all("!" <= character <= "~" for character in secret):
            raise ValueError("a key is ASCII without spaces, and not empty; `openssl rand -hex 24` makes one")
        return key


class AccessSettings(Settings):
    api_keys: list[ApiKey] = Field(
        [], description='JSON: [{"name": "hr-app", "key": "...", "role": "read", "collections": ["hr-*"]}].'
    )
    api_keys_file: Path | None = Field(None, description="A secrets file with the same JSON. Its keys add to those.")
    requests_per_minute: int | None = Field(
        None, ge=1, description="The rate limit of a key that has no `requests_per_minute` of its own."
    )

    @model_validator(mode="after")
    def _add_the_keys_of_the_file(self) -> Self:
        if self.api_keys_file:
            try:
                text = self.api_keys_file.read_text(encoding="utf-8-sig")
            except OSError as error:
                raise ValueError(f"DOSSIER_API_KEYS_FILE can't be read: {error}") from error
            self.api_keys = [*self.api_keys, *TypeAdapter(list[ApiKey]).validate_json(text)]
        if len({entry.key.get_secret_value() for entry in self.api_keys}) < len(self.api_keys):
            raise ValueError("two API keys have the same `key`; give each its own")
        return self
