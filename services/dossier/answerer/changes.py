"""What amendments have made of a passage's words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from dossier.answerer.checks.quotes import find_quote
from dossier.answerer.checks.verdict import Quote
from dossier.api.chunks import ChunkRef
from dossier.api.facts import Change
from dossier.api.retrieve import Result
from dossier.text.clauses import clause_name
from dossier.text.sentences import sentence_around

_DONE = {"replace": "replaced", "change": "changed", "add": "added to", "delete": "deleted"}


@dataclass(frozen=True)
class Wording:
    """Some words, in the text around them."""

    text: str
    start: int
    end: int

    @property
    def words(self) -> str:
        return self.text[self.start : self.end]

    @property
    def sentence(self) -> str:
        return self.text[slice(*sentence_around(self.text, self.start, self.end))]

    def substituted(self, old: str, new: str) -> "Wording | None":
        """None unless `old` is among these words, or overlaps them."""
        first = max(self.start - len(old) + 1, 0)
        if not (place := find_quote(old, self.text[first : self.end + len(old) - 1])):
            return None
        start, end = first + place[0], first + place[1]
        last = max(end, self.end) + len(new) - (end - start)
        return Wording(self.text[:start] + new + self.text[end:], min(start, self.start), last)


@dataclass(frozen=True)
class Step:
    change: Change
    after: Wording | None
    """What the words became. None where they were deleted, or where only a reader can tell."""


def holds(passage: ChunkRef, part: ChunkRef) -> bool:
    return _same_document(passage, part) and passage.start <= part.start and part.end <= passage.end


def lies_in(quote: Quote, change: Change) -> bool:
    return _same_document(quote.source, change) and _overlap(quote.place[-2:], (change.start, change.end))


def applies(change: Change, day: date) -> bool:
    return (change.effective_date or date.min) <= day <= (change.until or date.max)


def changes_of(passage: Result) -> list[Change]:
    return [*passage.changed_by, *passage.upcoming]


def described(change: Change, by: str | None = None) -> str:
    """As in "Section 8.2 is replaced by amendment-1.pdf from 2023-07-01"."""
    subject = clause_name(change.clause) if change.clause else "The text"
    first = f" from {change.effective_date}" if change.effective_date else ""
    last = f" until {change.until}" if change.until else ""
    return f"{subject} is {_DONE.get(change.action, 'changed')} by {by or change.document_id}{first}{last}"


def with_changes(passages: Sequence[Result]) -> list[Result]:
    """After each passage, the instructions that change it, unless one of the passages holds them."""
    shown: list[Result] = []
    held = list(passages)
    for passage in passages:
        shown.append(passage)
        for change in changes_of(passage):
            if not any(holds(other, change) for other in held):
                held.append(as_passage(change, passage))
                shown.append(held[-1])
    return shown


def as_passage(change: Change, changed: Result) -> Result:
    place = {name: getattr(change, name) for name in ChunkRef.model_fields}
    return Result(**place, text=change.text, effective_date=change.effective_date, family_id=changed.family_id)


def instruction_of(quote: Quote, sources: Iterable[Result]) -> Change | None:
    """The change that the quote is taken from, where it is an amendment's."""
    return next((change for source in sources for change in changes_of(source) if lies_in(quote, change)), None)


def steps(quote: Quote, sources: Sequence[Result], day: date) -> list[Step]:
    """The changes that have touched the quoted words by `day`, in order. One that only adds to a clause has not."""
    own = instruction_of(quote, sources)
    wording: Wording | None = Wording(quote.source.text, quote.start, quote.end)
    found: list[Step] = []
    for change in later_changes(quote, sources):
        if change.action == "add" or not applies(change, day):
            continue
        if wording and change.action == "change" and change.old:
            if after := wording.substituted(change.old, change.new or ""):
                wording = None if change.new is None else after
            elif find_quote(change.old, wording.text) or not (found or _is_whole_clause(quote, own, change)):
                continue
            else:
                wording = None
        else:
            new = change.new or change.text
            wording = Wording(new, 0, len(new)) if change.action == "replace" else None
        found.append(Step(change, wording))
    return found


def amended_sentences(quotes: Sequence[Quote], sources: Sequence[Result]) -> Iterator[str]:
    """What the quoted substitutions make of their sentences: "(120)" is a number of days only there."""
    for source in sources:
        for change in changes_of(source):
            if not (change.old and change.new and any(lies_in(quote, change) for quote in quotes)):
                continue
            start, end = max(change.target_start, source.start), min(change.target_end, source.end)
            clause = Quote(source, start - source.start, end - source.start)
            for step in steps(clause, sources, change.effective_date or date.max):
                if step.change is change and step.after and (place := find_quote(change.new, step.after.words)):
                    yield Wording(step.after.words, *place).sentence


def dates_of(source: Result) -> set[date]:
    """The days that the model is told beside a source that has relatives, and so may repeat."""
    days = [day for change in changes_of(source) for day in (change.effective_date, change.until)]
    days.append(source.superseded_by.effective_date if source.superseded_by else None)
    days.append(source.effective_date if source.family_id else None)
    return {day for day in days if day}


def later_changes(quote: Quote, sources: Iterable[Result]) -> list[Change]:
    """Those of its own clause. For an amendment's words, those that came after it to the clause that it changed."""
    later = [change for change in changes_of(quote.source) if _overlap(quote.place[-2:], _target(change))]
    for source in sources:
        changes = changes_of(source)
        for index, own in enumerate(changes):
            if lies_in(quote, own):
                following = (each for each in changes[index + 1 :] if each.document_id != own.document_id)
                later += (each for each in following if _overlap(_target(each), _target(own)))
    distinct = {(change.document_id, change.start): change for change in later}
    return sorted(distinct.values(), key=lambda change: change.effective_date or date.max)


def _is_whole_clause(quote: Quote, own: Change | None, change: Change) -> bool:
    """Whether the words that `change` names should have been found around the quote."""
    if own:
        return own.action == "replace" and _target(own) == _target(change)
    return quote.source.start <= change.target_start and change.target_end <= quote.source.end


def _target(change: Change) -> tuple[int, int]:
    return change.target_start, change.target_end


def _overlap(first: Sequence[int], second: Sequence[int]) -> bool:
    return first[0] < second[1] and second[0] < first[1]


def _same_document(first: ChunkRef, second: ChunkRef) -> bool:
    return (first.collection, first.document_id) == (second.collection, second.document_id)
