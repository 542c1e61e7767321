"""The searches for the question itself: whole, within the documents that it names, and part by part."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dossier.retriever.agent.actions import Search
from dossier.retriever.corpus.chunk import Chunk
from dossier.retriever.policies.builtin.evidence import Finding, chances
from dossier.retriever.policies.builtin.question import Setting, find_setting, parts
from dossier.retriever.policies.builtin.subjects import subject_among
from dossier.retriever.policies.builtin.wording import names, spelling
from dossier.retriever.search.hybrid import SearchOptions, SearchSession
from dossier.retriever.search.matching import Scores

NAMED = 3.0
"""What being named by the question adds to a document's scores."""
SUBJECT = 0.7
"""The least chance that a document about something which the question names is needed."""
PART = 0.5
"""A part's share of a score. The rest is the whole question's, since "Is that allowed?" says little alone."""
MOST_NAMES = 16
SEARCH_RESULTS = 20


def first_search(question: str, top_k: int, depth: int) -> Search:
    options = SearchOptions(repeat=True, titles=tuple(names(question)[:MOST_NAMES]))
    return Search(question, options, max(top_k, depth))


@dataclass(frozen=True)
class Survey:
    question: str
    setting: Setting
    parts: list[str]
    first: list[Chunk]
    session: SearchSession

    @classmethod
    def after(cls, search: Search, found: list[Chunk], session: SearchSession) -> "Survey":
        """Blocking."""
        question, ranked = search.query, found[: search.limit]
        titled = [chunk for chunk in found[len(ranked) :] if chunk.index == 0]
        setting = find_setting(question, ranked) if session.scope.totals.documents > 1 else Setting(question, {})
        subjects = _subjects(question, titled)
        return cls(question, setting, parts(setting.topic), ranked + list(subjects), session)

    def searches(self) -> list[Search]:
        """None for a question that asks one thing and names no document."""
        fullest = max(map(self.setting.fit, self.first), default=0)
        named = {chunk.document_id for chunk in self.first if fullest and self.setting.fit(chunk) == fullest}
        # A name that several documents share, such as the company's, narrows nothing.
        within = tuple(sorted(named)) if len(named) <= 2 else ()
        options = SearchOptions(repeat=True, rerank=False, document_ids=within)
        queries = [self.setting.topic, *self.parts] if fullest else self.parts
        return [Search(query, options, SEARCH_RESULTS) for query in queries]

    async def findings(self, more: Sequence[Chunk] = ()) -> list[Finding]:
        """Weighs the first search's chunks and the best of `more`. The reranker does at most 1.5 searches' work."""
        session, depth = self.session, self.session.depth
        chunks = list(dict.fromkeys([*self.first, *more]))
        if not chunks:
            return []
        subjects = await asyncio.to_thread(_subjects, self.question, chunks)
        named = NAMED * np.array([max(self.setting.fit(chunk), chunk in subjects) for chunk in chunks])
        queries = [self.question, self.setting.topic, *(self.parts if more else [])]
        asked, topic, *by_part = await asyncio.gather(*(session.match(query, chunks) for query in queries))
        whole = (asked + topic) / 2 + named
        by_part = [PART * (scores + named - whole) for scores in by_part]

        promise = np.sum([chances(whole + lean) for lean in [0, *by_part]], axis=0)
        newcomers = [place for place in np.argsort(-promise) if place >= len(self.first)][: depth * 3 // 4]
        kept = [*range(len(self.first)), *newcomers]
        chunks, by_part = [chunks[place] for place in kept], [lean[kept] for lean in by_part]
        judged = await session.judge(self.question, chunks)
        whole = whole[kept] + judged

        findings = _weigh(chunks, whole, 1, "Matches the question.")
        for subject, places in _grouped(chunks, subjects).items():
            about = [chunks[place] for place in places]
            findings += _weigh(about, whole[places], SUBJECT, f"Is about {subject}, which the question names.")
        for part, lean in zip(self.parts, by_part, strict=False):
            places = np.argsort(-(whole + lean))[: max(2, depth * 3 // 4 // len(self.parts))].tolist()
            best = [chunks[place] for place in places]
            scores = (whole + lean - PART * judged)[places] + PART * await session.judge(part, best)
            findings += _weigh(best, scores, 1, f"Matches a part of the question: “{part}”")
        return findings


def _weigh(chunks: Sequence[Chunk], scores: Scores, total: float, reason: str) -> list[Finding]:
    return [Finding(chunk, total * chance, reason) for chunk, chance in zip(chunks, chances(scores), strict=True)]


def _subjects(question: str, chunks: Sequence[Chunk]) -> dict[Chunk, str]:
    named, text = names(question)[:MOST_NAMES], spelling(question)
    return {chunk: subject for chunk in chunks if (subject := subject_among(chunk, named, text))}


def _grouped(chunks: Sequence[Chunk], subjects: dict[Chunk, str]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, chunk in enumerate(chunks):
        if chunk in subjects:
            places[subjects[chunk]].append(place)
    return places
