"""The parties to a contract, by which people name it more often than by its title."""

import re
from collections.abc import Iterable

from dossier.retriever.index.chunk import Chunk
from dossier.retriever.index.scope import Scope
from dossier.retriever.policies.builtin.wording import keywords, opening_name

_OPENING_CHARACTERS = 6000
"""Room for a cover page and a table of contents."""
_CANDIDATES = 20
_PREAMBLE = re.compile(r"(?i)\b(?:agreement|contract|lease|amendment|deed|licen[cs]e)\b.{0,400}?\b(?:between|among)\b")
_PARTIES_CHARACTERS = 800
_NEXT_PARTY = re.compile(r"(?i)\b(?:between|among|and)\b|[&;]|\((?:\d|[a-c]|i+)\)")


def party_words(chunk: Chunk) -> frozenset[str]:
    """The words of the parties' names, where the chunk is a preamble. Their addresses are left out."""
    text = " ".join(chunk.text.split()) if chunk.start <= _OPENING_CHARACTERS else ""
    lists = (text[found.end() : found.end() + _PARTIES_CHARACTERS] for found in _PREAMBLE.finditer(text))
    return keywords(" ".join(opening_name(party) for each in lists for party in _NEXT_PARTY.split(each)))


def preambles(names: Iterable[str], scope: Scope) -> list[Chunk]:
    """Those in which a party has a word of one of the names. Blocking."""
    asked = " ".join(names)
    found = scope.lexical(f"{asked} between", _CANDIDATES) if asked else []
    words = keywords(asked)
    return [chunk for chunk in found if party_words(chunk) & words]
