"""Settings of the answerer, and of the answer model on its own."""

import json
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from pydantic_settings import NoDecode

from dossier.api.extract import OurNames
from dossier.client.settings import ClientSettings
from dossier.llm.endpoint import ApiKey, BaseUrl
from dossier.web.settings import Settings, WebSettings


def _split_names(value: object) -> object:
    """A company's name may hold a comma, so names are separated by semicolons, or given as a JSON list."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.lstrip().startswith("[") else [x.strip() for x in value.split(";") if x.strip()]


class ModelSettings(Settings):
    answer_model: str | None = Field(
        None, description="Such as claude-sonnet-5-5. Unset: answers are extractive and nothing leaves the machine."
    )
    answer_base_url: BaseUrl = Field(
        "https://api.anthropic.com", description="Any Messages endpoint: Claude, MiniMax, vLLM or llama.cpp."
    )
    answer_api_key: ApiKey | None = Field(
        None, description="The answer model's key. ANTHROPIC_* variables are never read."
    )
    answer_max_output_tokens: int = Field(
        8_192, ge=1, description="For one call, thinking included. Too few leave a thinking model no room to answer."
    )
    answer_effort: Literal["low", "medium", "high", "xhigh", "max"] | None = Field(
        None,
        description="How hard the model thinks. Less is faster and cheaper. Unset: not sent, as other servers need.",
    )
    answer_retries: int = Field(
        2,
        ge=0,
        le=10,
        description="Further tries after a fault. A busy model is waited for until the deadline, unless this is 0.",
    )
    answer_input_usd_per_million: float | None = Field(
        None, ge=0, description="The price of input tokens. With no price set, cost_usd is null."
    )
    answer_output_usd_per_million: float | None = Field(None, ge=0, description="The price of output tokens.")
    answer_cache_read_usd_per_million: float | None = Field(
        None, ge=0, description="The price of input read from the prompt cache. Unset: as other input."
    )
    answer_cache_write_usd_per_million: float | None = Field(
        None, ge=0, description="The price of input written to the prompt cache. Unset: as other input."
    )
    judge_model: str | None = Field(
        None, description="Judges each claim and cell. Unset: the answer model. `off` leaves them unchecked."
    )
    judge_base_url: BaseUrl | None = Field(None, description="Unset: the answer model's address, with its key.")
    judge_api_key: ApiKey | None = Field(None, description="The judge's key, where it has its own.")
    judge_input_usd_per_million: float | None = Field(None, ge=0, description="Unset: the answer model's price.")
    judge_output_usd_per_million: float | None = Field(None, ge=0, description="Unset: the answer model's price.")


class AnswererSettings(ModelSettings, ClientSettings, WebSettings):
    answer_max_total_tokens: int = Field(
        200_000, ge=1, description="The most that one /answer may spend on the answer model, input and output."
    )
    extract_max_total_tokens: int = Field(
        2_000_000, ge=1, description="The most that one /extract, or one run of `dossier documents link`, may spend."
    )
    our_names: Annotated[OurNames, NoDecode, BeforeValidator(_split_names)] = Field(
        [],
        description="Our company's names, such as `Acme, Inc.; Acme GmbH`. Extractions and new reviews then know "
        "which party of each contract we are.",
    )
    extractive_min_score: float = Field(
        -9.0,
        description="With no answer model, the reranker's score below which an answer is not_found. "
        "Higher refuses more. It suits the default reranker.",
    )
    review_max_total_tokens: int = Field(
        200_000_000, ge=1, description="The most that one run of a review may spend, on each answerer that shares it."
    )
    full_read_tokens: int = Field(
        60_000,
        ge=0,
        description="The largest Scope that /answer reads whole, as `absent` needs. Of a larger one it reads the "
        "contracts that the question names. 0 turns both off.",
    )
    read_window_tokens: int = Field(
        8_000, ge=1, description="Text for one call of a whole read. Smaller is read more closely, in more calls."
    )
    read_parallel_calls: int = Field(
        8, ge=1, description="Calls that one request has open at once. More is faster, until the provider refuses."
    )
