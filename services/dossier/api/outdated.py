"""Why a past answer, or a row of a review, may no longer be true."""

from typing import Literal

from pydantic import Field

from dossier.api.base import Open, Output

OutdatedCode = Literal[
    "replaced", "deleted", "edited", "left_scope", "relative_changed", "took_effect", "expired", "scope_changed"
]


class Outdated(Output):
    code: Open[OutdatedCode]
    message: str
    collection: str | None = None
    document_id: str | None = Field(None, description="The document that changed, where it is one.")
