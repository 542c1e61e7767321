"""The check that a claim gives the terms in force.

It stands apart from the other checks since it needs the whole answer: "The cap began at EUR 500,000" is right where
another sentence says what became of it, and misleads where none does.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

from dossier.answerer import changes
from dossier.answerer.checks.verdict import Quote, Verdict, contradiction
from dossier.answerer.values import read_values
from dossier.answerer.writers import tense
from dossier.api.facts import Change, Relative
from dossier.api.retrieve import Result

CODE = "outdated"


@dataclass(frozen=True)
class Lapse:
    """Why some quoted words are not the terms of a day."""

    reason: str
    words: str
    changes: Sequence[Change] = ()
    successor: Relative | None = None

    def is_cited_by(self, quotes: Iterable[Quote]) -> bool:
        return any(
            any(changes.lies_in(quote, change) for change in self.changes)
            or (self.successor and quote.source.document_id == self.successor.document_id)
            for quote in quotes
        )


@dataclass(frozen=True)
class TermsInForce:
    question: str
    today: date
    """`as_of`, where that is given."""
    sources: Sequence[Result]

    def check(self, verdict: Verdict, answer: Sequence[Verdict] = ()) -> Verdict:
        """`answer` holds the other claims, as far as they are known. More of them never fail a claim that passed."""
        if not verdict.passed:
            return verdict
        elsewhere = [quote for other in answer if other.passed for quote in other.quotes]
        by_day = [self._unexplained(verdict, day, elsewhere) for day in self._days(verdict)]
        if not all(by_day):
            return verdict
        return replace(verdict, failures=tuple(contradiction(CODE, each.reason, each.words) for each in by_day[0]))

    def untold(self, answer: Sequence[Verdict]) -> list[str]:
        """What has happened since to the words that an answer about the past rests on."""
        quotes = [quote for verdict in answer if verdict.passed for quote in verdict.quotes]
        lapses = filter(None, (self._lapse(quote, self.today) for quote in quotes))
        return [lapse.reason for lapse in lapses if not lapse.is_cited_by(quotes)]

    def _days(self, verdict: Verdict) -> list[date]:
        """Those that the claim may be speaking of."""
        claim, asked = verdict.statement.text, tense.periods(self.question)
        named = asked & tense.periods(claim)
        if named and not (tense.is_about_now(claim) or tense.is_about_change(claim)):
            return [day for period in sorted(named) for day in period]
        if tense.is_about_now(claim) or (tense.is_about_now(self.question) and not (named or tense.is_past(claim))):
            asked = named if tense.is_past(claim) else set()
        return [self.today, *(day for period in sorted(asked) for day in period)]

    def _unexplained(self, verdict: Verdict, day: date, elsewhere: Sequence[Quote]) -> list[Lapse]:
        claim, question = verdict.statement.text, self.question
        if tense.is_about_former_terms(question) and tense.is_past(claim) and not tense.is_about_now(claim):
            return []
        is_dated = tense.is_about_change(claim) or tense.is_about_change(question) or bool(tense.years(claim))
        tells_history = tense.is_past(claim) or (is_dated and not tense.is_about_now(claim))
        told = [*verdict.quotes, *(elsewhere if tells_history else ())]
        lapses = filter(None, (self._lapse(quote, day) for quote in verdict.quotes))
        found = [lapse for lapse in lapses if not lapse.is_cited_by(told) and not self._is_asked_for(lapse, verdict)]
        return found or [
            *self._given_too_soon(verdict, day),
            *(() if tells_history else self._given_too_late(verdict, day)),
        ]

    def _lapse(self, quote: Quote, day: date) -> Lapse | None:
        if steps := changes.steps(quote, self.sources, day):
            made = [step.change for step in steps]
            reason = " ".join(f"{changes.described(change)}." for change in made)
            return Lapse(reason, quote.text, made)
        successor = quote.source.superseded_by
        if successor and (successor.effective_date or date.min) <= day:
            since = f" on {successor.effective_date}" if successor.effective_date else ""
            reason = f"{quote.source.document_id} was superseded{since} by {successor.document_id}."
            return Lapse(reason, quote.text, successor=successor)
        return None

    def _is_asked_for(self, lapse: Lapse, verdict: Verdict) -> bool:
        """As in "What does the 2024 policy say?"."""
        if not lapse.successor or tense.is_about_now(self.question):
            return False
        dated = (quote.source.effective_date for quote in verdict.quotes if quote.source.superseded_by)
        return any(day and day.year in tense.years(self.question) for day in dated)

    def _given_too_soon(self, verdict: Verdict, day: date) -> Iterator[Lapse]:
        """The claim gives what a change brings, for a day on which that change is not in force."""
        claim = verdict.statement.text
        for quote in verdict.quotes:
            change = changes.instruction_of(quote, self.sources)
            if change is None or changes.applies(change, day) or tense.is_about_change(claim):
                continue
            said, old = _figures(claim), _figures(change.old or "")
            brought = _figures(change.new or change.text) - old
            gives_the_new = bool(said & brought) if brought else len(verdict.quotes) == 1
            days = filter(None, (change.effective_date, change.until))
            if gives_the_new and not any(
                period.first <= each <= period.last for each in days for period in self._own(claim)
            ):
                yield Lapse(f"{changes.described(change)}, and so not on {day}.", quote.text)

    def _given_too_late(self, verdict: Verdict, day: date) -> Iterator[Lapse]:
        """The claim cites a change, and yet gives only the value that it took away."""
        said = _figures(verdict.statement.text)
        for quote in verdict.quotes:
            steps = changes.steps(quote, self.sources, day)
            change = steps[-1].change if steps else changes.instruction_of(quote, self.sources)
            if change and changes.applies(change, day):
                gone, come = _figures(quote.text if steps else change.old or ""), _figures(change.new or change.text)
                if said & (gone - come) and not said & (come - gone):
                    yield Lapse(f"{changes.described(change)}, and this is the value before that.", quote.text)

    def _own(self, claim: str) -> set[tense.Period]:
        """The periods that a claim adds to those of the question."""
        return tense.periods(claim) - tense.periods(self.question)


def _figures(text: str) -> set[object]:
    return {value.amount or value.dates for value in read_values(text) if value.kind not in ("reference", "code")}
