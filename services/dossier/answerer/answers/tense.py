"""What time a question or a claim speaks of. The cues are English; dates are read as the checks read them."""

import calendar
import re
from datetime import date
from typing import NamedTuple

from dossier.answerer.values import read_values

_CHANGE = r"chang|amend|replac|supersed|revis|rais|increas|lower|reduc|shorten|lengthen|extend"
_ORIGINAL = re.compile(
    r"\b(?:original(?:ly)?|initially|previously|formerly|at first|at signing"
    rf"|(?:before|until|prior to) (?:\w{{1,20}} ){{0,3}}(?:{_CHANGE})\w*)\b",
    re.IGNORECASE,
)
_EARLIER = re.compile(r"\b(?:previous|former|earlier|initial|old)\b", re.IGNORECASE)
_PAST = re.compile(r"\b(?:was|were|did|had|stood|applied|began|started)\b", re.IGNORECASE)
_OVER_TIME = re.compile(
    rf"\b(?:(?:{_CHANGE})(?:e|ed|es|ing|ments?)?|over time|history|evolved?|since)\b", re.IGNORECASE
)
_NOW = re.compile(r"\b(?:now|current(?:ly)?|today|at present|presently|still|latest)\b", re.IGNORECASE)
_YEAR = re.compile(r"(?<![\d.,/-])(?:19|20)\d\d(?![.,/-]?\d)")
_IN_A_YEAR = re.compile(r"\b(?:in|during|throughout|as of|as at|(?:end|start) of|im Jahre?|en) \Z", re.IGNORECASE)
_NAMES_A_DOCUMENT = re.compile(r"\b(?:dated|signed(?: on)?|(?:agreement|contract|amendment) of|vom) \Z", re.IGNORECASE)


class Period(NamedTuple):
    first: date
    last: date


def periods(text: str) -> set[Period]:
    """The days, months and years that it speaks of, and not those by which it names a document."""
    dates = [value for value in read_values(text) if value.kind == "date"]
    found = {
        _period(year, month, day)
        for value in dates
        if not _NAMES_A_DOCUMENT.search(text, max(value.start - 20, 0), value.start)
        for year, month, day in value.dates
        if year
    }
    years = (year for year in _YEAR.finditer(text) if _IN_A_YEAR.search(text, max(year.start() - 20, 0), year.start()))
    return found | {Period(date(int(year[0]), 1, 1), date(int(year[0]), 12, 31)) for year in years}


def years(text: str) -> set[int]:
    return set(map(int, _YEAR.findall(text)))


def is_about_now(text: str) -> bool:
    return _NOW.search(text) is not None


def is_about_former_terms(text: str) -> bool:
    """With no past tense, "former" is more likely said of an employee than of a term."""
    return bool(_ORIGINAL.search(text) or (_EARLIER.search(text) and _PAST.search(text))) and not is_about_now(text)


def is_past(text: str) -> bool:
    return bool(_PAST.search(text) or _ORIGINAL.search(text))


def is_about_change(text: str) -> bool:
    return _OVER_TIME.search(text) is not None


def _period(year: int, month: int, day: int | None) -> Period:
    return Period(date(year, month, day or 1), date(year, month, day or calendar.monthrange(year, month)[1]))
