"""Find a gold quote in a stored document.

A quote is copied from the file, and the stored text has lost its markup. So where the exact words are missing, only
letters and digits are compared. That is too lax for a citation, and right for saying where a label points.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from html import unescape

_MARKUP_OR_WORD = re.compile(
    r"</?[A-Za-z][\w-]*(?:\s[^<>]{0,500})?/?>"  # a tag
    r"|\]\([^()\s]{0,2000}(?: \"[^\"]{0,200}\")?\)"  # a link's target
    r"|(?P<entity>&#?\w{2,8};)|(?P<word>[^\W_]+)"
)


def places_of(quote: str, text: str) -> list[tuple[int, int]]:
    """Every place where `quote` stands in `text`."""
    if exact := [(start, start + len(quote)) for start in _starts(quote, text)]:
        return exact
    (letters, _), (text_letters, origins) = _letters(quote), _letters(text)
    return [(origins[start], origins[start + len(letters) - 1] + 1) for start in _starts(letters, text_letters)]


def _starts(part: str, text: str) -> Iterator[int]:
    return (match.start() for match in re.finditer(re.escape(part), text) if part)


@lru_cache(maxsize=4)
def _letters(text: str) -> tuple[str, list[int]]:
    """The letters and digits of `text`, folded, and where each came from."""
    letters: list[str] = []
    origins: list[int] = []
    for match in _MARKUP_OR_WORD.finditer(text):
        for position, character in enumerate(match["word"] or unescape(match["entity"] or ""), match.start()):
            folded = [part for part in unicodedata.normalize("NFKD", character).casefold() if part.isalnum()]
            letters += folded
            origins += [position] * len(folded)
    return "".join(letters), origins
