"""Searches for the question, follows the links in what it found, and ranks the chains."""

import asyncio
from collections.abc import AsyncIterator, Iterator

from dossier.retriever.agent.actions import Action, Call, Conclusion, ToolCalls
from dossier.retriever.agent.episode import Episode
from dossier.retriever.index.chunk import Chunk
from dossier.retriever.index.scope import Scope
from dossier.retriever.policies.builtin.bridges import follow_names
from dossier.retriever.policies.builtin.defined_terms import DefinedTerms
from dossier.retriever.policies.builtin.evidence import Evidence, Finding
from dossier.retriever.policies.builtin.first_searches import ASIDE, FirstSearches, first_search
from dossier.retriever.policies.builtin.lead import Lead
from dossier.retriever.policies.builtin.opening import follow_opening
from dossier.retriever.policies.builtin.references import follow_citations, follow_references
from dossier.retriever.policies.builtin.wording import keywords
from dossier.retriever.search.hybrid import Hit

PARENTS = (3, 2)
"""How many chunks have their links followed, in each hop."""
WORTH_FOLLOWING = 0.05
_WATCHED = 8
"""A chain that ranks below this many chunks is not worth making longer."""


class BuiltinPolicy:
    def __init__(self) -> None:
        self._evidence = Evidence()
        self._steps: AsyncIterator[ToolCalls] | None = None

    async def act(self, episode: Episode) -> Action:
        self._steps = self._steps or self._search(episode)
        calls = await anext(self._steps, None)
        conclusion = Conclusion("Rank each chunk with the chain that led to it.", self._evidence.picks(episode.top_k))
        if calls is None or episode.must_conclude:
            return conclusion
        episode.draft = conclusion if conclusion.picks else None
        return calls

    async def _search(self, episode: Episode) -> AsyncIterator[ToolCalls]:
        """Yields each turn's calls, and finds their outcomes in the episode when it resumes."""
        first = first_search(episode.query, episode.top_k, episode.session.depth)
        yield ToolCalls("Search for the question.", (first,))
        first_searches = await asyncio.to_thread(FirstSearches.after, first, _found(episode), episode.session)
        findings = await first_searches.findings()
        self._evidence = Evidence(findings)

        lookup = await asyncio.to_thread(_is_lookup, first_searches, self._evidence)
        if not lookup and (searches := first_searches.searches()):
            yield ToolCalls("Search for each part, within any document that the question names.", tuple(searches))
            self._evidence = Evidence(await first_searches.findings(_found(episode), findings))

        followed: set[Chunk] = set()
        for hop, count in enumerate(PARENTS):
            fresh = [found for found in self._evidence.best(_WATCHED) if found.chunk not in followed]
            parents = [found for found in fresh if found.chance >= WORTH_FOLLOWING and (found.path or not hop)]
            parents = parents[: 1 if lookup else count]
            followed.update(parent.chunk for parent in parents)
            leads = await asyncio.to_thread(list, _leads(first_searches, parents, episode.scope, lookup))
            if not leads:
                return
            calls = tuple(dict.fromkeys(lead.call for lead in leads))
            yield ToolCalls(" ".join(dict.fromkeys(lead.purpose for lead in leads)), calls)
            hits = {call: outcome.hits for call, outcome in zip(calls, episode.turns[-1].outcomes, strict=True)}
            self._evidence.add(await asyncio.to_thread(_weigh, leads, hits))


def _is_lookup(first_searches: FirstSearches, evidence: Evidence) -> bool:
    """Whether one chunk stands out and has every word of the question, which leaves nothing to search for."""
    return not first_searches.parts and any(
        best.chance > 0.5 and keywords(first_searches.question) <= keywords(best.chunk.indexed_text)
        for best in evidence.best(1)
    )


def _leads(first_searches: FirstSearches, parents: list[Finding], scope: Scope, lookup: bool) -> Iterator[Lead]:
    if parents and not parents[0].path:
        yield from follow_opening(first_searches.question, parents[0])
    for parent in parents:
        # Even the clause that answers a lookup may lean on a definition or on another clause.
        yield from follow_references(parent, scope)
        yield from DefinedTerms(first_searches.setting.topic, parent, scope).leads()
        if not lookup:
            yield from follow_citations(parent)
            yield from follow_names(first_searches.question, parent, scope, ASIDE if first_searches.within else 1)


def _weigh(leads: list[Lead], hits: dict[Call, tuple[Hit, ...]]) -> list[Finding]:
    return [finding for lead in leads for finding in lead.weigh(hits[lead.call])]


def _found(episode: Episode) -> list[Chunk]:
    return [chunk for outcome in episode.turns[-1].outcomes for chunk in outcome.chunks]
