"""Numerals joined with their signs, scales and units."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from dossier.answerer.checks.values.numerals import SPACE, START, WORD_END, Numeral, read_numeral
from dossier.answerer.checks.values.units import currency_before, scale_after, unit_after
from dossier.answerer.checks.values.value import DOLLAR, Value

_START = re.compile(START, re.I)
_MINUS = re.compile(r"(?<![^\s(|=:])(?<![\d%]\s)[-−]\Z")
_RESTATES = re.compile(rf"{SPACE}[(\[]{SPACE}")
_RANGE = re.compile(rf"\)?{SPACE}(?:[-–—]|-?{SPACE}(?:to|or|and|through)-?){SPACE}", re.I)
_IMPLIED = re.compile(r"\b(?:(?P<article>an?)(?= )|once|single|(?P<two>twice|both|double))\b", re.I)

_IDIOM_BEFORE = re.compile(r"\b(?:no|any|each|every|either|the|this|that|which|these|those|sources?|pages?) \Z", re.I)
_IDIOM_AFTER = re.compile(
    rf"[\s-](?:of|another|or more|or the|such|who|that|which|is|can|may|must"
    rf"|party|side|hand|time|off|way|sided){WORD_END}",
    re.I,
)
_LIST_MARKER = re.compile(r"(?:(?<![^\n])\d{1,2}[.)] |(?<=\()\d\) |(?<=\[)\d{1,2}\])")


def find_quantities(text: str) -> list[Value]:
    """Every quantity, in order. "sixty (60) days" gives two, since a quote may hold either."""
    values = list(_scan(text))
    # Backwards, so that one unit reaches all of "thirty (30) or sixty (60) days".
    for index in range(len(values) - 2, -1, -1):
        values[index : index + 2] = _share_units(text, values[index], values[index + 1])
    return [*values, *_implied(text)]


def is_restated(text: str, first: Value, second: Value) -> bool:
    """Whether `second` stands in brackets straight after `first`, as in "five percent (5%)"."""
    return first.start < second.start < first.end or bool(_RESTATES.fullmatch(text, first.end, second.start))


def _scan(text: str) -> Iterator[Value]:
    position = floor = 0
    while found := _START.search(text, position):
        position = found.end()
        if numeral := read_numeral(text, found.start()):
            value = _quantity(text, found.start(), numeral, floor)
            position = floor = value.end
            yield value


def _quantity(text: str, start: int, numeral: Numeral, floor: int) -> Value:
    before = currency_before(text, start, floor)
    scale, end = scale_after(text, numeral.end, money=before is not None)
    after = unit_after(text, end)
    unit, first = before or (None, start)
    # What follows an amount can only say whose dollars they are: "$500 CAD", but not "$500 monthly".
    if after and (unit is None or (after[0].kind == "money" and after[0].factor == 1 and after[0].name != DOLLAR)):
        unit, end = after
    amount = numeral.amount * scale * (unit.factor if unit else 1)
    minus = _MINUS.search(text, max(first - 1, 0), first)
    if minus or (before and text[start - 1] in "-−"):
        amount, first = -amount, minus.start() if minus else first
    if unit is None:
        return Value("number", text[first:end], first, end, amount, loose=_is_idiom(text, start, numeral))
    loose = numeral.ordinal and text[start : numeral.end].lower() == "first"
    return Value(unit.kind, text[first:end], first, end, amount, unit.name, loose=loose)


def _is_idiom(text: str, start: int, numeral: Numeral) -> bool:
    """Whether a numeral with no unit is there for the sentence's sake: "no one", "third party", "(2)"."""
    led = _IDIOM_BEFORE.search(text, max(start - 10, 0), start)
    if not text[start].isalpha():
        return bool(_LIST_MARKER.match(text, start) or (led and led[0].lower().startswith(("source", "page"))))
    if numeral.ordinal:
        return numeral.amount <= 3
    if numeral.amount == 1:
        return bool(led or _IDIOM_AFTER.match(text, numeral.end))
    return (numeral.amount == 2 and bool(led)) or text[start : numeral.end].lower() == "half"


def _share_units(text: str, first: Value, second: Value) -> tuple[Value, Value]:
    """Give both halves of a restatement or a range the unit that only one of them has."""
    restated = is_restated(text, first, second) and text[first.start].isalpha() != text[second.start].isalpha()
    if not restated and not _RANGE.fullmatch(text, first.end, second.start):
        return first, second
    if restated and first.amount == second.amount:
        first, second = replace(first, loose=False), replace(second, loose=False)
    if not restated and not _ascends(first, second):
        return first, second
    if not restated:
        first = _scaled_like(first, second)
    if first.unit is None and second.unit is not None and (restated or second.text[0].isalnum()):
        # A restatement has no unit without its second half, so it reaches to the end of that.
        end = second.end if restated else first.end
        first = replace(first, kind=second.kind, unit=second.unit, end=end, text=text[first.start : end], loose=False)
    elif second.unit is None and (first.amount == second.amount if restated else _is_price_range(text, first, second)):
        second = replace(second, kind=first.kind, unit=first.unit)
    return first, second


def _ascends(first: Value, second: Value) -> bool:
    return first.amount is not None and second.amount is not None and first.amount < second.amount


def _is_price_range(text: str, first: Value, second: Value) -> bool:
    return first.kind == "money" and text[first.end : second.start].strip() in {"-", "–", "to"}


def _scaled_like(first: Value, second: Value) -> Value:
    """In "$1 to $2 million" the first amount is a million too."""
    scale = re.search(r"\d ?(?:(million)|billion)", second.text)
    if not scale or first.amount is None or first.amount >= 1000:
        return first
    return replace(first, amount=first.amount * (10**6 if scale[1] else 10**9))


def _implied(text: str) -> Iterator[Value]:
    for match in _IMPLIED.finditer(text):
        if not match["article"]:
            yield Value("number", match[0], *match.span(), Decimal(2 if match["two"] else 1), loose=True)
        elif (after := unit_after(text, match.end())) and after[0].kind == "duration":
            unit, end = after
            yield Value("duration", text[match.start() : end], match.start(), end, Decimal(1), unit.name, loose=True)
