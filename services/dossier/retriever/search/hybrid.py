"""Hybrid search: BM25 and dense candidates, fused, and the best of them read by the reranker."""

import asyncio
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

import numpy as np

from dossier.retriever.index.chunk import Chunk
from dossier.retriever.index.scope import Scope
from dossier.retriever.models.embedder import Embedder
from dossier.retriever.models.reranker import Reranker
from dossier.retriever.models.settings import SearchSettings
from dossier.retriever.search.matching import Matching, Scores
from dossier.retriever.search.memo import Memo
from dossier.retriever.search.options import DEFAULT, SearchOptions

__all__ = ["DEFAULT", "Hit", "SearchOptions", "SearchSession", "Searcher"]

_OPENINGS_PER_TITLE = 2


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
    """The searches of one request. No query is embedded twice, and no chunk is reranked twice for one query."""

    def __init__(self, searcher: Searcher, scope: Scope) -> None:
        self.scope = scope
        self.depth = searcher.reranker.depth
        self._searcher = searcher
        self._vectors = Memo(searcher.embedder.embed_queries)
        self._matchings = Memo(self._match_whole_scope)
        self._logits = Memo(self._rerank)

    async def search(self, query: str, exclude: Set[str], limit: int, options: SearchOptions = DEFAULT) -> list[Hit]:
        """The best chunks whose ids are not in `exclude`, best first.

        Scores past the reranker's depth lack its part, so the order of the list counts, and not the scores.
        """
        scope = await asyncio.to_thread(self.scope.within, options.document_ids) if options.document_ids else self.scope
        [vector] = await self._vectors.get([query])
        # Candidates are never remembered, since a document may have been replaced since the last search.
        matching = await asyncio.to_thread(Matching, scope, query, vector, exclude)
        hits = _best_first(matching.candidates, await asyncio.to_thread(matching.score, matching.candidates))
        if options.rerank:
            read = [hit.chunk for hit in hits[: self.depth]]
            scores = np.array([hit.score for hit in hits[: self.depth]]) + await self.judge(query, read)
            hits[: self.depth] = _best_first(read, scores)
        hits = hits[:limit]
        if options.titles:
            found = {hit.chunk.id for hit in hits} | exclude
            hits += await asyncio.to_thread(_openings, scope, matching, options.titles, found)
        return hits

    async def rank(self, query: str, chunks: Sequence[Chunk]) -> list[Hit]:
        """Any chunks, ordered as a search would order them."""
        return _best_first(chunks, await self.match(query, chunks) + await self.judge(query, chunks))

    async def shortlist(self, query: str, chunks: Sequence[Chunk], limit: int) -> list[Chunk]:
        """The best of many chunks, at no cost in the reranker."""
        return [hit.chunk for hit in _best_first(chunks, await self.match(query, chunks))[:limit]]

    async def match(self, query: str, chunks: Sequence[Chunk]) -> Scores:
        """The first stage's part of each chunk's score."""
        [matching] = await self._matchings.get([query])
        return await asyncio.to_thread(matching.score, chunks)

    async def judge(self, query: str, chunks: Sequence[Chunk]) -> Scores:
        """The reranker's part of each chunk's score."""
        if not self.depth:
            return np.zeros(len(chunks))
        return np.array([self._searcher.settings.rerank_weight * logit for logit in await self.logits(query, chunks)])

    async def logits(self, query: str, chunks: Sequence[Chunk]) -> list[float]:
        """The reranker's own scores, which can be compared between queries."""
        return await self._logits.get([(query, chunk.indexed_text) for chunk in chunks])

    async def reading(self, query: str, chunks: Sequence[Chunk]) -> tuple[str, list[str]]:
        """The query and the passages as the reranker gets them."""
        return query, [chunk.indexed_text for chunk in chunks]

    async def _match_whole_scope(self, queries: list[str]) -> list[Matching]:
        pairs = zip(queries, await self._vectors.get(queries), strict=True)
        return await asyncio.to_thread(lambda: [Matching(self.scope, query, vector) for query, vector in pairs])

    async def _rerank(self, pairs: list[tuple[str, str]]) -> list[float]:
        """The pairs come from one call of `judge`, and so have one query."""
        return await self._searcher.reranker.score(pairs[0][0], [text for _, text in pairs])


def _best_first(chunks: Iterable[Chunk], scores: Scores) -> list[Hit]:
    return sorted(map(Hit, chunks, scores.tolist()), key=lambda hit: -hit.score)


def _openings(scope: Scope, matching: Matching, titles: Sequence[str], found: Set[str]) -> list[Hit]:
    titled = dict.fromkeys(chunk for title in titles for chunk in scope.titled(title, _OPENINGS_PER_TITLE))
    chunks = [chunk for chunk in titled if chunk.id not in found]
    return _best_first(chunks, matching.score(chunks))
