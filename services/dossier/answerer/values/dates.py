"""Dates and times of day."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from dossier.answerer.values.numerals import WORD_END
from dossier.answerer.values.value import Value
from dossier.text.dates import written_dates

_TIME = re.compile(
    r"(?<![\d:.,])(?P<hour>[01]?\d|2[0-4])"
    rf"(?:(?:[:.](?P<minute>[0-5]\d))?\s?(?P<half>[ap])(?:\.m\.?|m{WORD_END})|:(?P<minute24>[0-5]\d)(?::\d\d)?(?!\d))"
    r"|\bnoon\b",
    re.I,
)
_UNTIL = re.compile(r"\s*(?:to|through|until|and|[-–—])\s*", re.I)


def find_dates(text: str) -> Iterator[Value]:
    """Every date and time, the fullest forms first. A later one may overlap an earlier one."""
    for start, end, readings in written_dates(text):
        yield Value("date", text[start:end], start, end, dates=readings)
    for match in _TIME.finditer(text):
        hour = int(match["hour"] or 12)
        if match["half"]:
            hour = hour % 12 + (12 if match["half"].lower() == "p" else 0)
        minutes = hour * 60 + int(match["minute"] or match["minute24"] or 0)
        yield Value("time", match[0], *match.span(), amount=Decimal(minutes))


def with_year_of(text: str, first: Value, second: Value) -> Value:
    """`first` with its year, where the two are a range such as "1 January to 31 December 2024"."""
    if len(first.dates) != 1 or len(second.dates) != 1 or not _UNTIL.fullmatch(text, first.end, second.start):
        return first
    [opening], [closing] = first.dates, second.dates
    if opening.year is not None or opening.month > closing.month:
        return first
    return replace(first, dates=(opening._replace(year=closing.year),))
