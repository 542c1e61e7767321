"""The searches for the question itself: whole, within the documents that it names, and part by part."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dossier.retriever.agent.actions import Search
from dossier.retriever.index.chunk import Chunk
from dossier.retriever.policies.builtin.evidence import Finding, chances
from dossier.retriever.policies.builtin.parties import preambles
from dossier.retriever.policies.builtin.question import Setting, find_setting, parts
from dossier.retriever.policies.builtin.subjects import subject_among
from dossier.retriever.policies.builtin.wording import names, spelling
from dossier.retriever.search.hybrid import SearchOptions, SearchSession
from dossier.retriever.search.matching import Scores

NAMED = 3.0
"""What being named by the question adds to a document's scores."""
NAMED_ALONE = 6.0
"""And where it names only one or two, whose clauses must outrank the same clause of every other contract."""
ASIDE = 0.2
"""The chance that searching inside those documents was a mistake, and that the first search was right."""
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
class FirstSearches:
    question: str
    setting: Setting
    named: tuple[str, ...]
    """The ids of the documents that the question names most fully."""
    parts: list[str]
    first: list[Chunk]
    session: SearchSession

    @classmethod
    def after(cls, search: Search, found: list[Chunk], session: SearchSession) -> "FirstSearches":
        """Blocking."""
        question, ranked = search.query, found[: search.limit]
        titled = [chunk for chunk in found[len(ranked) :] if chunk.index == 0]
        setting, candidates = Setting(question), ranked
        if session.scope.totals.documents > 1:
            candidates = ranked + preambles(search.options.titles, session.scope)
            setting = find_setting(question, candidates)
        fullest = max(map(setting.fit, candidates), default=0)
        named = {chunk.document_id for chunk in candidates if fullest and setting.fit(chunk) == fullest}
        first = ranked + list(_subjects(question, titled))
        return cls(question, setting, tuple(sorted(named)), parts(setting.topic), first, session)

    @property
    def within(self) -> tuple[str, ...]:
        """The documents to search inside. A name that several share, such as the company's, narrows nothing."""
        return self.named if len(self.named) <= 2 else ()

    def searches(self) -> list[Search]:
        """None for a question that asks one thing and names no document."""
        options = SearchOptions(repeat=True, rerank=False, document_ids=self.within)
        queries = [self.setting.topic, *self.parts] if self.named else self.parts
        return [Search(query, options, SEARCH_RESULTS) for query in queries]

    async def findings(self, more: Sequence[Chunk] = (), earlier: Sequence[Finding] = ()) -> list[Finding]:
        """Weighs the first search's chunks and the best of `more`. The reranker does at most 1.5 searches' work.

        `earlier` holds the findings of the first search alone.
        """
        session, chunks = self.session, list(dict.fromkeys([*self.first, *more]))
        if not chunks:
            return []
        # Once the document is known, its name would only favour the preamble, the notices and the signatures.
        inside = bool(more and self.within)
        focus, weight = (self.setting.topic, NAMED_ALONE) if inside else (self.question, NAMED)
        subjects = await asyncio.to_thread(_subjects, focus, chunks)
        named = weight * np.array([max(self.setting.fit(chunk), chunk in subjects) for chunk in chunks])
        queries = [focus, self.setting.topic, *(self.parts if more else [])]
        asked, topic, *by_part = await asyncio.gather(*(session.match(query, chunks) for query in queries))
        whole = (asked + topic) / 2 + named
        by_part = [PART * (scores + named - whole) for scores in by_part]

        promise = np.sum([chances(whole + lean) for lean in [0, *by_part]], axis=0)
        read = 0 if inside else len(self.first)
        room = (session.depth or SEARCH_RESULTS) * 3 // 4
        kept = [*range(read), *[place for place in np.argsort(-promise) if place >= read][:room]]
        chunks, by_part = [chunks[place] for place in kept], [lean[kept] for lean in by_part]
        judged = await session.judge(focus, chunks)
        whole = whole[kept] + judged

        findings = _weigh(chunks, whole, 1, "Matches the question.")
        for subject, places in _grouped(chunks, subjects).items():
            about = [chunks[place] for place in places]
            findings += _weigh(about, whole[places], SUBJECT, f"Is about {subject}, which the question names.")
        for part, lean in zip(self.parts, by_part, strict=False):
            places = np.argsort(-(whole + lean))[: max(2, room // len(self.parts))].tolist()
            best = [chunks[place] for place in places]
            scores = (whole + lean - PART * judged)[places] + PART * await session.judge(part, best)
            findings += _weigh(best, scores, 1, f"Matches a part of the question: “{part}”")
        if inside:
            findings += [replace(finding, chance=ASIDE * finding.chance) for finding in earlier]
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
