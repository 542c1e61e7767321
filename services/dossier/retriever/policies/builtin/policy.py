"""Searches, follows the names and references in what it found, and searches again."""

import re

from dossier.retriever.agent.actions import Action, Conclusion, Pick, Search, ToolCalls
from dossier.retriever.agent.episode import Episode
from dossier.retriever.search.fusion import fuse
from dossier.retriever.search.options import SearchOptions

_LINK = re.compile(r"Section \d[\d.]*|[A-Z][\w-]+(?: [A-Z][\w-]+)+")
_PARENTS = 3


class BuiltinPolicy:
    async def act(self, episode: Episode) -> Action:
        if not episode.turns:
            return ToolCalls("Search for the question.", (Search(episode.query, limit=episode.top_k),))
        found = episode.turns[0].outcomes[0].chunks
        links = [", ".join(dict.fromkeys(_LINK.findall(chunk.text))) for chunk in found[:_PARENTS]]
        if len(episode.turns) == 1 and any(links) and not episode.must_conclude:
            options = SearchOptions(rerank=False)
            hops = tuple(Search(f"{episode.query} {names}", options, limit=3) for names in links if names)
            return ToolCalls("Follow what the best passages name.", hops)
        chunks = fuse(outcome.chunks for outcome in episode.outcomes)[: episode.top_k]
        reasons = {True: "Matches the question.", False: "Matches what a better passage names."}
        return Conclusion(None, tuple(Pick(chunk, reasons[chunk in found]) for chunk in chunks))
