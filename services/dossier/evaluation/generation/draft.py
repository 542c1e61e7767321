"""A question in the making, and the checks in code that each version of it must pass."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dossier.answerer.checks.claims import locate
from dossier.answerer.checks.verdict import Cite, Failure, Quote
from dossier.answerer.evidence.tags import element, read_attributes, read_number, unescape
from dossier.api import limits
from dossier.api.retrieve import Result
from dossier.evaluation.answer_metrics import holds_answer
from dossier.evaluation.gold import Gold, Place
from dossier.evaluation.tasks import Evidence, Passage

# A quote of a word or two would stand in many chunks, and each would count as the evidence.
_SHORTEST_QUOTE = 12
TOO_EASY = "one_search_solves_it"


class RejectedError(Exception):
    """`reason` is counted for the user, and the message tells the model what to mend."""

    def __init__(self, reason: str, message: str = "") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Clue:
    fact: str
    quote: Quote
    repeats: tuple[Quote, ...] = ()

    def evidence(self, answer: str) -> Evidence:
        return Evidence(
            doc_id=self.quote.source.document_id,
            quote=self.quote.text,
            clue=self.fact,
            holds_answer=holds_answer(self.quote.text, [answer]),
            alternatives=[passage(quote) for quote in self.repeats],
        )


@dataclass(frozen=True)
class Draft:
    question: str
    answer: str
    clues: tuple[Clue, ...]

    @property
    def chunk_ids(self) -> set[str]:
        return {quote.source.chunk_id for clue in self.clues for quote in (clue.quote, *clue.repeats)}

    def is_solved_by(self, results: list[Result]) -> bool:
        return all(
            Gold(clue.evidence(self.answer), tuple(map(_place, (clue.quote, *clue.repeats)))).is_in(results)
            for clue in self.clues
        )

    def markup(self) -> str:
        facts = (
            element("fact", clue.fact, id=number, document=clue.quote.source.document_id, quote=clue.quote.text)
            for number, clue in enumerate(self.clues, 1)
        )
        return "\n".join([element("question", self.question), element("answer", self.answer), *facts])


def passage(quote: Quote) -> Passage:
    return Passage(doc_id=quote.source.document_id, quote=quote.text)


def read_draft(reply: str, sources: Mapping[int, Result], extending: Draft | None = None) -> Draft:
    """The draft in a model's reply, with the clues of the one that it extends."""
    question, answer = text_of("question", reply), text_of("answer", reply)
    if not question or not answer or len(question) > limits.QUERY_CHARACTERS:
        raise RejectedError("malformed", "It needs a <question> and an <answer>.")
    new = [
        Clue(text_of("fact", body), verified(attributes, _raw_text("quote", body), sources))
        for attributes, body in elements("clue", reply)
    ]
    clues = {clue.quote.place: clue for clue in (*(extending.clues if extending else ()), *new)}
    draft = Draft(question, answer, tuple(clues.values()))
    if len(draft.chunk_ids) < 2:
        raise RejectedError("single_passage", "Its clues must come from at least two sources.")
    if not any(holds_answer(clue.quote.text, [answer]) for clue in new):
        raise RejectedError("answer_not_in_quote", "The answer's words stand in none of its quotes.")
    if holds_answer(question, [answer, *([extending.answer] if extending else [])]):
        raise RejectedError("answer_in_question", "The question gives an answer away.")
    if extending and not any(_speaks_of(clue.quote.source, extending.answer) for clue in new):
        raise RejectedError("no_hop", "The new clue's source must name the old answer.")
    return draft


def verified(attributes: Mapping[str, str], quote: str, sources: Mapping[int, Result]) -> Quote:
    """The source's own characters for a quote, by the same check as an answer's citation."""
    found = locate(Cite(read_number(attributes.get("source", "")), quote), sources)
    if isinstance(found, Failure):
        raise RejectedError("quote_not_found", found.reason)
    if len(found.text) < _SHORTEST_QUOTE:
        raise RejectedError("quote_too_short", "Each quote must state its fact, in a phrase or a sentence.")
    return found


def elements(tag: str, reply: str) -> Iterator[tuple[dict[str, str], str]]:
    for match in re.finditer(rf"<{tag}\b([^<>]*)>((?:(?!<{tag}\b).)*?)</{tag}>", reply, re.DOTALL | re.IGNORECASE):
        yield read_attributes(match[1]), match[2].strip()


def text_of(tag: str, reply: str) -> str:
    return unescape(_raw_text(tag, reply)).strip()


def _raw_text(tag: str, reply: str) -> str:
    return next((body for _, body in elements(tag, reply)), "")


def _speaks_of(source: Result, answer: str) -> bool:
    return any(holds_answer(text, [answer]) for text in (source.text, source.title, source.section) if text)


def _place(quote: Quote) -> Place:
    return Place(quote.source.document_id, frozenset(range(*quote.place[-2:])))
