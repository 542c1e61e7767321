"""The steps from a seed passage to a task."""

import asyncio
import tomllib
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.resources import files

from dossier.answerer.checks.verdict import Quote
from dossier.answerer.evidence.sources import sources_block
from dossier.answerer.evidence.tags import escape, read_number, unescape
from dossier.api.errors import DeadlineError
from dossier.api.retrieve import Result
from dossier.client import AsyncClient
from dossier.evaluation.answer_metrics import holds_answer
from dossier.evaluation.generation.draft import TOO_EASY, Draft, RejectedError, elements, passage, read_draft, verified
from dossier.evaluation.generation.seeds import Seed
from dossier.evaluation.tasks import Task
from dossier.llm.metered import CeilingError, MeteredModel
from dossier.llm.prompt import Message

_WORDING = {
    name: text.strip()
    for name, text in tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8")).items()
}
_EXPLORING_ROUNDS = 2
_SEARCHES_A_ROUND = 3
_NEW_PASSAGES_A_SEARCH = 2
_CANDIDATES = 6
_SEARCH_DEPTH = 15
_QUERY_CHARACTERS = 1_000
_CALL_SECONDS = 600

Sources = dict[int, Result]


@dataclass(frozen=True)
class Author:
    client: AsyncClient
    metered: MeteredModel
    collection: str
    extensions: int
    """How many times to try for one more hop."""
    easy_k: int
    """A question is dropped if one search has all its evidence in this many results."""

    async def write_task(self, seed: Seed) -> Task:
        """Raises `RejectedError` where the seed gives no question that passes."""
        draft = await self._write(await self._explore(seed.passage))
        # A hop that fails leaves the question as it was.
        with suppress(RejectedError):
            for _ in range(self.extensions):
                draft = await self._extend(draft)
        one_search = await self._search(draft.question, self.easy_k)
        # Before the repeats, to spare their tokens, and after, since one of them may be what the search finds.
        if draft.is_solved_by(one_search) or (draft := await self._add_repeats(draft)).is_solved_by(one_search):
            raise RejectedError(TOO_EASY)
        return Task(
            id=seed.id,
            text=draft.question,
            answer=draft.answer,
            evidence=[clue.evidence(draft.answer) for clue in draft.clues],
            distractors=[passage(quote) for quote in await self._distractors(draft)],
            collection=self.collection,
            provenance=f"model-labelled by {self.metered.model.name}",
        )

    async def _explore(self, seed: Result) -> Sources:
        found = {seed.chunk_id: seed}
        for _ in range(_EXPLORING_ROUNDS):
            reply = await self._ask(_prompt("explore", _numbered(found.values())))
            queries = [query for _, body in elements("search", reply) if (query := unescape(body).strip())]
            # With no search at all there would be nothing to join the seed to.
            for query in queries[:_SEARCHES_A_ROUND] or [seed.text] * (len(found) == 1):
                found |= {hit.chunk_id: hit for hit in await self._others(query, found, _NEW_PASSAGES_A_SEARCH)}
            if not queries:
                break
        if len(found) == 1:
            raise RejectedError("single_passage")
        return _numbered(found.values())

    async def _write(self, sources: Sources, extending: Draft | None = None) -> Draft:
        """With one chance to mend what the checks reject."""
        prompt = _prompt("extend" if extending else "write", sources, extending)
        reply = await self._ask(prompt)
        try:
            return read_draft(reply, sources, extending)
        except RejectedError as rejection:
            if not reply.strip() or (extending and rejection.reason == "malformed"):
                raise
            repair = _WORDING["repair"].format(problem=escape(str(rejection)))
            return read_draft(await self._ask(prompt, reply, repair), sources, extending)

    async def _extend(self, draft: Draft) -> Draft:
        if not (candidates := await self._others(draft.answer, draft.chunk_ids, _CANDIDATES)):
            raise RejectedError("no_hop")
        return await self._write(_numbered(candidates), draft)

    async def _add_repeats(self, draft: Draft) -> Draft:
        """A search that finds a fact in another passage must not be marked wrong."""
        candidates: dict[str, Result] = {}
        for clue in draft.clues:
            hits = await self._others(clue.quote.text, draft.chunk_ids, _CANDIDATES // 2)
            candidates |= {hit.chunk_id: hit for hit in hits}
        picked = await self._pick("same_facts", "same", candidates.values(), draft)
        clues = (
            replace(clue, repeats=tuple(quote for fact, quote in picked if fact == number))
            for number, clue in enumerate(draft.clues, 1)
        )
        return replace(draft, clues=tuple(clues))

    async def _distractors(self, draft: Draft) -> list[Quote]:
        # Code rules out the answer's own words, and the model the same answer in other words.
        hits = await self._others(draft.question, draft.chunk_ids, _SEARCH_DEPTH)
        candidates = [hit for hit in hits if not holds_answer(hit.text, [draft.answer])][:_CANDIDATES]
        return [quote for _, quote in await self._pick("distractors", "distractor", candidates, draft)]

    async def _pick(
        self, step: str, tag: str, candidates: Iterable[Result], draft: Draft
    ) -> list[tuple[int | None, Quote]]:
        if not (sources := _numbered(candidates)):
            return []
        return list(_verified_picks(tag, await self._ask(_prompt(step, sources, draft)), sources))

    async def _others(self, query: str, known: Container[str], limit: int) -> list[Result]:
        hits = await self._search(query[:_QUERY_CHARACTERS], _SEARCH_DEPTH)
        return [hit for hit in hits if hit.chunk_id not in known][:limit]

    async def _search(self, query: str, top_k: int) -> list[Result]:
        if not top_k:
            return []
        found = await self.client.retrieve(query, collections=[self.collection], policy="single", top_k=top_k)
        return found.results

    async def _ask(self, *turns: str) -> str:
        messages = [Message("assistant" if index % 2 else "user", text) for index, text in enumerate(turns)]
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                completion = await self.metered.ask(_WORDING["system"], messages)
        except TimeoutError as error:
            raise DeadlineError(f"The answer model took more than {_CALL_SECONDS} seconds for one reply.") from error
        if completion.finished:
            return completion.text
        if completion.stop_reason == "max_tokens" and self.metered.room <= 0:
            raise CeilingError("The token ceiling cut a reply short.")
        raise RejectedError(completion.declined or "reply_cut_off")


def _numbered(passages: Iterable[Result]) -> Sources:
    return dict(enumerate(passages, 1))


def _prompt(step: str, sources: Sources, draft: Draft | None = None) -> str:
    return f"{sources_block(sources)}\n\n{_WORDING[step].format(draft=draft.markup() if draft else '')}"


def _verified_picks(tag: str, reply: str, sources: Mapping[int, Result]) -> Iterator[tuple[int | None, Quote]]:
    """Each pick whose quote is real, with the number of the fact that it names."""
    for attributes, quote in elements(tag, reply):
        with suppress(RejectedError):
            yield read_number(attributes.get("fact", "")), verified(attributes, quote, sources)
