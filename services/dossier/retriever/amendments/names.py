"""When two companies' names, or two titles, are the same."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

LEGAL_FORMS = (
    r"inc|incorporated|corp|corporation|co|company|l\.?l\.?c|l\.?l\.?p|l\.?p|ltda?|limited|p\.?l\.?c|gmbh|ag|kg|se|"
    r"s[./]?a|s\.?a\.?s|s\.?a\.?r\.?l|s\.?p\.?a|s\.?r\.?l|s\.?l|b\.?v|n\.?v|n\.?\s?a|g\.?i\.?e|k\.?k|a/?s|ab"
    r"|oyj?|pt[ey]|bhd"
)
_FORM = re.compile(LEGAL_FORMS)
_SHORT_FORMS = {"incorporated": "inc", "corporation": "corp", "limited": "ltd", "company": "co"}
_EMPTY_IN_TITLES = """
agreement contract the and of for no execution version copy final confidential form original existing prior written
"""
_EMPTY = frozenset(_EMPTY_IN_TITLES.split())
_SPELT_OUT = {
    "msa": "master services agreement",
    "nda": "non disclosure agreement",
    "sow": "statement work",
    "licence": "license",
}
_ACCENTS = re.compile("[\u0300-\u036f]")
_TOKEN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_SHORTEST = re.compile(r"[a-z]{1,2}|the|and")
_STEM = 6
_COMPOUND = 12
"""A word this long keeps more of itself, so that "Wartungsvertrag" is not "Wartung"."""
_MISSPELT = 0.85


@dataclass(frozen=True, slots=True)
class Name:
    words: tuple[str, ...]
    form: str
    """Such as "inc". Empty for a person, or for a company's short name."""
    keys: tuple[str, str]
    """Of the whole and of its first word. A slip in the vowels leaves them the same."""
    stems: tuple[str, ...]

    def resembles(self, other: "Name") -> bool:
        short, long = sorted((self, other), key=lambda name: len(name.words))
        if short.words == long.words or (not short.form and short.words == long.words[: len(short.words)]):
            return True
        one, two = "".join(self.words), "".join(other.words)
        return self.keys[0] == other.keys[0] and SequenceMatcher(None, one, two).ratio() >= _MISSPELT


@lru_cache(4096)
def read_name(written: str) -> Name:
    words = [word for word in _words(written) if word not in ("the", "and")]
    form = ""
    while len(words) > 1 and _FORM.fullmatch(words[-1]):
        last = words.pop()
        form = form or _SHORT_FORMS.get(last, last)
    own = tuple(word.removesuffix("s") if len(word) > 3 else word for word in words)
    return Name(own, form, (_consonants(own), _consonants(own[:1])), tuple(stems(" ".join(own))))


def title_words(title: str, names: Iterable[Name]) -> tuple[str, ...]:
    """Those that tell it from other titles. A heading often has the parties' names in it, and a citation does not."""
    words = [part for word in _words(title) for part in _SPELT_OUT.get(word, word).split()]
    stems = [word.removesuffix("s")[:_STEM] for word in words if word not in _EMPTY and not _FORM.fullmatch(word)]
    joined = f" {' '.join(stems)} "
    for name in names:
        joined = joined.replace(f" {' '.join(word[:_STEM] for word in name.words)} ", " ")
    return tuple(word.lstrip("0") for word in joined.split() if not re.fullmatch(r"(?:19|20)\d\d|v\d+", word))


def stems(text: str) -> list[str]:
    """The beginnings of its words, which an ending in most languages leaves the same. A Han character is a word."""
    words = (part for word in _TOKEN.findall(_plain(text)) for part in _SPELT_OUT.get(word, word).split())
    kept = (word.removesuffix("s") for word in words if not _SHORTEST.fullmatch(word))
    return [word if word.isdigit() else word[: _STEM if len(word) < _COMPOUND else _COMPOUND - 2] for word in kept]


def phrase(words: Iterable[str]) -> str:
    """With a space at each end, so that `in` finds only whole words."""
    return f" {' '.join(words)} "


def title_phrase(title: str, names: Sequence[Name]) -> str:
    """A heading as others would cite it: without its parties, year and version. Blank where that leaves "Agreement"."""
    words = phrase(stems(re.sub(r"\([^()]*\)|№.*|\b(?:19|20)\d\d\b|\b(?i:v|version )\d+(?:\.\d+)*", "", title)))
    for name in names:
        words = words.replace(phrase(name.stems), " ")
    kept = [word for word in words.split() if not _FORM.fullmatch(word) and word not in ("limite", "draft")]
    return phrase(kept if title_words(title, names) else [])


def _plain(text: str) -> str:
    folded = text.casefold()
    return folded if folded.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", folded))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"[.'/]", "", _plain(text)))


def _consonants(words: tuple[str, ...]) -> str:
    joined = "".join(words)
    return joined[:1] + re.sub("[aeiouy]", "", joined[1:])
