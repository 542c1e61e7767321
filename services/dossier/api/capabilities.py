"""`GET /capabilities`: what a front end may offer to the holder of a key."""

from typing import Literal

from pydantic import Field

from dossier.api.base import Open, Output
from dossier.api.retrieve import PolicyName


class Capabilities(Output):
    key_name: str | None = Field(description="Null where there are no keys.")
    role: Open[Literal["read", "write"]]
    collections: list[str] = Field(description="The patterns that the key reaches.")
    local_only: list[str] = Field([], description="The key's collections whose text never reaches a remote model.")
    policies: list[Open[PolicyName]] = Field(description="Those that can run here.")
    suffixes: list[str] = Field(description="Of the files that can be uploaded.")
    answer_model: str | None = Field(None, description="Null at the retriever, and where the answerer has none.")
