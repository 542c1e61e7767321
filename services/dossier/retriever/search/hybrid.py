"""Hybrid search: BM25 and dense, fused, then reranked."""

import asyncio
from collections.abc import Sequence, Set
from dataclasses import dataclass

from dossier.retriever.corpus.chunk import Chunk
from dossier.retriever.corpus.scope import Scope
from dossier.retriever.search.embedder import Embedder, Vectors
from dossier.retriever.search.fusion import fuse
from dossier.retriever.search.options import DEFAULT, SearchOptions
from dossier.retriever.search.reranker import Reranker
from dossier.retriever.search.settings import SearchSettings

__all__ = ["DEFAULT", "Hit", "SearchOptions", "SearchSession", "Searcher"]

CANDIDATES = 50


@dataclass(frozen=True)
class Hit:
    chunk: Chunk
    score: float


@dataclass(frozen=True)
class Searcher:
    embedder: Embedder
    reranker: Reranker
    settings: SearchSettings

    def session(self, scope: Scope) -> "SearchSession":
        return SearchSession(self, scope)


class SearchSession:
    """The searches of one request."""

    def __init__(self, searcher: Searcher, scope: Scope) -> None:
        self.scope = scope
        self._searcher = searcher
        self._vectors: dict[str, Vectors] = {}
        self._scores: dict[tuple[str, str], float] = {}

    async def search(self, query: str, exclude: Set[str], limit: int, options: SearchOptions = DEFAULT) -> list[Hit]:
        if query not in self._vectors:
            [self._vectors[query]] = await self._searcher.embedder.embed_queries([query])
        rankings = await asyncio.gather(
            asyncio.to_thread(self.scope.lexical, query, CANDIDATES, exclude),
            asyncio.to_thread(self.scope.dense, self._vectors[query], CANDIDATES, exclude),
        )
        chunks = fuse(rankings)
        if not options.rerank:
            return [Hit(chunk, 1 / rank) for rank, chunk in enumerate(chunks[:limit], start=1)]
        return (await self.rank(query, chunks[: max(limit, self._searcher.reranker.depth)]))[:limit]

    async def shortlist(self, query: str, chunks: Sequence[Chunk], limit: int) -> list[Chunk]:
        """The chunks nearest to the query, best first, at no cost in the reranker."""
        [vector] = await self._searcher.embedder.embed_queries([query])
        similarities = await asyncio.to_thread(lambda: self.scope.vectors(chunks) @ vector)
        return [chunks[place] for place in (-similarities).argsort()[:limit]]

    async def rank(self, query: str, chunks: Sequence[Chunk]) -> list[Hit]:
        new = [chunk for chunk in chunks if (query, chunk.id) not in self._scores]
        scores = await self._searcher.reranker.score(query, [chunk.indexed_text for chunk in new])
        self._scores.update({(query, chunk.id): score for chunk, score in zip(new, scores, strict=True)})
        return sorted((Hit(chunk, self._scores[query, chunk.id]) for chunk in chunks), key=lambda hit: -hit.score)
