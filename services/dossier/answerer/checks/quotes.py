"""Find a quote in its source. Whitespace and typography are forgiven; a word, a digit or a capital is not."""

import re
import unicodedata
from collections.abc import Iterator

_PLAIN = str.maketrans(
    {
        **dict.fromkeys('"‘’‚‛′ʼ“”„‟″«»‹›', "'"),
        **dict.fromkeys("‐‑‒–—―−", "-"),
        **{character: unicodedata.normalize("NFKC", character) for character in "…ﬀﬁﬂﬃﬄﬅﬆ"},
        # Full-width forms. NFKC as a whole would also turn 10² into 102.
        **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F) if code != 0xFF02},
    }
)
_INVISIBLE = "\u00ad\u200b\u200c\u200d\u2060\ufeff"
_EMPHASIS = "*_`"
_INSIDE_A_NUMBER = re.compile(r"(?<=\d[.,])\d|(?<=\d)[.,]?\d")
_NEGATING_START = re.compile(r"\b(?:non[-‐‑–\s]?|un|i[nmlr]|dis|mis|anti-?|n)\Z", re.IGNORECASE)
_NEGATING_END = re.compile(r"(?<=\w)(?:not|n?['’]t|less)\b", re.IGNORECASE)


def find_quote(quote: str, text: str) -> tuple[int, int] | None:
    """Where `quote` stands in `text`. Of several places, the first that cuts into no word or number.

    A cut into a number is left to the value check, which names the value.
    """
    quote, first = quote.strip(), None
    if not any(character.isalnum() for character in quote):
        return None
    for start, end in _places(quote, text):
        if _changes_a_word(text, start, end):
            continue
        if not cuts_a_token(text, start, end):
            return start, end
        first = first or (start, end)
    return first


def cuts_a_token(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` begins or ends inside a word or a number."""
    return any(_is_inside_a_word(text, edge) or _INSIDE_A_NUMBER.match(text, edge) for edge in (start, end))


def _changes_a_word(text: str, start: int, end: int) -> bool:
    """As "lawful" out of "unlawful" does, or "can" out of "cannot". A passage with a ragged edge doesn't."""
    negated = text[start].isalpha() and _NEGATING_START.search(text, max(start - 5, 0), start)
    if negated or _NEGATING_END.match(text, end):
        return True
    return text[start:end].isalpha() and cuts_a_token(text, start, end)


def _is_inside_a_word(text: str, position: int) -> bool:
    """Scripts without capitals are left out: many put no spaces between words. "feesThe" lost its space in a PDF."""
    pair = text[max(position - 1, 0) : position + 1]
    cased = len(pair) == 2 and all(letter.islower() or letter.isupper() for letter in pair)
    return cased and not (pair[0].islower() and pair[1].isupper())


def _places(quote: str, text: str) -> Iterator[tuple[int, int]]:
    for start in _occurrences(quote, text):
        yield start, start + len(quote)
    (folded_quote, _), (folded_text, origins) = _fold(quote), _fold(text)
    for start in _occurrences(folded_quote, folded_text):
        end = start + len(folded_quote)
        # "cafe" does not stand in "café".
        if not (end < len(folded_text) and unicodedata.combining(folded_text[end])):
            yield origins[start], origins[end - 1] + 1


def _occurrences(part: str, text: str) -> Iterator[int]:
    position = -1
    while (position := text.find(part, position + 1)) >= 0:
        yield position


def _fold(text: str) -> tuple[str, list[int]]:
    """The text in plain typography, and for each of its characters the place in `text` that it came from."""
    folded: list[str] = []
    origins: list[int] = []
    gap = False
    for position, original in enumerate(text):
        if original.isspace() or original in _EMPHASIS:
            gap = True
        elif original not in _INVISIBLE:
            plain = unicodedata.normalize("NFD", original.translate(_PLAIN))
            if plain == "-" and folded[-1:] == ["-"]:
                continue  # A dash is often typed as two hyphens.
            # Only a space between words means anything: "not able" is not "notable", but "5 %" is "5%".
            if gap and folded and _is_spaced(folded[-1]) and _is_spaced(plain[0]):
                plain = " " + plain
            gap = False
            folded += plain
            origins += [position] * len(plain)
    return "".join(folded), origins


def _is_spaced(character: str) -> bool:
    """Whether it is part of a word, in a script that puts spaces between words."""
    in_word = character.isalnum() or unicodedata.combining(character) > 0
    return in_word and unicodedata.east_asian_width(character) != "W"
