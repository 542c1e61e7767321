"""The answer without a model: the sentences of the best passages that bear most on the question, quoted."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dossier.answerer.checks.claims import Quote, Verdict
from dossier.answerer.composition import Composition
from dossier.answerer.statements import Statement
from dossier.answerer.words import terms
from dossier.answerer.writers.outcome import Outcome
from dossier.answerer.writers.sentences import sentences
from dossier.api.retrieve import Result

_PREFACE = "No answer model took part. These are the closest passages, quoted:"
_MOST_SENTENCES = 7
_LEADING_PASSAGES = 3
"""These are always quoted. A second hop shares few words with the question, and the search has vouched for it."""
_RELEVANT_SHARE = 0.35
_LIST_CHARACTERS = 600


@dataclass(frozen=True)
class _Sentence:
    rank: int
    quote: Quote
    own: frozenset[str]
    heading: frozenset[str]


def write_extractive(question: str, query: str, results: Sequence[Result], composition: Composition) -> Outcome:
    """`query` is the question with what it refers to, where it follows another."""
    chosen = _choose(_candidates(results), {**dict.fromkeys(terms(query), 0.5), **dict.fromkeys(terms(question), 1.0)})
    previous = None
    for quote in _merged(chosen):
        label = _label(quote.source)
        lead = ("" if previous else _PREFACE) + ("" if label == previous else f"\n\n{label}") + "\n- "
        composition.add(Verdict(Statement(_readable(quote), lead=lead), (quote,)))
        previous = label
    return Outcome(len(results), extractive=True)


def _candidates(results: Sequence[Result]) -> list[_Sentence]:
    candidates = []
    for rank, result in enumerate(results):
        heading = frozenset(terms(f"{result.title or ''} {result.section or ''} {result.context or ''}"))
        spans = sentences(result.text) or [(0, len(result.text))]
        for start, end in spans:
            quote = Quote(result, start, _with_its_list(result.text, end, spans))
            candidates.append(_Sentence(rank, quote, frozenset(terms(_plain(quote.text))), heading))
    return candidates


def _with_its_list(text: str, end: int, spans: Sequence[tuple[int, int]]) -> int:
    """A sentence that ends in a colon says nothing without what follows."""
    following = [stop for _, stop in spans if end < stop <= end + _LIST_CHARACTERS]
    return following[-1] if text[end - 1 : end] == ":" and following else end


def _choose(candidates: list[_Sentence], asked: Mapping[str, float]) -> list[_Sentence]:
    """Greedily, and a word counts for less each time that it is covered, so that each part of a question is met."""
    frequency = Counter(term for candidate in candidates for term in candidate.own)
    rarity = {term: math.log(1 + len(candidates) / (1 + count)) for term, count in frequency.items()}
    weights = {term: share * rarity.get(term, 1.0) for term, share in asked.items()}
    chosen: list[_Sentence] = []
    linked: dict[str, float] = {}

    def score(sentence: _Sentence) -> float:
        direct = sum(weights.get(term, 0) for term in sentence.own)
        indirect = sum(weights.get(term, 0) for term in sentence.heading - sentence.own)
        link = sum(linked.get(term, 0) for term in sentence.own) / math.sqrt(len(sentence.own) + 10)
        substance = min(1, len(sentence.own) / 6)
        return (direct + 0.4 * indirect + 0.3 * link + 0.1) * substance / (1 + 0.15 * sentence.rank)

    def take(sentence: _Sentence) -> None:
        chosen.append(sentence)
        candidates.remove(sentence)
        linked.update({term: rarity[term] for term in sentence.own if term not in asked})
        weights.update({term: weights[term] * 0.7 for term in sentence.own if term in weights})

    floor = _RELEVANT_SHARE * max(map(score, candidates), default=0)
    for rank in range(_LEADING_PASSAGES):
        if own := [candidate for candidate in candidates if candidate.rank == rank]:
            take(max(own, key=score))
    while candidates and len(chosen) < _MOST_SENTENCES and score(best := max(candidates, key=score)) >= floor:
        take(best)
    return chosen


def _merged(chosen: Sequence[_Sentence]) -> list[Quote]:
    """In the order of the passages and of their text, with neighbours on one line as one quote."""
    quotes: list[Quote] = []
    for sentence in sorted(chosen, key=lambda sentence: (sentence.rank, sentence.quote.start)):
        quote = sentence.quote
        if (
            quotes
            and quotes[-1].source is quote.source
            and not quote.source.text[quotes[-1].end : quote.start].strip(" ")
        ):
            last = quotes.pop()
            quote = Quote(quote.source, last.start, max(last.end, quote.end))
        quotes.append(quote)
    return quotes


def _label(source: Result) -> str:
    name = source.title or source.document_id
    section = (source.section or "").removeprefix(name).removeprefix(" > ")
    return _plain(", ".join(filter(None, (name, section, source.page and f"page {source.page}"))))


def _readable(quote: Quote) -> str:
    """A table's row is shown with the names of its columns."""
    text, source = _plain(quote.text), quote.source
    if not (text.startswith("|") and "\n" not in quote.text):
        return text
    table = re.search(r"(?m)^(\|.*)\n(?:\|.*\n)*\Z", source.text[: quote.start])
    header = source.context if source.context and (not table or table.start() == 0) else table and table[1]
    names, cells = _cells(header or ""), _cells(text)
    if len(names) != len(cells):
        return text
    return "; ".join(f"{name}: {cell}" if name else cell for name, cell in zip(names, cells, strict=True) if cell)


def _cells(row: str) -> list[str]:
    return [_plain(cell) for cell in re.split(r"(?<!\\)\|", row.partition("\n")[0].strip())[1:-1]]


def _plain(text: str) -> str:
    """For display: without Markdown's links and emphasis, and with nothing that looks like a citation's marker."""
    text = re.sub(r"\[([^\[\]]{1,200})\]\([^()\s]{1,500}\)", r"\1", text)
    text = re.sub(r"(?<!\*)\*\*(?!\*)|</?span\b[^<>]{0,200}>", "", text)
    return " ".join(re.sub(r"\[(\d+)\]", r"(\1)", text).split())
