"""Words that OCR was unsure of prove nothing until someone has looked at the page."""

import re
from collections.abc import Iterator, Sequence

from dossier.answerer.checks.verdict import Doubt, Quote
from dossier.text.words import terms
from dossier.values import mentions_within

_NEGATION = re.compile(
    r"\b(?:no|not|none|nothing|never|neither|nor|nowhere|cannot|without|exclud\w+|disclaim\w*|waive[sd]?)\b|n['’]t\b",
    re.IGNORECASE,
)


def check_recognition(claim: str, quotes: Sequence[Quote]) -> Iterator[Doubt]:
    """For those that are a value, a negation, or a word of the claim."""
    for quote in quotes:
        if not (unsure := _unsure_words(quote)):
            continue
        values, said = mentions_within(quote.source.text, quote.start, quote.end), set(terms(claim))
        for words in unsure:
            in_a_value = any(value.start < words.end and words.start < value.end for value in values)
            if in_a_value or _NEGATION.search(words.text) or not said.isdisjoint(terms(words.text)):
                yield _doubt(words)


def check_verbatim(quotes: Sequence[Quote]) -> Iterator[Doubt]:
    """For words that are given as they stand, every one of which counts."""
    for quote in quotes:
        yield from map(_doubt, _unsure_words(quote))


def _unsure_words(quote: Quote) -> list[Quote]:
    source = quote.source
    spans = source.unsure_in(source.start + quote.start, source.start + quote.end)
    return [Quote(source, max(span.start - source.start, 0), span.end - source.start) for span in spans]


def _doubt(words: Quote) -> Doubt:
    return Doubt("ocr_unsure", f'OCR was unsure of "{words.text}". Check it on the page.', words.text)
