"""Dates and times of day."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from dateutil import parser

from dossier.answerer.values.numerals import WORD_END, read_numeral
from dossier.answerer.values.value import CalendarDate, Value

_GAP = r"\s{1,200}+"
_COMMA = r"(?:\s{0,200}+,\s{0,200}+|\s{1,200}+)"
_CALENDAR = parser.parserinfo()
_NAMES = [name for names in _CALENDAR.MONTHS for name in names]
_MONTH = rf"(?P<month>{'|'.join(_NAMES)}){WORD_END}"
_ORDINAL = (
    r"(?:(?:twenty|thirty)[\s-])?(?:first|second|third|(?:four|fif|six|seven|eigh|nin)th)"
    r"|(?:ten|eleven|twelf|(?:thir|four|fif|six|seven|eigh|nine)teen|twentie|thirtie)th"
)
_DAY = rf"(?P<day>\d{{1,2}}(?!\d)|{_ORDINAL})(?:\s?(?:st|nd|rd|th))?{WORD_END}(?:\s?\(\d{{1,2}}[a-z]{{2}}\))?"
_YEAR = r"(?P<year>[12]\d{3})(?!\d|[.,]\d)"
_AND_YEAR = rf"\.?{_COMMA}(?:(?:of|in{_GAP}the{_GAP}year){_GAP})?{_YEAR}"
_NOT_A_QUANTITY = r"(?![.,:]\d|\s?%|[\s-](?:business |calendar )?(?:day|week|month|year|hour)s?\b)"

_FORMS = [
    re.compile(rf"(?<![A-Za-z\d])(?<!\d[.,/])(?:{form})", re.I)
    for form in (
        r"(?P<year>[12]\d{3})(?P<mark>[-/.])(?P<month>\d{1,2})(?P=mark)(?P<day>\d{1,2})(?!\d)(?:T(?=\d))?",
        r"(?P<year>[12]\d{3})年(?P<month>\d{1,2})月(?P<day>\d{1,2})日",
        # With dots and a short year it would be a clause: 4.2.10.
        r"(?P<either>\d{1,2}(?P<mark>[-/.])\d{1,2}(?P=mark)(?:[12]\d{3}|(?<!\.)\d\d))(?!\d|[-/.]\d)",
        rf"{_DAY}[-/]{_MONTH}[-/](?P<year>\d{{4}}|\d\d)(?!\d)",
        rf"(?P<day>\d\d){_MONTH}{_YEAR}",
        rf"{_DAY}\.?{_GAP}(?:(?:day{_GAP})?of{_GAP})?{_MONTH}{_AND_YEAR}",
        rf"{_MONTH}\.?\s{{0,200}}+(?:the{_GAP})?{_DAY}{_AND_YEAR}",
        rf"{_MONTH}{_AND_YEAR}",
        rf"(?P<month>\d{{1,2}})/{_YEAR}",
        # With no year, only a capital tells May from may.
        rf"(?=(?-i:[A-Z])){_MONTH}\.?{_GAP}{_DAY}{_NOT_A_QUANTITY}",
        rf"{_DAY}{_GAP}(?:(?:day{_GAP})?of{_GAP})?(?=(?-i:[A-Z]))(?!(?-i:MAY)){_MONTH}",
        rf"(?:(?<=\bin )|(?<=\bof )|(?<=\bby )|(?<=\beach )|(?<=\bevery )|(?<=\buntil ))(?=(?-i:[A-Z][a-z])){_MONTH}",
    )
]
_HINT = re.compile(rf"\d[-/.年]\d{{1,4}}[-/.月]|\d/\d{{4}}|(?<![A-Za-z]){_MONTH}", re.I)
"""Part of every form, and one pass in place of them all for a text with no date."""
_TIME = re.compile(
    r"(?<![\d:.,])(?P<hour>[01]?\d|2[0-4])"
    rf"(?:(?:[:.](?P<minute>[0-5]\d))?\s?(?P<half>[ap])(?:\.m\.?|m{WORD_END})|:(?P<minute24>[0-5]\d)(?::\d\d)?(?!\d))"
    r"|\bnoon\b",
    re.I,
)
_UNTIL = re.compile(r"\s*(?:to|through|until|and|[-–—])\s*", re.I)
# For a date with no year, so that "February 29" is one.
_LEAP_YEAR = 2000


def find_dates(text: str) -> Iterator[Value]:
    """Every date and time, the fullest forms first. A later one may overlap an earlier one."""
    for form in _FORMS if _HINT.search(text) else []:
        for match in form.finditer(text):
            if readings := _readings(match):
                yield Value("date", match[0], *match.span(), dates=readings)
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


def _readings(match: re.Match[str]) -> tuple[CalendarDate, ...]:
    parts = match.groupdict()
    try:
        if either := parts.get("either"):
            both = (parser.parse(either, dayfirst=day_first) for day_first in (False, True))
            return tuple(dict.fromkeys(CalendarDate(date.year, date.month, date.day) for date in both))
        day = read_numeral(parts["day"], 0) if parts.get("day") else None
        month = _CALENDAR.month(parts["month"]) or int(parts["month"])
        year = _CALENDAR.convertyear(int(parts.get("year") or _LEAP_YEAR))
        date = datetime(year, month, int(day.amount) if day else 1)
    except ValueError:
        # Not in the calendar, so its parts are read as plain numbers.
        return ()
    return (CalendarDate(date.year if parts.get("year") else None, date.month, date.day if day else None),)
