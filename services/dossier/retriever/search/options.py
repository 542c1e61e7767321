"""How one search differs from the search that Context-1 knows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchOptions:
    limit: int | None = None
    """How many chunks the tool returns, in place of its own number."""
    repeat: bool = False
    """Whether the tool may return chunks that an earlier search returned."""
    rerank: bool = True
    """Without the reranker, a search takes a small part of the time."""


DEFAULT = SearchOptions()
