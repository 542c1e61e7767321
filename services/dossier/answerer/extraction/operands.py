"""The values of cells as things to compare and add."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from dateutil.relativedelta import relativedelta

from dossier.answerer.checks.values import read_values
from dossier.api.extract import CellValue, FieldType, Money

_DURATION = re.compile(r"P(T?)(\d{1,9}(?:\.\d+)?)([YMWDHS])")
_MONTHS = {"Y": 12, "M": 1}
_SECONDS = {"W": 604_800, "D": 86_400, "TH": 3_600, "TM": 60, "TS": 1}
# XML Schema's four starting days, after which the months are at their longest and shortest.
_STARTS = (datetime(1696, 9, 1), datetime(1697, 2, 1), datetime(1903, 3, 1), datetime(1903, 7, 1))


class UndecidableError(Exception):
    """The values are of the right types, and still can't be compared: two currencies, or a month and 30 days."""


@dataclass(frozen=True)
class Amount:
    number: Decimal
    currency: str | None = None


Operand = bool | str | Amount | datetime | relativedelta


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
        case str() as first, str() as second if test in (operator.eq, operator.ne):
            return test(first.casefold().split(), second.casefold().split())
        case bool(), bool() if test in (operator.eq, operator.ne):
            return test(left, right)
    raise TypeError


def calculate(step: Callable[[Any, Any], Any], left: Operand, right: Operand) -> Operand:
    if isinstance(right, str):
        right = _literal(right)
    match left, right:
        case Amount() as first, Amount() as second:
            return Amount(step(first.number, second.number), _currency(first, second))
        case datetime() as first, datetime() as second if step is operator.sub:
            return relativedelta(seconds=(first - second) // timedelta(seconds=1))
        case datetime() | relativedelta(), relativedelta() if step in (operator.add, operator.sub):
            result: Operand = step(left, right)
            return result
    raise TypeError


def _like(value: Operand, other: Operand) -> Operand:
    """In `notice >= '30 days'` the text is a duration."""
    return _literal(value) if isinstance(value, str) and not isinstance(other, str) else value


def _literal(text: str) -> Operand:
    match read_values(text):
        case [value] if value.kind in ("date", "duration") and value.iso:
            text = value.iso
        case [value] if value.kind in ("money", "number", "percent") and value.amount is not None:
            return Amount(value.amount, value.currency)
    duration = _duration(text)
    return (_date(text) or text) if duration is None else duration


def _currency(first: Amount, second: Amount) -> str | None:
    if first.currency and second.currency and first.currency != second.currency:
        raise UndecidableError
    return first.currency or second.currency


def _date(text: str) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(text), datetime.min.time())
    except ValueError:
        return None


def _duration(text: str) -> relativedelta | None:
    if not (match := _DURATION.fullmatch(text)):
        return None
    unit, count = match[1] + match[3], Decimal(match[2])
    if unit in _SECONDS:
        return relativedelta(seconds=int(count * _SECONDS[unit]))
    months = count * _MONTHS.get(unit, 0)
    return relativedelta(months=int(months)) if unit in _MONTHS and months == int(months) else None
