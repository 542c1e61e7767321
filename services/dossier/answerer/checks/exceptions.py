"""A rule that is quoted up to its exception or condition, and then stated without it."""

import re
from collections.abc import Iterator

from dossier.answerer.checks.verdict import Doubt, Verdict
from dossier.text.sentences import sentence_around
from dossier.text.words import terms

_EXCEPTION = re.compile(
    r"[\s,;(]{0,20}+(?P<words>(?:except|unless|save|other than|excluding|but (?:only|not)"
    r"|provided(?:,? however)?,? that|on condition|(?:so|as) long as|only when"
    r"|without (?:\S+ ){0,5}?(?:consent|approval)"
    r"|(?:only )?(?:if(?! any)|where|to the extent|in the event|subject to(?! (?:the terms|this))))\b.*)",
    re.I | re.S,
)
_HEDGE = re.compile(
    r"\b(?:except\w*|unless|save|apart|other than|exclud\w+|but|though|although|if|when|where|provided|as long"
    r"|subject to|only|general(?:ly)?|normally|usually|ordinarily|as a rule|by default|in principle|most)\b",
    re.I,
)
_SHOWN = 200


def check_exceptions(verdict: Verdict) -> Iterator[Doubt]:
    """The entailment model lets such a claim pass, unless it adds an "always"."""
    claim = verdict.statement.text
    for quote in verdict.quotes if not _HEDGE.search(claim) else ():
        text = quote.source.text
        if not (cut := _EXCEPTION.match(text, quote.end, sentence_around(text, quote.start, quote.end)[1])):
            continue
        is_quoted = any(
            other.source is quote.source and quote.end <= other.start < cut.end() for other in verdict.quotes
        )
        own_words = set(terms(cut["words"])) - set(terms(quote.text))
        if not is_quoted and len(own_words.intersection(terms(claim))) < min(2, len(own_words)):
            words = " ".join(cut["words"].split())[:_SHOWN]
            yield Doubt("exception_dropped", f'Its quote stops before "{words}"', words, arguable=True)
