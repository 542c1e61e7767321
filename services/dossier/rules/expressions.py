"""The nodes of an expression, and what each is worth in one reading of a row."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from enum import Enum, auto

from dossier.api.extract import FieldType
from dossier.values.operands import (
    Day,
    Duration,
    Operand,
    Step,
    Test,
    WorkingTime,
    as_duration,
    calculate,
    compare,
)
from dossier.values.renewals import NO_NOTICE, Term, next_term


class Gap(Enum):
    """Why there is no value."""

    ABSENT = auto()
    """It is known that there is none."""
    LACKING = auto()
    """There may be one, but an input of its sum is absent."""
    WORDS = auto()
    """The clause is there, and is no value."""
    UNKNOWN = auto()


Result = Operand | Gap


@dataclass(frozen=True, slots=True)
class Reading:
    """One value for each field. A row with a `conflict` has several readings."""

    values: dict[str, Result]
    today: date


@dataclass(frozen=True, eq=False)
class Node:
    """No `ABC`, which would make each `isinstance` several times slower."""

    kind: FieldType | None
    """None for `none`, which goes with any type."""

    @abstractmethod
    def value(self, reading: Reading) -> Result: ...

    def grounds(self, reading: Reading) -> Sequence["Node"]:
        """The parts that decided its value. A branch that was not taken is not among them."""
        return ()

    def walk(self, reading: Reading) -> Iterator["Node"]:
        """Itself, its grounds, and theirs."""
        yield self
        for part in self.grounds(reading):
            yield from part.walk(reading)


@dataclass(frozen=True, eq=False)
class Constant(Node):
    constant: Result
    text: str = ""
    """As it was typed."""

    def value(self, reading: Reading) -> Result:
        return self.constant


@dataclass(frozen=True, eq=False)
class Today(Node):
    def value(self, reading: Reading) -> Result:
        return Day.of(reading.today)


@dataclass(frozen=True, eq=False)
class Field(Node):
    name: str

    def value(self, reading: Reading) -> Result:
        return reading.values[self.name]


@dataclass(frozen=True, eq=False)
class Call(Node):
    parts: Sequence[Node]

    def grounds(self, reading: Reading) -> Sequence[Node]:
        return self.parts


@dataclass(frozen=True, eq=False)
class Arithmetic(Call):
    step: Step

    def value(self, reading: Reading) -> Result:
        left, right = self.parts[0].value(reading), self.parts[1].value(reading)
        if isinstance(left, Gap) or isinstance(right, Gap):
            # Twelve times no fee is no fee. But a term that has a length and no start does have an end.
            pairs = zip(self.parts, (left, right), strict=True)
            if all(value is Gap.ABSENT or isinstance(part, Constant | Today) for part, value in pairs):
                return Gap.ABSENT
            return _gap(left, right)
        try:
            return calculate(self.step, left, right)
        except ArithmeticError:
            return Gap.UNKNOWN


@dataclass(frozen=True, eq=False)
class Comparison(Call):
    test: Test
    if_absent: Result

    def value(self, reading: Reading) -> Result:
        left, right = self.parts[0].value(reading), self.parts[1].value(reading)
        if isinstance(left, Gap) or isinstance(right, Gap):
            return self.if_absent if left is Gap.ABSENT or right is Gap.ABSENT else Gap.UNKNOWN
        try:
            return compare(self.test, left, right)
        except ArithmeticError:
            return Gap.UNKNOWN


@dataclass(frozen=True, eq=False)
class Logic(Call):
    """`and` or `or` in three values, so that `not renews or notice > 30 days` holds without a notice."""

    decisive: bool
    """The value of one part that settles it: true for `or`."""

    def value(self, reading: Reading) -> Result:
        result: Result = not self.decisive
        for part in self.parts:
            if (value := part.value(reading)) is self.decisive:
                return value
            if isinstance(value, Gap):
                result = Gap.UNKNOWN
        return result

    def grounds(self, reading: Reading) -> Sequence[Node]:
        return [part for part in self.parts if part.value(reading) is self.decisive][:1] or self.parts


@dataclass(frozen=True, eq=False)
class Not(Call):
    def value(self, reading: Reading) -> Result:
        value = self.parts[0].value(reading)
        return Gap.UNKNOWN if isinstance(value, Gap) else not value


@dataclass(frozen=True, eq=False)
class Presence(Call):
    """`present` or `found`."""

    counts_words: bool

    def value(self, reading: Reading) -> Result:
        value = self.parts[0].value(reading)
        if value is Gap.WORDS:
            return self.counts_words
        if value is Gap.ABSENT or (value is Gap.LACKING and not self.counts_words):
            return False
        return Gap.UNKNOWN if isinstance(value, Gap) else True


@dataclass(frozen=True, eq=False)
class Conditional(Call):
    """Its parts are the condition, the value if it holds, and the value if not."""

    def value(self, reading: Reading) -> Result:
        condition, then, otherwise = self.parts
        if isinstance(holds := condition.value(reading), bool):
            return (then if holds else otherwise).value(reading)
        value = then.value(reading)
        return value if value == otherwise.value(reading) else Gap.UNKNOWN

    def grounds(self, reading: Reading) -> Sequence[Node]:
        condition, then, otherwise = self.parts
        holds = condition.value(reading)
        return (condition, then if holds else otherwise) if isinstance(holds, bool) else self.parts


@dataclass(frozen=True, eq=False)
class First(Call):
    """It stops at a clause that gives no value, since that clause may say anything."""

    def value(self, reading: Reading) -> Result:
        result = Gap.ABSENT
        for part in self.parts:
            if (value := part.value(reading)) is Gap.LACKING:
                result = value
            elif value is not Gap.ABSENT:
                return value
        return result

    def grounds(self, reading: Reading) -> Sequence[Node]:
        there = (place for place, part in enumerate(self.parts, 1) if part.value(reading) not in _SKIPPED)
        return self.parts[: next(there, None)]


@dataclass(frozen=True, eq=False)
class Extreme(Call):
    """`min` or `max`, of the parts that are not absent."""

    beats: Test

    def value(self, reading: Reading) -> Result:
        best: Result = Gap.ABSENT
        for part in self.parts:
            if (value := part.value(reading)) is Gap.ABSENT:
                continue
            if isinstance(value, Gap):
                return _gap(value)
            try:
                if isinstance(best, Gap) or compare(self.beats, value, best):
                    best = value
            except ArithmeticError:
                return Gap.UNKNOWN
        return best


@dataclass(frozen=True, eq=False)
class Renewal(Call):
    """`renews_on(first_end, period)`, or `notice_by` where a third part gives the notice."""

    def value(self, reading: Reading) -> Result:
        if isinstance(term := self.term(reading), Gap):
            return term
        # Where the earliest reading has passed and a later one has not, there is no day to lose.
        return Day.of(max(term.deadline.earliest.date(), reading.today))

    def term(self, reading: Reading) -> Term | Gap:
        first_end, period, *rest = (part.value(reading) for part in self.parts)
        notice = rest[0] if rest else Gap.ABSENT
        if period is Gap.ABSENT and notice is Gap.ABSENT:
            return Gap.ABSENT
        if not isinstance(first_end, Day):
            return _gap(first_end)
        if any(isinstance(each, Gap) and each is not Gap.ABSENT for each in (period, notice)):
            return Gap.UNKNOWN
        try:
            return next_term(first_end, _length(period), _length(notice) or NO_NOTICE, reading.today) or Gap.ABSENT
        except ArithmeticError:
            return Gap.UNKNOWN


_SKIPPED = (Gap.ABSENT, Gap.LACKING)


def _gap(*values: Result) -> Gap:
    return Gap.LACKING if any(value in _SKIPPED for value in values) else Gap.UNKNOWN


def _length(value: Result) -> Duration | None:
    return as_duration(value) if isinstance(value, Duration | WorkingTime) else None
