"""Rules between fields, such as `end_date > start_date`. Python's parser gives the tree, and nothing is executed."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Any

from dossier.api.errors import InvalidError
from dossier.api.extract import Cell, CellValue, ExtractField, ExtractRequest, FieldType, Severity, Violation
from dossier.values.operands import (
    STEPS,
    Amount,
    MismatchError,
    Operand,
    UndecidableError,
    calculate,
    compare,
    operand,
)
from dossier.values.written import written

_TESTS: Mapping[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_TRUTHS = {"true": True, "false": False}
_SAMPLES: Mapping[FieldType, CellValue] = {
    "text": "text",
    "enum": "text",
    "boolean": True,
    "number": 7,
    "money": 7,
    "date": "2000-01-01",
    "duration": "P7D",
}
_PRESENT = {"found": True, "conflict": True, "absent": False}
_UNREAD = Cell(status="not_found")
_MOST_NODES = 200
_GRAMMAR = (
    "A rule compares fields of like types, or a field and a value such as 12, '2026-01-31' or '30 days', with "
    "== != < <= > >= or `in [...]`. It may use + - * /, and, or, not, brackets, and present(FIELD)."
)


@dataclass(frozen=True)
class Rule:
    text: str
    tree: ast.expr
    fields: Mapping[str, FieldType]
    name: str | None = None
    severity: Severity | None = None

    def holds(self, cells: Mapping[str, Cell]) -> bool | None:
        """None where the cells can't decide it. A doubtful value can break a rule, but not pass it."""
        values = {name: (kind, cells.get(name, _UNREAD)) for name, kind in self.fields.items()}
        try:
            verdict = _decide(self.tree, values)
        except TypeError:
            # The trial on sample values may have ended at a division by zero, before it met the mismatch.
            return None
        return None if verdict and any(cell.support == "doubtful" for _, cell in values.values()) else verdict

    def violation(self, cells: Mapping[str, Cell]) -> Violation:
        known = {name: cell for name in self.fields if (cell := cells.get(name, _UNREAD)).status in _PRESENT}
        facts = (
            f"{name} is {cell.status if cell.value is None else written(self.fields[name], cell.value)}"
            for name, cell in known.items()
        )
        message = f"It does not hold: {', '.join(facts)}."
        return Violation(rule=self.text, message=message, name=self.name, severity=self.severity)


def apply_rules(rules: Sequence[Rule], cells: Mapping[str, Cell]) -> tuple[list[Violation], list[str]]:
    """The violations, and the rules that the cells can't decide."""
    verdicts = [(rule, rule.holds(cells)) for rule in rules]
    return (
        [rule.violation(cells) for rule, holds in verdicts if holds is False],
        [rule.text for rule, holds in verdicts if holds is None],
    )


def parse_rules(request: ExtractRequest) -> list[Rule]:
    return [
        parse_rule(each, request.fields)
        if isinstance(each, str)
        else replace(parse_rule(each.rule, request.fields), name=each.name, severity=each.severity)
        for each in request.rules
    ]


def parse_rule(text: str, fields: Sequence[ExtractField]) -> Rule:
    """A rule is tried on sample values at once, so that a wrong one is refused before any token is spent."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise _invalid(text, _GRAMMAR) from error
    nodes = list(ast.walk(tree))
    if len(nodes) > _MOST_NODES:
        raise _invalid(text, "It is too long. Split it into several rules.")
    types = {field.name: field.type for field in fields}
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    words = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    names = [word for word in words if word in types or word not in _TRUTHS]
    if unknown := [name for name in names if name not in types]:
        raise _invalid(text, f"There is no field {unknown[0]!r}. The fields are: {', '.join(types)}.")
    try:
        _decide(tree, {name: (types[name], Cell(status="found", value=_SAMPLES[types[name]])) for name in names})
    except TypeError as error:
        raise _invalid(text, str(error) if isinstance(error, MismatchError) else _GRAMMAR) from error
    return Rule(text, tree, {name: types[name] for name in names})


def _invalid(text: str, cure: str) -> InvalidError:
    return InvalidError(f"The rule {text[:200]!r} can't be checked. {cure}", code="invalid_rule")


_Values = Mapping[str, tuple[FieldType, Cell]]


def _decide(node: ast.expr, values: _Values) -> bool | None:
    """In three values, so that `not renews or notice > '30 days'` holds without a notice."""
    match node:
        case ast.BoolOp(op, parts):
            return _combined([_decide(part, values) for part in parts], decisive=isinstance(op, ast.Or))
        case ast.UnaryOp(ast.Not(), part):
            return None if (verdict := _decide(part, values)) is None else not verdict
        case ast.Call(ast.Name("present"), [ast.Name(name)], []) if name in values:
            return _PRESENT.get(values[name][1].status)
        case ast.Compare(left, [ast.In() | ast.NotIn() as op], [ast.List(items) | ast.Tuple(items)]):
            among = _combined([_test(ast.Eq(), left, item, values) for item in items], decisive=True)
            return None if among is None else among == isinstance(op, ast.In)
        case ast.Compare(left, ops, rights):
            pairs = zip(ops, pairwise([left, *rights]), strict=True)
            return _combined([_test(op, *pair, values) for op, pair in pairs], decisive=False)
    return _test(ast.Eq(), node, ast.Constant(True), values)


def _combined(verdicts: Sequence[bool | None], *, decisive: bool) -> bool | None:
    return decisive if decisive in verdicts else None if None in verdicts else not decisive


def _test(op: ast.cmpop, left: ast.expr, right: ast.expr, values: _Values) -> bool | None:
    if type(op) not in _TESTS:
        raise TypeError
    try:
        return compare(_TESTS[type(op)], _value(left, values), _value(right, values))
    # The last two: a division by zero, or a date past the year 9999.
    except (UndecidableError, ArithmeticError, ValueError):
        return None


def _value(node: ast.expr, values: _Values) -> Operand:
    match node:
        case ast.Name(name) if name not in values:
            return _TRUTHS[name]
        case ast.Name(name):
            kind, cell = values[name]
            if cell.value is None:
                raise UndecidableError
            return operand(kind, cell.value)
        case ast.Constant(bool() | int() | float() | str() as constant):
            return operand("text", constant)
        case ast.UnaryOp(ast.USub(), part):
            return calculate(operator.sub, Amount(Decimal()), _value(part, values))
        case ast.BinOp(left, op, right) if type(op) in STEPS:
            return calculate(STEPS[type(op)], _value(left, values), _value(right, values))
    raise TypeError
