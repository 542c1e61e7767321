"""The API keys."""

import json
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import NoDecode

from dossier.api.errors import invalid_fields
from dossier.retriever.access.caller import Role
from dossier.web.settings import CollectionPattern, Settings


class ApiKey(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    name: str = Field(min_length=1, max_length=128)
    key: SecretStr
    role: Role = "read"
    collections: tuple[CollectionPattern, ...] = ("*",)
    requests_per_minute: int | None = Field(None, ge=1)

    @field_validator("role", mode="before")
    @classmethod
    def _in_any_case(cls, role: object) -> object:
        return role.lower() if isinstance(role, str) else role

    @field_validator("key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr) -> SecretStr:
        secret = key.get_secret_value()
        if not secret or not all("!" <= character <= "~" for character in secret):
            raise ValueError("a key is ASCII without spaces, and not empty; `openssl rand -hex 24` makes one")
        return key


def _from_json(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f'is not JSON ({error}); write [{{"name": "app", "key": "...", "role": "write"}}]') from None


class AccessSettings(Settings):
    api_keys: Annotated[list[ApiKey], NoDecode, BeforeValidator(_from_json)] = Field(
        [], description='JSON: [{"name": "hr-app", "key": "...", "role": "read", "collections": ["hr-*"]}].'
    )
    api_keys_file: Path | None = Field(None, description="A file of more keys, read again whenever it changes.")
    requests_per_minute: int | None = Field(
        None, ge=1, description="The rate limit of a key that has no `requests_per_minute` of its own."
    )

    _given: list[ApiKey] = []

    @model_validator(mode="after")
    def _add_the_keys_of_the_file(self) -> Self:
        self._given = self.api_keys
        self.api_keys = self.keys_with(self.read_keys_file())
        if self.api_keys_file and not self.api_keys:
            raise ValueError("DOSSIER_API_KEYS_FILE holds no key; add one, or unset it")
        return self

    @property
    def variable_keys(self) -> list[ApiKey]:
        return self._given

    def read_keys_file(self) -> str:
        try:
            return self.api_keys_file.read_text(encoding="utf-8-sig") if self.api_keys_file else "[]"
        except (OSError, UnicodeDecodeError) as error:
            raise ValueError(f"DOSSIER_API_KEYS_FILE can't be read: {error}") from None

    def keys_with(self, file_text: str) -> list[ApiKey]:
        """The variable's keys and the file's. A ValueError says what is wrong, and shows no key."""
        try:
            keys = [*self._given, *TypeAdapter(list[ApiKey]).validate_json(file_text)]
        except ValidationError as error:
            raise ValueError(f"in DOSSIER_API_KEYS_FILE, {invalid_fields(error.errors()).detail}") from None
        if len({entry.key.get_secret_value() for entry in keys}) < len(keys):
            raise ValueError("two API keys have the same `key`; give each its own")
        return keys
