"""The settings of all policies, and which of them is the default."""

from typing import Self

from pydantic import Field, model_validator

from dossier.api.retrieve import PolicyName
from dossier.retriever.policies.context1.settings import Context1Settings
from dossier.retriever.policies.messages.settings import SearcherSettings

ENABLED_BY: dict[PolicyName, str] = {"context1": "vllm_urls", "messages": "searcher_model"}
"""The setting without which a policy can't run."""


class PolicySettings(Context1Settings, SearcherSettings):
    default_policy: PolicyName | None = Field(
        None,
        description="For requests that name none. Unset: the first of context1, messages and builtin that can run.",
    )

    @model_validator(mode="after")
    def _check_default(self) -> Self:
        if self.default_policy and (needed := ENABLED_BY.get(self.default_policy)) and not getattr(self, needed):
            raise ValueError(f"DOSSIER_DEFAULT_POLICY is {self.default_policy}, which needs DOSSIER_{needed.upper()}")
        return self
