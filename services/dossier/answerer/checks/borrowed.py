"""A value that only the user's words hold may be denied, compared or supposed. It may not be affirmed."""

import re
from collections.abc import Iterator, Sequence

from dossier.answerer.checks.verdict import Doubt, Failure
from dossier.answerer.values import Evidence, Value, read_values
from dossier.text.sentences import clause_around

_DENIED = re.compile(
    r"(?:\b(?:not|never|nor|no longer|nicht|kein\w*|pas)\b|n['’]t|\bcannot)(?!(?: \w+){1,3} than\b)"
    r"(?: (?!without|unless|until|before|after|exceed)[\w'’-]+){0,4} \Z|\b(?:rather than|instead of|no|statt) \Z",
    re.I,
)
_JUDGED = re.compile(
    r"(?:['’]s?)?(?: [\w'’-]+){0,3}? (?:(?:is|are|was|would|will|does|do|falls?)(?: be)?"
    r"(?: not|n['’]t| too| enough| (?:in)?sufficient| wrong| incorrect| short| within| over| under"
    r"| above| below| \w+ than)|exceeds?|meets?|satisf(?:y|ies)|suffices?)\b",
    re.I,
)
_COMPARES = re.compile(r"\b(?:than|exceeds?|above|below|over|under|short of|beyond|outside|too|enough)\b", re.I)
_OPENS_WITH_A_CASE = re.compile(
    r"(?:(?:yes|no|so|but)\W+)?(?:after|as|at|before|by|for|given|having|in|on|with|nach|bei|mit|am|ab)\b[^,]*+(?:,\d[^,]*+)*+"
    r"(?:, \d{4}\b)?(?=,)",
    re.I,
)
_AT_A_TIME = re.compile(r"\b(?:on|in|during|at|end of|am|im) \Z", re.I)
_AN_EVENT = re.compile(
    r"\b(?:(?!applied)\w{1,20}ed|due|paid|made|began|begins?|starts?|ends?|expires?|renews?|effect(?:ive)?) \w{2,6} \Z",
    re.I,
)
_SUPPOSED = re.compile(r"\b(?:if|when|once|since|because|as of|who|whose|your|our|my|wenn|da)\b", re.I)


def check_borrowed(
    claim: str, borrowed: Sequence[Value], evidence: Evidence, *, has_versions: bool = False
) -> Iterator[Failure | Doubt]:
    """Where the sources' terms have changed, a date may say which are meant, and is checked against their history."""
    own = [value for value in read_values(claim) if evidence.stating(value)]
    for value in borrowed:
        if value.kind in ("reference", "code") or not _is_affirmed(claim, value, own):
            continue
        if has_versions and _dates_the_terms(claim, value):
            continue
        reason = f'"{value.text}" comes from the question, and no quote states it.'
        said = {each.amount or each.dates for each in own}
        others = [each for each in evidence.values if each.kind == value.kind and not each.loose]
        if any((each.amount or each.dates) not in said for each in others):
            yield Failure("value_not_in_quote", reason, value.text, "value_from_question")
        else:
            yield Doubt("value_from_question", reason, value.text, arguable=True)


def _dates_the_terms(claim: str, value: Value) -> bool:
    """ "The cap on 1 March 2024 was …", and not "It was signed on 1 March 2024"."""
    is_a_time = value.kind == "date" or re.fullmatch(r"(?:19|20)\d\d", value.text)
    before = claim[max(value.start - 40, 0) : value.start]
    return bool(is_a_time and _AT_A_TIME.search(before) and not _AN_EVENT.search(before))


def _is_affirmed(claim: str, value: Value, quoted: Sequence[Value]) -> bool:
    start, _ = clause_around(claim, value.start, value.end)
    opening = _OPENS_WITH_A_CASE.match(claim)
    return not (
        _DENIED.search(claim, max(start, value.start - 100), value.start)
        or _JUDGED.match(claim, value.end)
        or (_COMPARES.search(claim) and any(each.kind == value.kind for each in quoted))
        or _SUPPOSED.search(claim, start, value.start)
        or (opening and value.end <= opening.end())
    )
