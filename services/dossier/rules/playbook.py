"""A request's fields, formulas and rules, compiled once for all of its rows."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from functools import partial
from graphlib import CycleError, TopologicalSorter

from dossier.api.errors import InvalidError
from dossier.api.extract import Cell, ExtractField, PlaybookRule
from dossier.rules.compiler import Compiler, named_leaf, noun, typed
from dossier.rules.expressions import Conditional, Constant, First, Gap, Node
from dossier.rules.row import AppliedRow, Expression, Rule
from dossier.rules.syntax import ExpressionError, parse

Condition = Expression


class Playbook:
    """Raises `InvalidError` for a formula or a rule that no data could give a value.

    With `stored`, such a rule is undecided in every row: an earlier release accepted some, and its reviews must open.
    """

    def __init__(
        self, fields: Sequence[ExtractField], rules: Sequence[str | PlaybookRule] = (), *, stored: bool = False
    ) -> None:
        self._fields = {field.name: field for field in fields}
        self._leaf = partial(named_leaf, fields={field.name: field.type for field in fields})
        self._columns = {name: Expression.of(field) for name, field in self._fields.items() if field.formula is None}
        self._add_formulas()
        self.faulty: list[str | PlaybookRule] = []
        self.rules = [self._rule(each, stored=stored) for each in rules]

    def condition(self, text: str) -> Condition:
        """A filter, for `AppliedRow.holds`."""
        with _refusing(f"The filter {text[:200]!r} can't be applied.", "invalid_filter"):
            tree = parse(text)
            return self._expression(Compiler(self._leaf, absent_is_false=True).condition(tree), tree)

    def inputs(self, name: str) -> list[str]:
        """The fields that this field's formula names. Empty for a field that is read."""
        return list(self._columns[name].names) if self._fields[name].formula else []

    def apply(self, cells: Mapping[str, Cell], today: date) -> AppliedRow:
        """`cells` are those that were read, with any corrections. Nothing is worked out until it is asked for."""
        return AppliedRow(self._fields, self._columns, self.rules, cells, today)

    def _rule(self, given: str | PlaybookRule, *, stored: bool) -> Rule:
        text, name, severity = (
            (given, None, None) if isinstance(given, str) else (given.rule, given.name, given.severity)
        )
        try:
            with _refusing(f"The rule {text[:200]!r} can't be checked.", "invalid_rule"):
                tree = parse(text)
                return Rule(text, name, severity, self._expression(Compiler(self._leaf).condition(tree), tree))
        except InvalidError:
            if not stored:
                raise
        self.faulty.append(given)
        return Rule(text, name, severity, Expression(Constant("boolean", Gap.UNKNOWN), (), (), {}))

    def _add_formulas(self) -> None:
        trees: dict[str, ast.expr] = {}
        for name, field in self._fields.items():
            if field.formula is not None:
                with _refusing_formula(name):
                    trees[name] = parse(field.formula)
        try:
            order = list(TopologicalSorter({name: self._named(tree) for name, tree in trees.items()}).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            with _refusing_formula(cycle[0]):
                raise ExpressionError(f"It depends on itself: {' needs '.join(cycle)}.") from error
        for name in filter(trees.__contains__, order):
            with _refusing_formula(name):
                node = _of_type(self._fields[name], Compiler(self._leaf).node(trees[name]))
            self._columns[name] = self._expression(node, trees[name]).as_formula(name)

    def _expression(self, node: Node, tree: ast.expr) -> Expression:
        names = self._named(tree)
        columns = [self._columns[name] for name in names]
        reads = dict.fromkeys(name for column in columns for name in column.reads)
        formulas = {name: formula for column in columns for name, formula in column.formulas.items()}
        return Expression(node, names, tuple(reads), formulas)

    def _named(self, tree: ast.expr) -> tuple[str, ...]:
        """The fields in it, in the order of the text."""
        called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        names = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called]
        names.sort(key=lambda node: node.col_offset)
        return tuple(dict.fromkeys(node.id for node in names if node.id in self._fields))


def _of_type(field: ExtractField, node: Node) -> Node:
    node = typed(node, field.type)
    if node.kind != ("text" if field.type == "enum" else field.type):
        raise ExpressionError(f"It gives {noun(node.kind)}, and the field's type is {field.type}.")
    for text in _texts(node) if field.options else ():
        if text not in (field.options or ()):
            raise ExpressionError(f"It may give {text[:200]!r}, which is not among the field's options.")
    return node


def _texts(node: Node) -> Iterator[str]:
    """The quoted texts that may be its value."""
    if isinstance(node, Constant) and node.kind == "text":
        yield node.text
    elif isinstance(node, Conditional | First):
        for part in node.parts:
            yield from _texts(part)


@contextmanager
def _refusing(subject: str, code: str) -> Iterator[None]:
    try:
        yield
    except ExpressionError as error:
        raise InvalidError(f"{subject} {error}", code=code) from error


def _refusing_formula(name: str) -> AbstractContextManager[None]:
    return _refusing(f"The formula of {name} can't be worked out.", "invalid_formula")
