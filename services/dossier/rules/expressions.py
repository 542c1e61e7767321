"""The nodes of an expression, and what each is worth in one reading of a row."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import Enum, auto

from dossier.api.extract import Cell, FieldType
from dossier.values.operands import (
    Amount,
    Day,
    Duration,
    Operand,
    Step,
    Test,
    UndecidableError,
    WorkingTime,
    as_duration,
    calculate,
    compare,
    operand,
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
    cells: Mapping[str, Cell] = field(default_factory=dict)
    """Those that were read, which tell what a value was before, and when it changes."""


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

    limit: Node
    """How often it renews at most."""

    def grounds(self, reading: Reading) -> Sequence[Node]:
        return (*self.parts, self.limit)

    def value(self, reading: Reading) -> Result:
        if isinstance(term := self.term(reading), Gap):
            return term
        # Where the earliest reading has passed and a later one has not, there is no day to lose.
        day = max(term.deadline.earliest.date(), reading.today)
        return Gap.UNKNOWN if any(changed <= day for _, changed in self.notice_changes(reading)) else Day.of(day)

    def term(self, reading: Reading) -> Term | Gap:
        first_end, period, *rest = (part.value(reading) for part in self.parts)
        notice, limit = rest[0] if rest else Gap.ABSENT, self.limit.value(reading)
        if period is Gap.ABSENT and notice is Gap.ABSENT:
            return Gap.ABSENT
        if not isinstance(first_end, Day):
            return _gap(first_end)
        if notice is Gap.WORDS or any(each in (Gap.LACKING, Gap.UNKNOWN) for each in (period, notice, limit)):
            return Gap.UNKNOWN
        try:
            former = self.former_periods(reading)
            term = next_term(first_end, _length(period), _length(notice) or NO_NOTICE, reading.today, former)
        except ArithmeticError:
            return Gap.UNKNOWN
        # A period or a limit in words tells that there is a first renewal, and no more.
        if Gap.WORDS in (period, limit) and (term is None or term.renewals):
            return Gap.UNKNOWN
        return Gap.ABSENT if term is None or (isinstance(limit, Amount) and term.renewals >= limit.number) else term

    def former_periods(self, reading: Reading) -> list[tuple[Duration, date]]:
        """What its period was before each amendment, with that amendment's day."""
        period = self.parts[1]
        if not isinstance(period, Field) or not (cell := reading.cells.get(period.name)) or not cell.earlier:
            return []
        former = []
        days = [*(each.effective_date for each in cell.earlier[1:]), cell.effective_date]
        for was, amended in zip(cell.earlier, days, strict=True):
            length = None if was.value is None else _length(operand("duration", was.value))
            if length is None or amended is None:
                raise UndecidableError
            former.append((length, amended))
        return former

    def notice_changes(self, reading: Reading) -> Iterator[tuple[str, date]]:
        """The fields of its notice that will be amended, each with the day."""
        for node in (node for part in self.parts[2:] for node in part.walk(reading)):
            if isinstance(node, Field) and (cell := reading.cells.get(node.name)) and cell.changes_on:
                yield node.name, cell.changes_on


_SKIPPED = (Gap.ABSENT, Gap.LACKING)


def _gap(*values: Result) -> Gap:
    return Gap.LACKING if any(value in _SKIPPED for value in values) else Gap.UNKNOWN


def _length(value: Result) -> Duration | None:
    return as_duration(value) if isinstance(value, Duration | WorkingTime) else None
