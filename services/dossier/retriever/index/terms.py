"""How text becomes the terms of the lexical index.

Words are split at every mark, so "clause 12.3(b)" is found by "12.3" too. What a query wrote as one piece, such as
`12.3(b)`, `PPR-9087` or two neighbouring Chinese characters, is also looked up as a phrase.
"""

import re
import unicodedata
from itertools import pairwise

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: scripts whose words are not set apart by spaces alone.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
# Left to normalisation, "Acme™" and "days¹" would each become one word. A model may write a lone surrogate.
_SEPARATORS = re.compile("[™℠ºª¹²³⁰⁴-⁹\ud800-\udfff]")
# Accents, Hebrew and Arabic vowel points, soft hyphens and zero-width joiners.
_IGNORED = re.compile("[\u0300-\u036f\u05b0-\u05bc\u064b-\u0652\u00ad\u200c\u200d\u2060]")
_COMPOUND = re.compile(r"(?<![^\W_])[^\W_]++(?:(?:[-‐‑–./_:,@&#]|\)?\(|\)\s\()[^\W_]++)+")
_LONGEST_TERM = 128


def _builder(*filters: Filter) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for step in (Filter.remove_long(_LONGEST_TERM), Filter.lowercase(), Filter.ascii_fold(), *filters):
        builder = builder.filter(step)
    return builder.filter(Filter.stemmer("english")).build()


def analyzer() -> TextAnalyzer:
    """For folded text. It keeps stop words, since the "a" of `4.1(a)` is one."""
    return _builder()


def fold(text: str) -> str:
    """One spelling for what looks the same, with each character of an unspaced script as a word of its own."""
    return text if text.isascii() else _UNSPACED_RUN.sub(lambda run: f" {' '.join(run[0])} ", _normalise(text))


def terms(text: str) -> list[str]:
    """The terms to look up for `text`, in order: without stop words, unless it has no others."""
    folded = fold(text)
    return _builder(Filter.stopword("english")).analyze(folded) or analyzer().analyze(folded)


def phrases(text: str) -> list[list[str]]:
    """The runs of terms that `text` wrote as one piece."""
    analyze = analyzer().analyze
    found = [analyze(compound) for compound in _COMPOUND.findall(fold(text))]
    for run in _UNSPACED_RUN.findall(_normalise(text)):
        found += [list(pair) for pair in pairwise(analyze(fold(run)))]
    return [phrase for phrase in found if len(phrase) > 1]


def _normalise(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", _SEPARATORS.sub(" ", text))
    return unicodedata.normalize("NFC", _IGNORED.sub("", decomposed))
