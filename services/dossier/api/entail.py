"""`POST /entail`."""

from typing import Annotated, Literal

from pydantic import Field

from dossier.api.base import Input, NotBlank, Open, Output, Storable

MOST_PAIRS = 16
LONGEST_TEXT = 4_000

Obstacle = Literal["no_model", "language", "too_long"]
_Text = Annotated[str, Field(max_length=LONGEST_TEXT), Storable, NotBlank]


class Pair(Input):
    premise: _Text
    claim: _Text


class EntailRequest(Input):
    pairs: list[Pair] = Field(min_length=1, max_length=MOST_PAIRS)

    model_config = {
        "json_schema_extra": {
            "examples": [{"pairs": [{"premise": "Customer may terminate.", "claim": "Supplier may terminate."}]}]
        }
    }


class Entailment(Output):
    """The chances that a premise entails its claim, and that it contradicts it. The rest is "neither"."""

    entailment: float = 0.0
    contradiction: float = 0.0
    unchecked: Open[Obstacle] | None = Field(None, description="Why the pair was not read.")


class EntailResponse(Output):
    model: str | None = Field(description="Null where none is loaded.")
    results: list[Entailment]
