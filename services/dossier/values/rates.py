"""The period that makes a value a rate: "4% per year", "$5 a user a month", "an annual fee of $500"."""

import re

from dossier.values.value import Value

_NOUNS = {
    "year": "years?|yr|annum|jahr|année|año|anno|ano|jaar",
    "quarter": "quarters?|qtr|quartal|trimestre|kwartaal",
    "month": "months?|mo|mth|monat|mois|mes|mese|mês|maand",
    "week": "weeks?|wk|woche|semaine|semana|settimana",
    "day": "days?|diem|tag|jour|día|giorno|dia|dag",
    "hour": "hours?|hr|stunde|heure|hora|ora|uur",
}
_ADJECTIVES = {
    "year": r"(?<!semi-)(?<!bi-)(?<!half-)(?:annual(?:ly|i[sz]ed)?|yearly)|p\.a\b"
    r"|jährlich\w*|annuel\w*|anual\w*|par an",
    "quarter": r"quarterly|vierteljährlich\w*|trimestr[ia]\w+",
    "month": r"(?<!semi-)(?<!bi-)monthly|pcm|monatlich\w*|mensu[ae]l\w*",
    "week": r"(?<!bi-)weekly|wöchentlich\w*",
    "day": r"daily|täglich\w*",
    "hour": r"hourly|stündlich\w*",
}
_NOUN = rf"(?:{'|'.join(_NOUNS.values())})\b"
_ADJECTIVE = rf"\b(?:{'|'.join(_ADJECTIVES.values())})\b"
_EACH = r"(?:\b(?:per|an?|each|every|pro|je|im|par|por|al)\s{1,9}|/\s?)"
_KIND = r"(?:(?:calendar|contract|fiscal|financial|business|working)\s)?"
# "A month's notice", "a month after" and "each month of delay" measure a time, and make no rate.
_PER = rf"{_EACH}{_KIND}{_NOUN}(?!['’]s|\s(?:after|before|later|from|in\sadvance))|{_ADJECTIVE}"
_ENDS = (
    r"and|or|but|with|if|is|are|for|within|after|than|to|in|on"
    r"|payable|paid(?!\s(?:leave|time|holiday|vacation|sick))|due|billed|invoiced|charged|compound\w+"
)
_FILLER = rf"(?:\s{{0,9}}/[a-z]+|\s{{1,9}}(?!(?:{_ENDS})\b)[a-z-]{{1,20}}\b)"
_AFTER = re.compile(rf"\)?\*{{0,2}}{_FILLER}{{0,4}}?\s{{0,9}}(?P<period>{_PER})", re.I)
_BEFORE = re.compile(
    rf"(?P<period>{_ADJECTIVE})(?:\s(?!(?:{_ENDS})\b)[a-z-]{{1,20}}){{1,2}}(?:\s(?:is|are|of|(?:shall|will)\sbe)|:)\s\Z",
    re.I,
)
_NAMED = re.compile(_PER, re.I)
_MENTIONED = {name: re.compile(rf"\b(?:{nouns}|{_ADJECTIVES[name]})\b", re.I) for name, nouns in _NOUNS.items()}
_LOOK_BACK = 70


def periods_of(text: str, value: Value) -> set[str]:
    """Those that the words next to `value` give it."""
    before = _BEFORE.search(text, max(value.start - _LOOK_BACK, 0), value.start)
    match = _AFTER.match(text, value.end) or before
    return periods_mentioned(match["period"]) if match else set()


def periods_named(header: str) -> set[str]:
    """Those of a table's header, such as "Price per year" or "Monthly fee"."""
    return {period for match in _NAMED.finditer(header) for period in periods_mentioned(match[0])}


def periods_mentioned(text: str) -> set[str]:
    return {name for name, pattern in _MENTIONED.items() if pattern.search(text)}
