"""The check that a claim gives the terms in force.

It stands apart from the other checks since it needs the whole answer: "The cap began at EUR 500,000" is right where
another sentence says what became of it, and misleads where none does.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from dossier.answerer import changes
from dossier.answerer.answers import tense
from dossier.answerer.checks.threads import CHECKING
from dossier.answerer.checks.verdict import Quote, Verdict, contradiction
from dossier.answerer.values import read_values
from dossier.api.facts import Change, Relative
from dossier.api.retrieve import Result
from dossier.text.sentences import split_sentences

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

    def concerns(self, verdict: Verdict) -> bool:
        """Whether it quotes a change, what one may have touched, or a relative too new for the question."""
        return any(
            quote.source.superseded_by
            or (quote.source.family_id and self._first_day_asked < (quote.source.effective_date or date.min))
            or changes.later_changes(quote, self.sources)
            or changes.instruction_of(quote, self.sources)
            for quote in verdict.quotes
        )

    async def check_all(self, verdicts: Sequence[Verdict], others: Sequence[Verdict] = ()) -> list[Verdict]:
        """Together with `others`, these are the whole answer."""
        quotes = [quote for verdict in (*verdicts, *others) if verdict.passed for quote in verdict.quotes]
        if not any(map(self.concerns, verdicts)):
            return list(verdicts)
        return await CHECKING.run(lambda: [self._check(verdict, quotes) for verdict in verdicts])

    def untold(self, answer: Sequence[Verdict]) -> list[str]:
        """What has happened since to the words that an answer about the past rests on."""
        quotes = [quote for verdict in answer if verdict.passed for quote in verdict.quotes]
        lapses = filter(None, (self._lapse(quote, self.today) for quote in quotes))
        return [lapse.reason for lapse in lapses if not lapse.is_cited_by(quotes)]

    @cached_property
    def _first_day_asked(self) -> date:
        return min((period.first for period in tense.periods(self.question)), default=date.max)

    def _check(self, verdict: Verdict, elsewhere: Sequence[Quote]) -> Verdict:
        if not (verdict.passed and self.concerns(verdict)):
            return verdict
        by_day = [self._unexplained(verdict, day, elsewhere) for day in self._days(verdict)]
        if not all(by_day):
            return verdict
        failures = tuple(contradiction(CODE, each.reason, each.words) for each in by_day[0])
        return replace(verdict, failures=failures, doubts=tuple(each for each in verdict.doubts if not each.unchecked))

    def _days(self, verdict: Verdict) -> list[date]:
        """Those that the claim may be speaking of."""
        claim, asked = verdict.statement.text, tense.periods(self.question)
        dated = tense.periods(claim)
        if not (tense.is_past(claim) or dated & asked):
            # A date that only sets the scene, as in "We signed in 2022. What is the cap?", asks for no past terms.
            last = split_sentences(self.question)[-1]
            asked = set() if tense.is_about_now(claim) or tense.is_about_now(last) else tense.periods(last)
        elif asked and dated <= asked and not (tense.is_about_now(claim) or tense.is_about_change(claim)):
            return [day for period in sorted(dated or asked) for day in period]
        return [self.today, *(day for period in sorted(asked) for day in period)]

    def _unexplained(self, verdict: Verdict, day: date, elsewhere: Sequence[Quote]) -> list[Lapse]:
        claim, question = verdict.statement.text, self.question
        if tense.is_about_former_terms(question) and tense.is_past(claim) and not tense.is_about_now(claim):
            return []
        is_dated = (
            tense.is_about_change(claim) or tense.is_about_change(question) or bool(tense.years(claim) - {day.year})
        )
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
        """The claim gives what a change or a later version brings, for a day on which that is not in force."""
        claim = verdict.statement.text
        if tense.is_about_change(claim):
            return
        own = tense.periods(claim) - tense.periods(self.question)
        for quote in verdict.quotes:
            source, change = quote.source, changes.instruction_of(quote, self.sources)
            if change and not changes.applies(change, day):
                brought = _figures(change.new or change.text) - _figures(change.old or "")
                gives_it = bool(_figures(claim) & brought) if brought else len(verdict.quotes) == 1
                if gives_it and not _includes(own, change.effective_date) and not _includes(own, change.until):
                    yield Lapse(f"{changes.described(change)}, and so not on {day}.", quote.text)
            is_later = source.family_id and day < (source.effective_date or day) <= self.today
            if is_later and not change and len(verdict.quotes) == 1 and not _includes(own, source.effective_date):
                yield Lapse(f"{source.document_id} is in force only from {source.effective_date}.", quote.text)

    def _given_too_late(self, verdict: Verdict, day: date) -> Iterator[Lapse]:
        """The claim cites a change, and yet gives only the value that it took away."""
        said = _figures(verdict.statement.text)
        for quote in verdict.quotes:
            if steps := changes.steps(quote, self.sources, day):
                change, after = steps[-1].change, steps[-1].after
                old, new = quote.text, after.words if after else "" if change.action == "delete" else quote.text
            elif (own := changes.instruction_of(quote, self.sources)) and changes.applies(own, day):
                change, old, new = own, own.old or "", own.new or own.text
            else:
                continue
            if said & (_figures(old) - _figures(new)) and not said & (_figures(new) - _figures(old)):
                yield Lapse(f"{changes.described(change)}, and this is the value before that.", quote.text)


def _includes(periods: Iterable[tense.Period], day: date | None) -> bool:
    return day is not None and any(period.first <= day <= period.last for period in periods)


def _figures(text: str) -> set[object]:
    return {value.amount or value.dates for value in read_values(text) if value.kind not in ("reference", "code")}
