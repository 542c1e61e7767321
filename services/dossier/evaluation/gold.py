"""Gold evidence as places in the stored text, so that any chunking can be scored against it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from dossier.evaluation.answer_metrics import holds_answer
from dossier.evaluation.quotes import places_of
from dossier.evaluation.tasks import Evidence, Passage, Task


class Located(Protocol):
    """A chunk, from Dossier or from a retriever that it is compared with."""

    @property
    def document_id(self) -> str: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


@dataclass(frozen=True)
class Place:
    document_id: str
    positions: frozenset[int] | None = None
    """The characters that make it up. None for a whole document, which any of its chunks finds."""
    share: float = 1.0
    """How much of it the chunks must cover between them."""

    def covered(self, chunks: Iterable[Located]) -> float:
        spans = [range(chunk.start, chunk.end) for chunk in chunks if chunk.document_id == self.document_id]
        if self.positions is None or not spans:
            return float(bool(spans))
        return sum(any(position in span for span in spans) for position in self.positions) / len(self.positions)


@dataclass(frozen=True)
class Gold:
    """One fact. It has no places where the collection doesn't hold it, and then it is always missed."""

    evidence: Evidence
    places: tuple[Place, ...]
    holds_answer: bool = False

    def is_in(self, chunks: Sequence[Located]) -> bool:
        return any(place.covered(chunks) >= place.share for place in self.places)

    def rank(self, chunks: Sequence[Located]) -> int | None:
        """How many of the first chunks it takes to find it."""
        if not self.is_in(chunks):
            return None
        return next(count for count in range(1, len(chunks) + 1) if self.is_in(chunks[:count]))


@dataclass(frozen=True)
class AnswerKey:
    task: Task
    gold: tuple[Gold, ...]
    distractors: tuple[Place, ...] = ()

    def is_relevant(self, chunk: Located) -> bool:
        return any(place.covered([chunk]) for gold in self.gold for place in gold.places)

    def recall(self, chunks: Sequence[Located]) -> float:
        return sum(gold.is_in(chunks) for gold in self.gold) / len(self.gold)

    def precision(self, chunks: Sequence[Located]) -> float:
        return sum(map(self.is_relevant, chunks)) / len(chunks) if chunks else 0.0


def documents_named(task: Task) -> set[str]:
    alternatives = [passage for evidence in task.evidence for passage in evidence.alternatives]
    return {passage.doc_id for passage in (*task.evidence, *alternatives, *task.distractors)}


def answer_key(task: Task, texts: Mapping[str, str]) -> AnswerKey:
    """`texts` holds, by id, the stored text of those documents that the task names and the collection has."""
    marked = any(evidence.holds_answer for evidence in task.evidence)
    # A passage that has the word "no" somewhere does not thereby hold the answer "No".
    answers = [answer for answer in task.answers if answer.casefold().strip(" .") not in ("yes", "no")]
    gold = []
    for evidence in task.evidence:
        places = tuple(place for passage in (evidence, *evidence.alternatives) for place in _places(passage, texts))
        words = evidence.quote or texts.get(evidence.doc_id, "")[evidence.start : evidence.end]
        gold.append(Gold(evidence, places, evidence.holds_answer if marked else holds_answer(words, answers)))
    distractors = tuple(place for passage in task.distractors for place in _places(passage, texts))
    return AnswerKey(task, tuple(gold), distractors)


def _places(passage: Passage, texts: Mapping[str, str]) -> list[Place]:
    if (text := texts.get(passage.doc_id)) is None:
        return []
    if passage.start is not None and passage.end is not None:
        # A labelled span may be longer than any chunk, so half of it counts. Offsets hold only in the text they
        # were taken from; in any other, the quote says where the span went.
        holds = passage.end <= len(text) and passage.quote in (None, text[passage.start : passage.end])
        spans = [(passage.start, passage.end)] if holds else places_of(passage.quote or "", text)
        return [Place(passage.doc_id, frozenset(range(*span)), share=0.5) for span in spans]
    if passage.quote is None:
        return [Place(passage.doc_id)]
    # A cut through a quote drops the space or the bullet at the cut from both chunks.
    words = (frozenset(at for at in range(*span) if text[at].isalnum()) for span in places_of(passage.quote, text))
    return [Place(passage.doc_id, positions) for positions in words if positions]
