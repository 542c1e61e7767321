"""Values that are written in two units: "1 year and 6 months", "ten dollars and fifty cents"."""

import re
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

from dossier.answerer.values.value import Value

_SMALLER = {"year": ("month", 12), "hour": ("minute", 60)}
_LINK = re.compile(r"\)?\s+(?:and\s+(?:a\s+)?)?", re.I)
# "One month up to 2 years and 3 months thereafter" has two values side by side.
_STANDS_ALONE = re.compile(r"\s+(?:for|if|thereafter|otherwise|respectively)\b|['’]?\s+notice\b", re.I)


def join_compounds(text: str, values: list[Value]) -> list[Value]:
    """`values`, in order, with each such pair as one. A quote that holds only one of the two cuts into it."""
    for first, second in list(pairwise(values)):
        if _LINK.fullmatch(text, first.end, second.start) and (whole := _sum(text, first, second)):
            # "One (1) year" is two mentions that end together.
            start, end = min(value.start for value in (first, *values) if value.end == first.end), second.end
            others = (value for value in values if value.end <= start or end <= value.start)
            whole = replace(whole, start=start, end=end, text=text[start:end], loose=False)
            values = sorted([*others, whole], key=lambda value: value.start)
    return values


def _sum(text: str, first: Value, second: Value) -> Value | None:
    if first.amount is None or second.amount is None:
        return None
    if first.kind == "duration" and second.text.lower() == "half" and text.endswith("a ", 0, second.start):
        return replace(first, amount=first.amount + Decimal("0.5"))
    in_full = first.kind == "money" and first.text[-1].isalpha()
    if in_full and second.text.lower().endswith(("cents", "pence")) and second.amount < 1:
        return replace(first, amount=first.amount + second.amount)
    unit, count = _SMALLER.get(first.unit or "", (None, 0))
    if second.unit == unit and second.amount < count and not _STANDS_ALONE.match(text, second.end):
        return replace(second, amount=first.amount * count + second.amount)
    return None
