"""All the values of a text."""

from dataclasses import replace
from itertools import chain, pairwise

from dossier.answerer.values.compounds import join_compounds
from dossier.answerer.values.dates import find_dates, with_year_of
from dossier.answerer.values.labels import find_labels
from dossier.answerer.values.quantities import find_quantities, is_misstated, is_restated
from dossier.answerer.values.value import DOLLAR, Value

_TAKEN = "\x00"
# More than any value takes up.
_MARGIN_WORDS, _MARGIN_CHARACTERS = 16, 1_000


def read_values(text: str, *, loose: bool = False) -> list[Value]:
    """The values of `text`, in order, with "sixty (60) days" as one. `loose` adds the likes of "a year"."""
    values: list[Value] = []
    for value in read_mentions(text):
        if values and _agree(values[-1], value) and is_restated(text, values[-1], value):
            values[-1] = _joined(text, values[-1], value)
        elif loose or not value.loose:
            values.append(value)
    return values


def read_mentions(text: str) -> list[Value]:
    """Every spelling of a value in `text`, in order."""
    rest = list(text)
    values = []
    # Dates and labels go first, so that their digits aren't read again as quantities.
    for value in chain(find_dates(text), find_labels(text)):
        if _TAKEN not in rest[value.start : value.end]:
            rest[value.start : value.end] = _TAKEN * len(value.text)
            values.append(value)
    values = join_compounds(text, sorted([*values, *find_quantities("".join(rest))], key=lambda value: value.start))
    for index, (first, second) in enumerate(pairwise(list(values))):
        if _alike(first, second) and is_misstated(text, first, second):
            values[index : index + 2] = replace(first, rival=second.amount), replace(second, rival=first.amount)
    return [*(with_year_of(text, first, second) for first, second in pairwise(values)), *values[-1:]]


def mentions_within(source: str, start: int, end: int) -> list[Value]:
    """The mentions that stand whole in `source[start:end]`. The words around it show which of them it cuts into."""
    first, last = max(start - _MARGIN_CHARACTERS, 0), end + _MARGIN_CHARACTERS
    before, after = source[first:start].rsplit(None, _MARGIN_WORDS), source[end:last].split(None, _MARGIN_WORDS)
    first += len(before[0]) if len(before) > _MARGIN_WORDS else 0
    last = min(last, len(source)) - (len(after[-1]) if len(after) > _MARGIN_WORDS else 0)
    placed = (
        replace(each, start=first + each.start, end=first + each.end) for each in read_mentions(source[first:last])
    )
    return [value for value in placed if start <= value.start and value.end <= end]


def _alike(first: Value, second: Value) -> bool:
    same_unit = first.unit == second.unit or (first.kind == "money" and DOLLAR in (first.unit, second.unit))
    return first.kind == second.kind and same_unit


def _agree(first: Value, second: Value) -> bool:
    return first.amount is not None and first.amount == second.amount and _alike(first, second)


def _joined(text: str, first: Value, second: Value) -> Value:
    end = max(first.end, second.end)
    if text.count("(", first.start, end) > text.count(")", first.start, end) and text.startswith(")", end):
        end += 1
    unit = second.unit if first.unit == DOLLAR else first.unit
    return replace(first, end=end, text=text[first.start : end], unit=unit)
