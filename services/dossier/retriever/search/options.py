"""How one search differs from the search that Context-1 knows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchOptions:
    repeat: bool = False
    """Whether the tool may return chunks that an earlier search returned."""
    rerank: bool = True
    """Without the reranker, a search takes a small part of the time."""
    document_ids: tuple[str, ...] = ()
    """Search only these documents of the Scope."""
    titles: tuple[str, ...] = ()
    """Also return, beyond the limit, the openings of documents with titles like these."""


DEFAULT = SearchOptions()
