"""When a document takes effect, and when it lapses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import islice

from dossier.retriever.amendments.reading.opening import Dated, Opening, find_days, other_reading
from dossier.retriever.amendments.reading.plain import pattern
from dossier.retriever.amendments.reading.titles import AMENDMENTS, CONTRACTS, RULES, SUBORDINATES

_ON = r"(?:(?:as |(?:in|at) \w{1,20},? )?(?:of|on|from|at)|as|on and (?:from|after)|beginning|starting|commencing)?"
_TAKES_EFFECT = r"(?:effective|takes? effect|with effect|(?:in|into) (?:full )?(?:force|effect)|applies|valid)"
_LEADS = rf"[:,|]? ?(?:\| )?{_ON} ?(?:the |this )?"
_EFFECTIVE = pattern(rf"(?i)\b(?:{_TAKES_EFFECT}(?: date\"?(?: is| means| shall (?:be|mean))?)?|start date){_LEADS}\Z")
_NAMED_EFFECTIVE = pattern(r"(?i),? ?\([^()]{0,50}effective date")
_MADE = pattern(
    rf"(?i)(?:\b(?:made|entered(?: into)?|dated?|executed|signed|issued|updated|revised|adopted|"
    rf"published|as of|this)|\n|\A){_LEADS}(?:[a-z]{{3,9}}day,? |[a-z]{{3}}, )?\Z"
)
_SIGNED = pattern(r"(?i)\b(?:dated?:|date(?= \d)|signed (?:for|by|on)|executed this)")
_SIGNATURE_BLOCK = pattern(r"\b(?i:in witness)\b|/s/|\bBy:")
_SIGNATURES = pattern(r"(?i)\bin witness\b|/s/|\bsigned (?:for|by|on)\b|\bby:|\bsignature\b")
_SENT = re.compile(r"(?:[\w-]{2,20}:[^\n]*\n(?:[ \t][^\n]*\n)*){0,30}?(?:Date|Sent): *(?P<day>[^\n]{8,40}\d:\d\d)")
"""The header of a mail."""
_NOT_ITS_OWN = pattern(r"\b(?:From|Attachment): |\bwrote:|-{3} ?(?:Original|Forwarded)")
_MOST_PLACES = 12


def _stating(nouns: str, verbs: str) -> re.Pattern[str]:
    return pattern(
        rf"(?i)\bthis (?:\w{{1,20}} ){{0,3}}?(?:{nouns})\b(?: no\. \d{{1,3}})?[^.:\"]{{0,120}}?\b{verbs}{_LEADS}"
    )


_STARTS = _stating(f"{AMENDMENTS}|{CONTRACTS}|{RULES}|{SUBORDINATES}|version", _TAKES_EFFECT)
_AMENDMENT_STARTS = _stating(f"{AMENDMENTS}|letter", _TAKES_EFFECT)
_CHANGES_START = pattern(
    r"(?i)\b(?:these|the(?: foregoing| above)?) (?:amendments|changes"
    rf"|variations?)\b[^.:\"]{{0,80}}?\b{_TAKES_EFFECT}{_LEADS}"
    rf"|\b(?:amendment|variation) (?:effective )?date\"?(?: is| means| shall (?:be|mean))?{_LEADS}"
)
_DEFINED_START = pattern(rf"(?i)\beffective date(?:\"| of this \w{{1,12}}) (?:is|means|shall (?:be|mean)){_LEADS}")
_LAPSES = _stating(
    AMENDMENTS, r"(?:expires?|terminates?|lapses?|(?:force|effect|effective|applies)(?: only)? (?:until|through))"
)


@dataclass(frozen=True)
class Dating:
    effective: date | None
    other: date | None
    """What `effective` is if its day and month are the other way round, where that can't be told."""
    until: date | None
    all: tuple[date, ...]


def read_dating(opening: Opening, amends: bool) -> Dating:
    """The date that it says it takes effect on, or else that of its making, or else of its last signature.

    A mail has the date of its header, unless it is an amendment whose own words give another.
    """
    text = opening.plain.text
    signatures = _SIGNATURE_BLOCK.search(text, 0, opening.preamble_end)
    end = signatures.start() if signatures else opening.preamble_end
    own = [day for day, owner in opening.days if owner is None and day.start < end]
    effective = [day for day in own if _NAMED_EFFECTIVE.match(text, day.end) or _after(_EFFECTIVE, text, day)]
    # An amendment's new wording may say when the contract starts.
    starts = [_AMENDMENT_STARTS, _CHANGES_START] if amends else [_DEFINED_START, _STARTS]
    effective += [day for words in starts for day in _stated(words, text)]
    made = [day for day in own if _after(_MADE, text, day)] or _dated_in_its_title(opening, amends)
    signed = sorted(_signed(text), key=lambda day: day.readings[0], reverse=True)
    days = [*effective[:1], *made, *signed]
    if (header := _SENT.match(opening.plain.original)) and (sent := find_days(header["day"], 0, 50)):
        quoted = _NOT_ITS_OWN.search(text, header.end())
        stated = [day for day in effective[:1] if amends and (not quoted or day.start < quoted.start())]
        days = [*stated, sent[0], *days]
    until = next(_stated(_LAPSES, text), None) if amends else None
    day, other = other_reading(days[0], opening) if days else (None, None)
    return Dating(
        day,
        other,
        other_reading(until, opening)[0] if until else None,
        tuple(dict.fromkeys(reading for day in days[:_MOST_PLACES] for reading in day.readings)),
    )


def _after(words: re.Pattern[str], text: str, day: Dated) -> bool:
    return bool(words.search(text, max(0, day.start - 60), day.start))


def _stated(words: re.Pattern[str], text: str) -> Iterator[Dated]:
    for match in islice(words.finditer(text), _MOST_PLACES):
        yield from (day for day in find_days(text, match.end(), match.end() + 50) if day.start == match.end())


def _dated_in_its_title(opening: Opening, amends: bool) -> list[Dated]:
    """In "Amendment to the Lease, dated 1 May", the date is the amendment's if the lease is given an earlier one."""
    cited = [day for day, owner in opening.days if owner]
    first = cited[0] if amends and cited and cited[0].start < opening.preamble_end else None
    return [first] if first and any(day.readings[0] < first.readings[0] for day in cited) else []


def _signed(text: str) -> Iterator[Dated]:
    if signatures := _SIGNATURES.search(text):
        for match in islice(_SIGNED.finditer(text, signatures.start(), signatures.start() + 2_000), _MOST_PLACES):
            yield from find_days(text, match.end(), match.end() + 60)[:1]
