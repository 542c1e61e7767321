"""Searches for the question, follows the links in what it found, and ranks the chains."""

import asyncio
from collections.abc import AsyncIterator, Iterator

from dossier.retriever.agent.actions import Action, Conclusion, ToolCalls
from dossier.retriever.agent.episode import Episode
from dossier.retriever.corpus.chunk import Chunk
from dossier.retriever.corpus.scope import Scope
from dossier.retriever.policies.builtin.bridges import follow_names
from dossier.retriever.policies.builtin.defined_terms import DefinedTerms
from dossier.retriever.policies.builtin.evidence import Evidence, Finding
from dossier.retriever.policies.builtin.lead import Lead
from dossier.retriever.policies.builtin.references import follow_citations, follow_references
from dossier.retriever.policies.builtin.survey import Survey, first_search

PARENTS = (4, 2)
"""How many chunks have their links followed, in each hop."""
WORTH_FOLLOWING = 0.05


class BuiltinPolicy:
    def __init__(self) -> None:
        self._evidence = Evidence()
        self._steps: AsyncIterator[ToolCalls] | None = None

    async def act(self, episode: Episode) -> Action:
        self._steps = self._steps or self._search(episode)
        calls = await anext(self._steps, None)
        if calls and not episode.must_conclude:
            return calls
        return Conclusion("Rank each chunk with the chain that led to it.", self._evidence.picks(episode.top_k))

    async def _search(self, episode: Episode) -> AsyncIterator[ToolCalls]:
        """Yields each turn's calls, and finds their outcomes in the episode when it resumes."""
        first = first_search(episode.query, episode.top_k)
        yield ToolCalls("Search for the question.", (first,))
        survey = await asyncio.to_thread(Survey.after, first, _found(episode), episode.session)
        self._evidence = Evidence(await survey.findings())

        if searches := survey.searches():
            yield ToolCalls("Search for each part, within any document that the question names.", tuple(searches))
            self._evidence = Evidence(await survey.findings(_found(episode)))

        followed: set[Chunk] = set()
        for hop, count in enumerate(PARENTS):
            best = [found for found in self._evidence.best(episode.top_k + 8) if found.chance >= WORTH_FOLLOWING]
            parents = [found for found in best if found.chunk not in followed and (found.path or not hop)][:count]
            followed.update(parent.chunk for parent in parents)
            leads = await asyncio.to_thread(list, _leads(survey, parents, episode.scope))
            if not leads:
                return
            yield ToolCalls(" ".join(dict.fromkeys(lead.purpose for lead in leads)), tuple(lead.call for lead in leads))
            for lead, outcome in zip(leads, episode.turns[-1].outcomes, strict=True):
                self._evidence.add(await asyncio.to_thread(lead.weigh, outcome.hits))


def _leads(survey: Survey, parents: list[Finding], scope: Scope) -> Iterator[Lead]:
    for parent in parents:
        yield from follow_references(parent, scope)
        yield from follow_citations(parent)
        yield from DefinedTerms(survey.setting.topic, parent, scope).leads()
        if scope.totals.documents > 1 and (lead := follow_names(survey.question, parent, scope)):
            yield lead


def _found(episode: Episode) -> list[Chunk]:
    return [chunk for outcome in episode.turns[-1].outcomes for chunk in outcome.chunks]
