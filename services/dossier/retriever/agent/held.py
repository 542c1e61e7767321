"""What a model's context holds, which decides what a grep or a long read shows it first."""

from collections import defaultdict
from collections.abc import Sequence

from dossier.retriever.agent.actions import Search
from dossier.retriever.agent.episode import Episode, Outcome, pruned_by
from dossier.retriever.index.chunk import Chunk, DocumentKey
from dossier.retriever.search.hybrid import Hit

_NEIGHBOURS = (0, 1, -1, 2, -2)
"""A clause runs on more often than it began earlier."""
_READ_CANDIDATES = 50


class Held:
    def __init__(self, episode: Episode, earlier: Sequence[Outcome]) -> None:
        """`earlier` holds the outcomes of the current turn so far."""
        self._episode = episode
        self._outcomes = [*episode.outcomes, *earlier]
        self.chunks = (episode.kept - pruned_by(earlier)) | {chunk.id for each in earlier for chunk in each.chunks}
        weights: dict[DocumentKey, float] = defaultdict(float)
        for outcome in self._outcomes:
            for rank, chunk in enumerate(outcome.chunks, start=1):
                weights[chunk.document] += 1 / rank if chunk.id in self.chunks else 0
        self.documents = sorted(filter(weights.__getitem__, weights), key=lambda document: -weights[document])
        """Those that stand highest and most often in the results come first."""

    def grep_order(self, matches: list[Chunk], limit: int) -> list[Chunk]:
        """Within each document what is new makes the `limit` first, so that the same grep again shows more."""
        places = {document: place for place, document in enumerate(self.documents)}
        ranked = sorted(matches, key=lambda chunk: (places.get(chunk.document, len(places)), chunk.id in self.chunks))
        return sorted(matches, key=lambda chunk: chunk not in ranked[:limit])

    async def read_order(self, chunks: list[Chunk], around: int | None) -> list[Hit]:
        """A named chunk and its neighbours, then new chunks by their match with the search that found the document."""
        indexes = [] if around is None else [around + step for step in _NEIGHBOURS]
        named = [chunks[index] for index in indexes if 0 <= index < len(chunks)]
        seen = {chunk for outcome in self._outcomes for chunk in outcome.chunks}
        # What was pruned comes back only where nothing else is left.
        others = [chunk for chunk in chunks if chunk not in seen and chunk not in named]
        others = others or ([] if named else [chunk for chunk in chunks if chunk.id not in self.chunks] or chunks)
        query, session = self._query_for(chunks[0]), self._episode.session
        shortlist = (await session.match(query, others))[:_READ_CANDIDATES]
        ranked = await session.rerank(query, shortlist[: session.depth])
        return [
            *(Hit(chunk, 0.0) for chunk in named),
            *ranked,
            *(Hit(hit.chunk, 0.0) for hit in shortlist[len(ranked) :]),
        ]

    def _query_for(self, chunk: Chunk) -> str:
        queries = (
            outcome.call.query
            for outcome in self._outcomes
            if isinstance(outcome.call, Search) and any(found.document == chunk.document for found in outcome.chunks)
        )
        return next(queries, self._episode.query)
