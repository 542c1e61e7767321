"""Settings of admission and the result cache, with those of the loop and of Context-1."""

from pydantic import Field

from dossier.retriever.policies.context1.settings import Context1Settings


class ServingSettings(Context1Settings):
    max_episodes: int = Field(
        4,
        ge=1,
        description="Episodes running on each vLLM replica, and without a model. More than fit evict each other.",
    )
    max_queue: int = Field(32, ge=0, description="Episodes waiting. More absorb larger bursts, and lengthen the tail.")
    cache_entries: int = Field(256, ge=0, description="Responses kept in memory for identical requests. 0 keeps none.")
    cache_ttl_s: float = Field(
        3_600, gt=0, description="How long a response is kept. A change to its collections ends that at once."
    )
