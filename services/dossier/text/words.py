"""The words of a text that carry its subject."""

import re
import unicodedata

import Stemmer

_COMMON = """
a about after again all also am an and any are as at be been before being between both but by can could did do does
doing during each for from get gets had happen happens has have having he her here his how i if in into is it its many
may me might more most much must my no nor not of on only or other our out own s same shall she should so some such t
than that the their them then there these they this those through to under up us was we were what when where whether
which while who whom whose why will with would you your
"""
_STOP_WORDS = frozenset(_COMMON.split())
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]+(?:[.-]\d+)*)")
_ACCENT = re.compile("[\u0300-\u036f]")


def terms(text: str) -> list[str]:
    """English stems without the commonest words. A script without spaces gives pairs of characters."""
    plain = _ACCENT.sub("", unicodedata.normalize("NFD", text.casefold()))
    words = [pair or word for pair, word in _WORD.findall(plain) if word not in _STOP_WORDS]
    return list(Stemmer.Stemmer("english", 0).stemWords(words))
