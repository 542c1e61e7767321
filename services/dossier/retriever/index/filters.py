"""`where`: Chroma's operators on document metadata, and ranges of ISO dates."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from typing import Any, NoReturn

from dossier.api import limits
from dossier.api.documents import Metadata
from dossier.api.errors import InvalidError

Predicate = Callable[[Metadata], bool]
_Test = Callable[[object], bool]

_RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_NEGATIONS = {"$ne": "$eq", "$nin": "$in", "$not_contains": "$contains"}
_OPERATORS = ("$eq", "$ne", *_RANGES, "$in", "$nin", "$contains", "$not_contains")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def compile_filter(where: dict[str, Any]) -> Predicate:
    """Raises InvalidError, naming the place, for a filter that is malformed or past the limits."""
    return _Compiler().clause(where, "where", depth=1)


class _Compiler:
    def __init__(self) -> None:
        self._conditions = 0
        self._values = 0

    def clause(self, clause: object, path: str, depth: int) -> Predicate:
        if depth > limits.FILTER_DEPTH:
            _refuse("where", f"is nested more than {limits.FILTER_DEPTH} deep; flatten it, or use $in")
        if not isinstance(clause, dict) or (not clause and depth > 1):
            _refuse(path, 'must be an object with a condition, such as {"year": 2026}')
        parts = []
        for key, value in clause.items():
            if key in ("$and", "$or"):
                parts.append(self._junction(key, value, f"{path}.{key}", depth))
            elif key.startswith("$"):
                _refuse(path, f"has {key[:40]!r} where a metadata key, $and or $or belongs")
            elif value == {}:
                _refuse(f"{path}.{key}", f"needs one of {', '.join(_OPERATORS)}")
            else:
                conditions = value if isinstance(value, dict) else {"$eq": value}
                parts += [self._condition(key, *condition, f"{path}.{key}") for condition in conditions.items()]
        return _join(all, parts)

    def _junction(self, name: str, clauses: object, path: str, depth: int) -> Predicate:
        if not isinstance(clauses, list) or not clauses:
            _refuse(path, "must be a list of one or more conditions")
        parts = [self.clause(clause, f"{path}[{index}]", depth + 1) for index, clause in enumerate(clauses)]
        return _join(all if name == "$and" else any, parts)

    def _condition(self, key: str, name: str, operand: object, path: str) -> Predicate:
        if name not in _OPERATORS:
            _refuse(path, f"has the unknown operator {name[:40]!r}; use one of {', '.join(_OPERATORS)}")
        # Each condition is tried on every document. The values of a list are looked up all at once.
        self._conditions += 1
        if self._conditions > limits.FILTER_CONDITIONS:
            _refuse("where", f"holds more than {limits.FILTER_CONDITIONS} conditions; name many values with $in")
        negated = name in _NEGATIONS
        test = self._test(_NEGATIONS.get(name, name), operand, f"{path}.{name}")

        def matches(metadata: Metadata) -> bool:
            value = metadata.get(key)
            return (any(map(test, value)) if isinstance(value, list) else test(value)) != negated

        return matches

    def _test(self, name: str, operand: object, path: str) -> _Test:
        if name == "$in" and not isinstance(operand, list):
            _refuse(path, "must be a list")
        operands = operand if name == "$in" and isinstance(operand, list) else [operand]
        self._values += max(1, len(operands))
        if self._values > limits.FILTER_VALUES:
            _refuse("where", f"holds more than {limits.FILTER_VALUES} values; split the request")
        for each in operands:
            if not isinstance(each, str | int | float) or (isinstance(each, float) and not math.isfinite(each)):
                _refuse(path, "takes strings, finite numbers or booleans; for several values use $in")
        if name in _RANGES:
            return _range(_RANGES[name], operand, path)
        # Python holds that True == 1, and JSON does not.
        wanted = {(isinstance(each, bool), each) for each in operands}
        return lambda value: (isinstance(value, bool), value) in wanted


def _range(compare: Callable[[Any, Any], bool], bound: object, path: str) -> _Test:
    if _is_number(bound):
        return lambda value: _is_number(value) and compare(value, bound)
    if not isinstance(bound, str) or (instant := _moment(bound)) is None:
        _refuse(path, "takes a number or an ISO date, such as 2026-01-31 or 2026-01-31T09:00:00Z")
    # A bare date means the whole of that day, so "$lte": "2026-01-31" includes its afternoon.
    whole_day = _ISO_DATE.fullmatch(bound) is not None
    limit: date = instant.date() if whole_day else instant

    def test(value: object) -> bool:
        moment = _moment(value) if isinstance(value, str) else None
        return moment is not None and compare(moment.date() if whole_day else moment, limit)

    return test


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _moment(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text) if _ISO_DATE.match(text) else None
    except ValueError:
        return None
    return moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _join(quantifier: Callable[[Any], bool], parts: Sequence[Predicate]) -> Predicate:
    return parts[0] if len(parts) == 1 else lambda metadata: quantifier(part(metadata) for part in parts)


def _refuse(path: str, fault: str) -> NoReturn:
    raise InvalidError(f"`{path[:200]}` {fault}.", code="invalid_filter")
