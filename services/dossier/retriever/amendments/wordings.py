"""The days on which each wording of a clause is in force, and those on which that is in doubt."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

from dossier.retriever.amendments.facts import Place, overlap
from dossier.retriever.amendments.member import Member
from dossier.retriever.amendments.placing import Amendment, Mark, Placement, Step

DAY = timedelta(days=1)
_DEEPEST = 3
"""A rescission may be rescinded in turn. That is followed this far."""


@dataclass(frozen=True, slots=True)
class Stretch:
    """Days on which some words hold."""

    document: Member
    place: Place
    clause: str | None
    step: Step | None
    """The instruction that they are, if they are a whole one."""
    first_day: date | None
    last_day: date | None
    doubt: str | None
    partly_changed: bool
    ended_by: Mark | None


@dataclass(frozen=True, slots=True)
class _Force:
    """Of something that is in force, or may be."""

    doubt: str | None = None
    partly_changed: bool = False


class Timeline:
    """One contract's wordings, as far as the documents that are `shown` tell."""

    def __init__(
        self, placement: Placement, shown: Callable[[Member], bool], last_day: Callable[[Member], date | None]
    ) -> None:
        """`last_day` is an amendment's, where a link has ended it."""
        self._steps = [each for each in placement.steps if shown(each.author) and not each.amendment.draft]
        self._counted = set(self._steps)
        self._shown = shown
        self._last_day = last_day

    def around(self, document: Member, span: Place) -> list[Stretch]:
        """Of the clauses that this span holds, or that its instructions change. Oldest first."""
        own = [each for each in self._steps if each.author is document and overlap(each.instruction.span, span)]
        places = [(document, span), *((mark.target, mark.place) for step in own for mark in step.marks)]
        steps = [each for each in self._steps if each in own or any(_touches(mark, places) for mark in each.marks)]
        sources: dict[tuple[Member, Place], list[Mark]] = {}
        instructions = {(each.author, each.instruction.span): each for each in steps[::-1]}
        written = [*places, *instructions]
        for mark in (mark for step in self._steps for mark in step.marks if self._shown(mark.target)):
            for place in mark.ends:
                if any(mark.target is other and overlap(place, theirs) for other, theirs in written):
                    sources.setdefault((mark.target, place), []).append(mark)
        found = [
            stretch
            for source in {**sources, **instructions}
            for stretch in self._stretches(*source, instructions.get(source), sources.get(source, ()))
        ]
        return sorted(found, key=lambda each: (each.first_day or date.min, each.step is not None, each.place))

    def _stretches(self, document: Member, place: Place, own: Step | None, marks: Sequence[Mark]) -> Iterator[Stretch]:
        within = (each for each in self._steps if each.author is document and _holds(each.instruction.span, place))
        parent = own or next(within, None)
        steps = [*filter(None, [parent]), *(mark.step for mark in marks)]
        days = sorted({date.min, *self._turning_days(steps)})
        states = [(day, self._state(parent, marks, day)) for day in days]
        runs = [(next(run)[0], force) for force, run in groupby(states, key=lambda each: each[1])]
        clause = next((each.clause for each in steps if each.clause), None)
        for (first, force), following in zip(runs, [*(day for day, _ in runs[1:]), None], strict=True):
            if force:
                causes = (*marks, *(parent.undone_by if parent else ()))
                ending = (x for x in causes if following and self._begins(x.step, following))
                last = following and following - DAY
                start = None if first == date.min else first
                yield Stretch(
                    document, place, clause, own, start, last, force.doubt, force.partly_changed, next(ending, None)
                )
        if not any(force for _, force in runs):
            # A source with no wording would seem never to have been changed. This one has no day.
            first = max(days[-1], date.min + DAY)
            yield Stretch(document, place, clause, own, first, first - DAY, None, False, next(iter(marks), None))

    def _turning_days(self, steps: Iterable[Step], depth: int = 0) -> Iterator[date]:
        for step in steps:
            yield from filter(None, _days(step))
            ends = (step.amendment.until, self._last_day(step.author))
            yield from (day + DAY for day in ends if day and day < date.max)
            undoing = (mark.step for mark in step.undone_by if mark.step in self._counted and depth < _DEEPEST)
            yield from self._turning_days(undoing, depth + 1)

    def _begins(self, step: Step, day: date) -> bool:
        return step in self._counted and day in _days(step)

    def _state(self, own: Step | None, marks: Sequence[Mark], day: date) -> _Force | None:
        force = self._force(own, day, own_words=True) if own else _Force()
        return force and self._despite(force, marks, day)

    def _despite(self, force: _Force, marks: Iterable[Mark], day: date, depth: int = 0) -> _Force | None:
        for mark in marks:
            if mark.step in self._counted and (ending := self._force(mark.step, day, depth)):
                if not (ending.doubt or mark.doubt):
                    return None
                own = _Force(ending.doubt or mark.doubt, mark.is_partial and not ending.doubt)
                force = own if not force.doubt or (force.partly_changed and not own.partly_changed) else force
        return force

    def _force(self, step: Step, day: date, depth: int = 0, *, own_words: bool = False) -> _Force | None:
        amendment, (first, other) = step.amendment, _days(step)
        last = min(filter(None, (amendment.until, self._last_day(step.author), date.max)))
        if day > last or (first and day < min(first, other or first)):
            return None
        doubt = doubt_of(amendment, day, first, other)
        if not amendment.is_sure and not own_words:
            doubt = f"{step.author.id!r} changes this clause, if it is this contract that it means."
        elif step.instruction.conditional and not doubt:
            doubt = f"The change in {step.author.id!r} waits on a condition, which may not have been met."
        return self._despite(_Force(doubt), step.undone_by if depth < _DEEPEST else (), day, depth + 1)


def doubt_of(amendment: Amendment, day: date, first: date | None, other: date | None) -> str | None:
    """Why it may not be in force on a day that is not before the earlier of its two dates."""
    name = repr(amendment.author.id)
    if amendment.conditional:
        return f"{name} waits on a condition or on final agreement, and may not be in force."
    if first is None and (other is None or day < other):
        return f"{name} has no date, so it is not known whether or since when it is in force."
    if first and other and day < max(first, other):
        return f"{name} takes effect on {min(first, other)} or on {max(first, other)}: its date can be read both ways."
    return None


def _days(step: Step) -> tuple[date | None, date | None]:
    own, amendment = step.instruction, step.amendment
    return (own.effective_date, own.other_date) if own.effective_date else (amendment.day, amendment.other_day)


def _touches(mark: Mark, places: Iterable[tuple[Member, Place]]) -> bool:
    return any(mark.target is document and overlap(mark.place, place) for document, place in places)


def _holds(outer: Place, inner: Place) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]
