"""A document's clauses, with the numbers that they are cited by."""

import re
from collections.abc import Iterable, Iterator, Sequence

from dossier.retriever.amendments.facts import NumberedClause
from dossier.retriever.readers.structure import Unit
from dossier.text.clauses import DIVISIONS, SECTIONS, is_attachment

_SECTION_WORD = re.compile(rf"(?i)^(?:{SECTIONS}|§) ?")
_DIVISION = re.compile(rf"(?i)(?:{DIVISIONS}) ")


def read_clauses(units: Iterable[Unit]) -> tuple[NumberedClause, ...]:
    """In order, each before those below it."""
    clauses: list[NumberedClause] = []
    stack: list[int] = []
    labels: Sequence[tuple[str, str]] = ()
    end = 0
    for unit in [*units, Unit(0, 0)]:
        if unit.clauses != labels:
            shared = 0
            while shared < min(len(labels), len(unit.clauses)) and labels[shared] == unit.clauses[shared]:
                shared += 1
            for index in stack[shared:]:
                clauses[index] = clauses[index]._replace(end=end)
            del stack[shared:]
            labels = unit.clauses
            for label, caption in labels[shared:]:
                number = _number(label, [clauses[index].number for index in stack])
                stack.append(len(clauses))
                clauses.append(NumberedClause(number, caption, unit.start, unit.end))
        end = unit.end
    return tuple(clauses)


def clauses_by_span(
    clauses: Sequence[NumberedClause], spans: Iterable[tuple[int, int]]
) -> Iterator[tuple[NumberedClause, ...]]:
    """For each of the spans, which are in order, the clauses that it holds or lies in."""
    current: list[NumberedClause] = []
    coming = 0
    for start, end in spans:
        while coming < len(clauses) and clauses[coming].start < end:
            current.append(clauses[coming])
            coming += 1
        current = [clause for clause in current if clause.end > start]
        yield tuple(current)


def _number(label: str, above: list[str]) -> str:
    parent = above[-1] if above else ""
    if is_attachment(label) or _DIVISION.match(label):
        word, _, mark = label.partition(" ")
        own = f"{word.title()} {mark}"
    else:
        own = _SECTION_WORD.sub("", label)
        if parent and not own[0].isdigit():
            return f"{parent}({own.strip('()')})"
        # A list that starts again at 1 inside a numbered clause.
        if own.isdigit() and parent.rpartition(", ")[2][:1].isdigit():
            return f"{parent}({own})"
    attachment = next((number for number in reversed(above) if is_attachment(number) and "," not in number), None)
    return f"{attachment}, {own}" if attachment and not is_attachment(own) else own
