"""Settings of the `messages` policy."""

from typing import Literal, Self

from pydantic import Field, model_validator

from dossier.llm.endpoint import ApiKey, BaseUrl
from dossier.retriever.agent.settings import LoopSettings


class SearcherSettings(LoopSettings):
    searcher_model: str | None = Field(
        None, description="A model that uses tools, such as claude-sonnet-5-5. It is sent the passages that it finds."
    )
    searcher_base_url: BaseUrl = Field(
        "https://api.anthropic.com", description="Any Messages endpoint: Claude, MiniMax, vLLM or llama.cpp."
    )
    searcher_api_key: ApiKey | None = Field(None, description="The search model's key.")
    searcher_effort: Literal["low", "medium", "high", "xhigh", "max"] | None = Field(
        None, description="How long Claude thinks. Less is faster and cheaper. Unset: none is sent."
    )
    searcher_context_window: int = Field(
        65_536, ge=2_048, description="At half of it the model is told to prune, and at three quarters it must."
    )
    searcher_max_output_tokens: int = Field(8_192, ge=16, description="For one turn, thinking included.")
    searcher_max_total_tokens: int = Field(
        300_000, ge=1, description="The most that one episode may spend. Each turn counts its whole prompt."
    )
    searcher_max_episodes: int = Field(8, ge=1, description="Episodes at once. More may meet the provider's limits.")
    searcher_retries: int = Field(
        2, ge=0, le=10, description="Further tries after a fault. A busy model is waited for, unless this is 0."
    )
    searcher_input_usd_per_million: float | None = Field(
        None, ge=0, description="The price of input tokens. With no price set, cost_usd is null."
    )
    searcher_output_usd_per_million: float | None = Field(None, ge=0, description="The price of output tokens.")
    searcher_cache_read_usd_per_million: float | None = Field(
        None, ge=0, description="The price of input read from the prompt cache. Unset: as other input."
    )
    searcher_cache_write_usd_per_million: float | None = Field(
        None, ge=0, description="The price of input written to the prompt cache. Unset: as other input."
    )

    @model_validator(mode="after")
    def _check_room(self) -> Self:
        if self.searcher_max_output_tokens > self.searcher_context_window // 2:
            raise ValueError("keep DOSSIER_SEARCHER_MAX_OUTPUT_TOKENS within half of DOSSIER_SEARCHER_CONTEXT_WINDOW")
        return self

    def searcher_limits(self) -> LoopSettings:
        """The loop's settings, with the budgets of this model's window in place of Context-1's."""
        window = self.searcher_context_window
        budgets = {"context_window": window, "soft_budget": window // 2, "hard_budget": window * 3 // 4}
        return self.model_copy(update=budgets | {"reply_tokens": self.searcher_max_output_tokens})
