"""Reads a question: its parts, and the documents that it names."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from dossier.retriever.index.chunk import Chunk
from dossier.retriever.policies.builtin.parties import party_words
from dossier.retriever.policies.builtin.wording import WORD, keywords
from dossier.text.sentences import split_sentences

_MOST_PARTS = 4
_ASKS = "what|which|who|whose|when|where|why|how|whether|if|am|is|are|do|does|did|can|could|will|would|should|may|must"
_SEAM = re.compile(rf"(?:,? and|, or|, but|;) (?=(?:{_ASKS})\b)|, (?=(?:what|how|do|does)\b)", re.IGNORECASE)
_LEAD_IN = r"(?:\b(?:under|at|in|on|for|of|from|to|the|our|my|(?:contract|agreement|lease) with) ){0,3}"


def parts(question: str) -> list[str]:
    """The separate things that a compound question asks, or none where it asks one thing."""
    asked = [sentence for sentence in split_sentences(question) if sentence.endswith(("?", "？"))] or [question]
    found: list[str] = []
    for sentence in asked:
        clauses = _SEAM.split(sentence)
        # "If I resign, what ..." and "In Ohio, how ..." open with a setting, which asks nothing.
        if len(clauses) > 1 and re.match(rf"{re.escape(clauses[0])}, (?!and|or|but)", sentence):
            opens_question = re.match(rf"(?!if|when)(?:{_ASKS})\b", clauses[0], re.IGNORECASE)
            clauses[:2] = clauses[:2] if opens_question else [", ".join(clauses[:2])]
        found += clauses
    return [part.strip() for part in found if keywords(part)][:_MOST_PARTS] if len(found) > 1 else []


@dataclass(frozen=True)
class Setting:
    """The words that say where to look, such as "under the Acme Services Agreement".

    They favour whichever clause repeats the document's name, so the search inside that document leaves them out.
    """

    topic: str
    """The question without those words."""
    weights: dict[str, float] = field(default_factory=dict)
    parties: Mapping[tuple[str | None, str], frozenset[str]] = field(default_factory=dict)

    def fit(self, chunk: Chunk) -> float:
        """How fully the question names the chunk's document, from 0 to 1."""
        return min(1.0, sum(self.weights.get(term, 0.0) for term in _label(chunk, self.parties)))


def find_setting(question: str, found: Sequence[Chunk]) -> Setting:
    """Looks for runs of words, with a capital among them, in the title or the parties of a document that was found."""
    parties: dict[tuple[str | None, str], frozenset[str]] = defaultdict(frozenset)
    for chunk in found:
        parties[chunk.document] |= party_words(chunk)
    titles = {_label(chunk, parties) for chunk in found}
    words = [word for word in WORD.finditer(question) if keywords(word[0])]
    naming: set[re.Match[str]] = set()
    # A document of one chunk has no inside to search.
    for title in {_label(chunk, parties) for chunk in found if chunk.index or parties[chunk.document]}:
        for in_title, group in groupby(words, key=lambda word: keywords(word[0]) <= title):
            run = list(group)
            if in_title and any(map(_capitalised, run)):
                naming |= _beside_a_capital(question, run)

    topic = question
    for word in sorted(naming, key=lambda word: -word.start()):
        topic = f"{topic[: word.start()]}\0{topic[word.end() :]}"
    topic = re.sub(rf"(?i){_LEAD_IN}\0(?:(?:['’]s| of| with|[\s-])*\0)*(?:['’]s)?", "", topic)
    topic = " ".join(topic.split()).lstrip(",: ")

    terms = keywords(" ".join(word[0] for word in naming))
    rarity = {term: math.log(1 + len(titles) / max(1, sum(term in title for title in titles))) for term in terms}
    fullest = max((sum(rarity[term] for term in terms & title) for title in titles), default=0) or 1
    return Setting(topic if keywords(topic) else question, {term: rarity[term] / fullest for term in terms}, parties)


def _beside_a_capital(question: str, run: list[re.Match[str]]) -> set[re.Match[str]]:
    """Those of the run that no more than an "of" or an "'s" parts from a capitalised word."""
    phrases = [[run[0]]]
    for word in run[1:]:
        if re.fullmatch(r"(?:['’]s| of)?[ -]", question[phrases[-1][-1].end() : word.start()]):
            phrases[-1].append(word)
        else:
            phrases.append([word])
    return {word for phrase in phrases if any(map(_capitalised, phrase)) for word in phrase}


def _capitalised(word: re.Match[str]) -> bool:
    """The question's first word has its capital anyway, unless it stands apart as in "Acme: who pays?"."""
    return word[0][0].isupper() and (word.start() > 0 or word.string.startswith((":", "'s", "’s"), word.end()))


def _label(chunk: Chunk, parties: Mapping[tuple[str | None, str], frozenset[str]]) -> frozenset[str]:
    """The words by which a question may name the chunk's document."""
    return keywords(chunk.indexed_title or "") | parties.get(chunk.document, frozenset())
