"""Values as things to compare and add."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from dateutil.relativedelta import relativedelta

from dossier.api.extract import CellValue, FieldType, Money
from dossier.values.mentions import read_values
from dossier.values.value import Value

STEPS: Mapping[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_DURATION = re.compile(r"P(T?)(\d{1,9}(?:\.\d+)?)([YMWDHS])")
_WORKING_TIME = re.compile(r"(\d{1,9}(?:\.\d+)?) ([a-z]+ (?:day|hour))s?")
_MONTHS = {"Y": 12, "M": 1}
_SECONDS = {"W": 604_800, "D": 86_400, "TH": 3_600, "TM": 60, "TS": 1}
# XML Schema's four starting days, after which the months are at their longest and shortest.
_STARTS = (datetime(1696, 9, 1), datetime(1697, 2, 1), datetime(1903, 3, 1), datetime(1903, 7, 1))


class UndecidableError(Exception):
    """The values are of the right types, and still can't be compared: two currencies, or a month and 30 days."""


class MismatchError(TypeError):
    """Says why no data could decide a rule."""


@dataclass(frozen=True)
class Amount:
    number: Decimal
    currency: str | None = None


@dataclass(frozen=True)
class WorkingTime:
    """Business days and the like. Without the parties' calendar, they compare only with their own kind."""

    number: Decimal
    unit: str


Operand = bool | str | Amount | datetime | relativedelta | WorkingTime


def duration_text(value: Value) -> str:
    """ISO 8601, which has no quarters and no business days."""
    amount = value.amount or Decimal()
    if value.unit == "quarter":
        return f"P{(amount * 3).normalize():f}M"
    return value.iso or f"{amount.normalize():f} {value.unit}{'' if amount == 1 else 's'}"


def operand(kind: FieldType, value: CellValue) -> Operand:
    if isinstance(value, Money):
        return Amount(Decimal(str(value.amount)), value.currency)
    if isinstance(value, bool):
        return value
    if not isinstance(value, str):
        return Amount(Decimal(str(value)))
    if kind not in ("date", "duration"):
        return value
    if (read := _date(value) if kind == "date" else _duration(value)) is None:
        raise UndecidableError
    return read


def compare(test: Callable[[Any, Any], bool], left: Operand, right: Operand) -> bool:
    """Raises `TypeError` for values that no data could make comparable."""
    left, right = _like(left, right), _like(right, left)
    match left, right:
        case Amount() as first, Amount() as second:
            _currency(first, second)
            return test(first.number, second.number)
        case datetime(), datetime():
            return test(left, right)
        case relativedelta() as first, relativedelta() as second:
            verdicts = {test(start + first, start + second) for start in _STARTS}
            if len(verdicts) > 1:
                raise UndecidableError
            return verdicts.pop()
        case WorkingTime() as first, WorkingTime() as second if first.unit == second.unit:
            return test(first.number, second.number)
        case WorkingTime() | relativedelta(), WorkingTime() | relativedelta():
            raise UndecidableError
        case str() as first, str() as second if test in (operator.eq, operator.ne):
            return test(first.casefold().split(), second.casefold().split())
        case bool(), bool() if test in (operator.eq, operator.ne):
            return test(left, right)
    raise TypeError


def calculate(step: Callable[[Any, Any], Any], left: Operand, right: Operand) -> Operand:
    if isinstance(right, str) and isinstance(right := _literal(right), WorkingTime):
        raise MismatchError(f"Adding or subtracting {right.unit}s needs a calendar of holidays. Compare them only.")
    match left, right:
        case Amount() as first, Amount() as second:
            return Amount(step(first.number, second.number), _currency(first, second))
        case datetime() as first, datetime() as second if step is operator.sub:
            return relativedelta(seconds=(first - second) // timedelta(seconds=1))
        case datetime() | relativedelta(), relativedelta() if step in (operator.add, operator.sub):
            result: Operand = step(left, right)
            return result
        case (Amount(times, None), relativedelta() as length) | (relativedelta() as length, Amount(times, None)) if (
            step is operator.mul and times == int(times)
        ):
            return length * int(times)
        case (WorkingTime(), _) | (_, WorkingTime()):
            raise UndecidableError
    raise TypeError


def _like(value: Operand, other: Operand) -> Operand:
    """In `notice >= '30 days'` the text is a duration."""
    return _literal(value) if isinstance(value, str) and not isinstance(other, str) else value


def _literal(text: str) -> Operand:
    match read_values(text):
        case [value] if value.readings:
            raise MismatchError(f"{text!r} may be {' or '.join(value.readings)}. Write one of those.")
        case [value] if value.kind == "duration":
            text = duration_text(value)
        case [value] if value.kind == "date" and value.iso:
            text = value.iso
        case [value] if value.kind in ("money", "number", "percent") and value.amount is not None:
            return Amount(value.amount, value.currency)
    if (read := _date(text) or _duration(text)) is None:
        raise MismatchError(f"{text[:200]!r} is not an amount, a duration or a whole date.")
    return read


def _currency(first: Amount, second: Amount) -> str | None:
    if first.currency and second.currency and first.currency != second.currency:
        raise UndecidableError
    return first.currency or second.currency


def _date(text: str) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(text), datetime.min.time())
    except ValueError:
        return None


def _duration(text: str) -> relativedelta | WorkingTime | None:
    if working := _WORKING_TIME.fullmatch(text):
        return WorkingTime(Decimal(working[1]), working[2])
    if not (match := _DURATION.fullmatch(text)):
        return None
    unit, count = match[1] + match[3], Decimal(match[2])
    if unit in _SECONDS:
        return relativedelta(seconds=int(count * _SECONDS[unit]))
    months = count * _MONTHS.get(unit, 0)
    return relativedelta(months=int(months)) if unit in _MONTHS and months == int(months) else None
