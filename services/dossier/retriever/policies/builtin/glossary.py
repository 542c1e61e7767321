"""How contracts and policies define their terms."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest

from dossier.retriever.index.chunk import Chunk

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
_NAMING = re.compile(rf"{_OPEN}({_TERM}){_CLOSE}\)")
_LONGEST_DEFINITION = 500
_PATTERN_CHARACTERS = 600


@dataclass(frozen=True)
class Definition:
    term: str
    text: str
    chunk: Chunk
    in_passing: bool = False
    """A short name given in brackets, which holds only in its own document."""


def definitions(chunk: Chunk) -> list[Definition]:
    """`"X" means ...` runs to the next definition or paragraph, and `... (the "X")` from the start of its sentence."""
    found = []
    matches = list(_DEFINING.finditer(chunk.text))
    for match, following in zip_longest(matches, matches[1:]):
        text = chunk.text[match.start() : following.start() if following else None][:_LONGEST_DEFINITION]
        paragraph = re.split(r"(?<=\.)\s*\n\s*\n", text)[0]
        found.append(Definition((match[1] or match[2]).strip(), " ".join(paragraph.split()), chunk))
    for match in _NAMING.finditer(chunk.text):
        sentence = re.split(r"\.\s", chunk.text[max(0, match.start() - _LONGEST_DEFINITION) : match.end()])[-1]
        found.append(Definition(match[1].strip(), " ".join(sentence.split()), chunk, in_passing=True))
    return found


def definition_pattern(terms: Iterable[str]) -> str:
    """Finds where any of the terms is defined, as many of them as fit in a pattern."""
    either = ""
    for term in terms:
        if len(either) + len(use_pattern(term)) < _PATTERN_CHARACTERS:
            either += f"|{use_pattern(term)}"
    return rf"(?:{either[1:]})(?:{_CLOSE}+(?:[^\n.]{{0,40}} {_MEANS}|[:)]| (?:is|are|includes?)\b)| {_MEANS})"


def use_pattern(term: str) -> str:
    """Finds the term in the singular or the plural, and across a line break."""
    return r"\s+".join(map(re.escape, root(term).split())) + "(?:ies|y|s)?"


def root(term: str) -> str:
    """What its singular and its plural both begin with."""
    return re.sub(r"(?<=\w{3})(?:ies|y|s)$", "", term)
