"""Do the sum that a worked-out value comes with. Python's parser gives the tree, and nothing is executed."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from dossier.answerer.checks.verdict import Concern, Doubt, Failure, Remark, Statement
from dossier.values import Evidence, Value, read_values
from dossier.values.operands import STEPS, Amount, Operand, UndecidableError, calculate, duration_text, operand

# A hyphen or a slash between digits belongs to a date.
_OPERATOR = re.compile(r"(?:(?<!\s)\s++)?([+*×÷]|(?<=\s)[-−–/x](?=\s))")
_SIGNS = str.maketrans("×x÷−–", "**/--")
_CONSTANTS = {1, 4, 7, 12, 24, 52, 60, 100, 360, 365}
"""Of the calendar, the clock and percentages. Any other number must be quoted."""
_MOST_TERMS = 40


def check_sums(statement: Statement, evidence: Evidence, given: Sequence[str]) -> Iterator[Remark]:
    """A sum may use the values of its quotes, of `given`, and of the results before it."""
    sums, earlier = dict(statement.sums), list[str]()
    for result in statement.derived:
        if result in sums:
            yield from _check(sums[result], result, evidence, [*given, *earlier])
        elif evidence.lacks(result):
            yield Doubt("sum_missing", f'"{result}" was worked out, and no sum shows how.', result, repairable=True)
        earlier.append(result)


def _check(written: str, result: str, evidence: Evidence, given: Sequence[str]) -> Iterator[Remark]:
    try:
        tree, terms = _parse(written)
        [claimed] = read_values(result)
        counts = set(
            _renewals(tree, terms, evidence) if claimed.kind == "date" else _counts(tree, terms, evidence, given)
        )
        for place, term in enumerate(terms):
            if _is_constant(term) or not evidence.lacks(term.text, asked=given):
                continue
            if place not in counts:
                reason = f'The sum for "{result}" uses "{term.text}", which does not stand whole in its quotes.'
                yield Failure("sum_not_quoted", reason, term.text)
                return
            yield Concern("counted", f'"{term.text}" is the writer\'s own count.', term.text)
        expected = _dated(tree, terms, claimed) if _is_calendar(terms, claimed) else _counted(tree, terms, claimed)
    except (SyntaxError, ValueError, TypeError, ArithmeticError, UndecidableError):
        yield Doubt("sum_unreadable", f'The sum "{written}" for "{result}" could not be done.', result, repairable=True)
        return
    if expected is not None:
        yield Failure("sum_wrong", f'{written} is {expected}, not "{result}".', result)


def _is_constant(term: Value) -> bool:
    """With "1 day", since a term of a year ends on the day before its anniversary."""
    return term.amount in _CONSTANTS if term.unit is None else term.amount == 1 and term.unit == "day"


def _renewals(tree: ast.expr, terms: Sequence[Value], evidence: Evidence) -> Iterator[int]:
    """The places of the terms that count renewals: the 3 of "+ 3 * 2 years", or "+ 6 years" where two are quoted."""
    quoted = list(filter(None, map(_months, evidence.values)))
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(
                _, ast.Add(), ast.BinOp(ast.Constant(int() as one), ast.Mult(), ast.Constant(int() as other))
            ):
                yield from (place for place in (one, other) if terms[place].kind == "number")
            case ast.BinOp(_, ast.Add(), ast.Constant(int() as place)):
                if (months := _months(terms[place])) and any(months % each == 0 for each in quoted):
                    yield place


def _counts(tree: ast.expr, terms: Sequence[Value], evidence: Evidence, given: Sequence[str]) -> Iterator[int]:
    """Those of the 36 months of "three years", and of the 2 that divides the sum of two values."""
    for place, term in enumerate(terms):
        is_mean = (
            isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Div) and term.amount == place == len(terms) - 1
        )
        if term.kind == "number" and (is_mean or not evidence.lacks(f"{term.text} months", asked=given)):
            yield place


def _months(value: Value) -> Decimal:
    return (value.amount or Decimal()) * {"year": 12, "month": 1}.get(value.unit or "", 0)


def _parse(written: str) -> tuple[ast.expr, list[Value]]:
    """In the tree, each value is its place in the list."""
    pieces, terms = _OPERATOR.split(written.partition("=")[0]), list[Value]()
    if len(pieces) > 2 * _MOST_TERMS:
        raise ValueError
    for place in range(0, len(pieces), 2):
        piece = pieces[place].strip()
        [term] = read_values(piece, loose=True)
        opened = piece.count("(") - piece.count(")")
        pieces[place] = "(" * opened + str(len(terms)) + ")" * -opened
        terms.append(term)
    return ast.parse("".join(pieces).translate(_SIGNS), mode="eval").body, terms


def _work_out(node: ast.expr, operands: Sequence[Operand]) -> Operand:
    match node:
        case ast.Constant(int() as place):
            return operands[place]
        case ast.BinOp(left, op, right) if type(op) in STEPS:
            return calculate(STEPS[type(op)], _work_out(left, operands), _work_out(right, operands))
    raise TypeError


def _is_calendar(terms: Sequence[Value], claimed: Value) -> bool:
    """Whether its lengths of time are laid end to end, as opposed to counted: 12 months at $5 are a count."""
    values = [*terms, claimed]
    is_time = {value.kind for value in values} <= {"date", "duration"}
    return claimed.kind == "date" or (is_time and len({value.unit for value in values}) > 1)


def _dated(tree: ast.expr, terms: Sequence[Value], claimed: Value) -> str | None:
    """The true result, where it is not the claimed one."""
    result = _work_out(tree, [_in_time(term) for term in terms])
    if isinstance(result, datetime):
        # "March 2028" is right for any day of that month.
        return None if claimed.iso and result.isoformat().startswith(claimed.iso) else f"{result.day} {result:%B %Y}"
    stated = _in_time(claimed)
    # Two dates are days apart, and how many months that is depends on the first.
    start = min((each for each in map(_in_time, terms) if isinstance(each, datetime)), default=datetime(2001, 1, 1))
    end, stated_end = (calculate(STEPS[ast.Add], start, each) for each in (result, stated))
    assert isinstance(end, datetime)
    return None if end == stated_end else f"{(end - start).days} days"


def _in_time(value: Value) -> Operand:
    if value.kind == "number":
        return _as_amount(value)
    return operand("date", value.iso or "") if value.kind == "date" else operand("duration", duration_text(value))


def _counted(tree: ast.expr, terms: Sequence[Value], claimed: Value) -> str | None:
    """The true result, where the claimed one is not that, rounded to its own decimals."""
    lengths = {term.unit for term in terms if term.kind == "duration"}
    if len(lengths) > 1 and all(term.kind in ("duration", "number") for term in terms):
        if lengths != {"year", "month"}:
            raise UndecidableError
        terms, lengths = [replace(term, amount=_months(term) or term.amount) for term in terms], {"month"}
    result = _work_out(tree, [_as_amount(term) for term in terms])
    if not isinstance(result, Amount) or claimed.amount is None:
        raise TypeError
    number = result.number
    if claimed.kind == "percent" and not any(term.unit is None and term.amount == 100 for term in terms):
        number *= 100
    shown = f"{result.currency or ''} {round(number, 4).normalize():,f}".strip()
    if claimed.currency and result.currency and claimed.currency != result.currency:
        return shown
    # "2 years * 12" may be in months, but a sum of days is not.
    converts = any(term.unit is None and term.amount in _CONSTANTS - {1} for term in terms)
    if claimed.kind == "duration" and lengths and claimed.unit not in lengths and not converts:
        raise UndecidableError
    half_a_step = Decimal("0.5").scaleb(min(int(claimed.amount.as_tuple().exponent), 0))
    return None if abs(number - claimed.amount) <= half_a_step else shown


def _as_amount(value: Value) -> Amount:
    if value.amount is None or value.kind == "time" or value.readings:
        raise UndecidableError
    return Amount(value.amount / 100 if value.kind == "percent" else value.amount, value.currency)
