"""Recognise a claim that something is not there. The wording is English; in another language it is `uncited`."""

import re

from dossier.text.words import terms

_NEGATION = re.compile(
    r"\b(?:no|not|none|nothing|never|neither|nor|nowhere|cannot|without|exclud\w+|disclaim\w*|waive[sd]?)\b|n['’]t\b",
    re.IGNORECASE,
)
_DOCUMENT = r"(?:agreement|contract|document|handbook|manual|policy|policies|source|passage|text|NDA|lease|terms)s?"
_PART = r"(?:clause|provision|section|mention|reference|language|wording)s?"
_SHOWN = r"(?:source|passage|excerpt|stretch)s?"
_DOES_NOT = r"do(?:es)?(?:\s+not|n['’]t)"
_ABSENCE = re.compile(
    rf"""\b(?:
        (?:there\s+(?:is|are)|there['’]s|has|have|contains?|includes?|makes?|found|find|see)\s+no\s+(?:[\w-]+\s+){{0,4}}{_PART}
      | no\s+such\s+{_PART}
      | (?:is|are)\s+silent
      | {_DOCUMENT}\s+(?:\w+\s+)?{_DOES_NOT}\s+(?:\w+ly\s+)?(?:contain|mention|address|specify|say|state|discuss|have)
      | {_DOES_NOT}\s+include\s+(?:[\w-]+\s+){{0,4}}{_PART}
      | {_SHOWN}\s+(?:\w+\s+)?{_DOES_NOT}
      | (?:nothing\s+in|none\s+of)\s+(?:\w+\s+){{0,2}}(?:{_DOCUMENT}|{_SHOWN})
      | nothing\s+(?:here|relevant|(?:was\s+)?found) | no\s+relevant | ^not\s+found
      | {_DOCUMENT}\s+(?:contains?|mentions?|says?|lacks?)\s+(?:no|nothing|any)
      | (?:is|are)(?:\s+not|n['’]t)\s+(?:mentioned|addressed|discussed|specified|stated)
      | (?:could|can|did)\s?(?:not|n['’]t)\s+find
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)


def is_negative(text: str) -> bool:
    return _NEGATION.search(text) is not None


def asserts_absence(text: str) -> bool:
    """Whether it says that the documents lack something, as opposed to saying that they forbid it."""
    return _ABSENCE.search(text) is not None


def denies(quote: str, claim: str) -> bool:
    """Whether `quote` is negative about something that `claim` names, as it must be to stand behind an absence."""
    subject = terms(re.sub(rf"\b(?:{_DOCUMENT}|{_PART})\b", " ", claim, flags=re.IGNORECASE))
    return is_negative(quote) and not set(subject).isdisjoint(terms(quote))
