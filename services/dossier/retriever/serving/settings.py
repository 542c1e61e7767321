"""Settings of admission and the result cache, with those of the loop and of the policies."""

from pydantic import Field

from dossier.retriever.policies.settings import PolicySettings


class ServingSettings(PolicySettings):
    max_queue: int = Field(32, ge=0, description="Episodes waiting. More absorb larger bursts, and lengthen the tail.")
    cache_entries: int = Field(256, ge=0, description="Responses kept in memory for identical requests. 0 keeps none.")
    cache_ttl_s: float = Field(
        3_600, gt=0, description="How long a response is kept. A change to its collections ends that at once."
    )
