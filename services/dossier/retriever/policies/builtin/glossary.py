"""How contracts and policies define their terms."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest

from dossier.retriever.corpus.chunk import Chunk

# These pieces serve both Python's `re` and grep's RE2.
_OPEN = r"[\"“‘«*]"
_CLOSE = r"[\"”’»*]"
_MEANS = r"(?:shall |will )?(?:means?|ha(?:s|ve) the meanings?|refers? to|(?:is|are|be) defined as)\b"
_TERM = r"[A-ZÀ-Þ][\w&/’' -]{1,60}?"
_DEFINING = re.compile(
    rf"{_OPEN}({_TERM}){_CLOSE}{{1,3}}(?:[^\n.]{{0,40}}? {_MEANS}|:| (?:is|are|includes?)\b)"
    rf"|^(?:[\d.]+ |\(\w\) |- )?((?:[A-Z][\w-]* ){{1,5}}){_MEANS}",
    re.MULTILINE,
)
_LONGEST_DEFINITION = 500
_PATTERN_CHARACTERS = 600


@dataclass(frozen=True)
class Definition:
    term: str
    text: str
    chunk: Chunk


def definitions(chunk: Chunk) -> list[Definition]:
    """Each runs to the next one, or to the end of its paragraph."""
    found = []
    matches = list(_DEFINING.finditer(chunk.text))
    for match, following in zip_longest(matches, matches[1:]):
        text = chunk.text[match.start() : following.start() if following else None][:_LONGEST_DEFINITION]
        paragraph = re.split(r"(?<=\.)\s*\n\s*\n", text)[0]
        found.append(Definition((match[1] or match[2]).strip(), " ".join(paragraph.split()), chunk))
    return found


def definition_pattern(terms: Iterable[str]) -> str:
    """Finds where any of the terms is defined, as many of them as fit in a pattern."""
    either = ""
    for term in terms:
        if len(either) + len(use_pattern(term)) < _PATTERN_CHARACTERS:
            either += f"|{use_pattern(term)}"
    return rf"(?:{either[1:]})(?:{_CLOSE}+(?:[^\n.]{{0,40}} {_MEANS}|:| (?:is|are|includes?)\b)| {_MEANS})"


def use_pattern(term: str) -> str:
    """Finds the term in the singular or the plural, and across a line break."""
    stem = re.sub(r"(?<=\w{3})(?:ies|y|s)$", "", term)
    return r"\s+".join(map(re.escape, stem.split())) + "(?:ies|y|s)?"
