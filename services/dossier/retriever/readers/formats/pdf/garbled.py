"""Finds the fonts whose letters have the wrong codes, so that `The` on the page is `7KH` in the file.

No language is assumed. Such words can't be spoken, and they are not as wide as their letters would make them.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from liteparse.types import TextItem, WordBox
from PIL import ImageFont

from dossier.retriever.readers.completeness import words_of
from dossier.retriever.readers.ocr.scan import Scan

_SAMPLE_WORDS = 40
_LEAST_LETTERS = 30
_SPOKEN = 0.52
"""The share of a real text's characters that is at least in words which can be spoken."""
_FIT = 0.65
"""The correlation between real and expected widths that shows the letters to be what their codes say."""
_FIGURE = re.compile(r"^\W*\d+\W*$|\d[\d.,/]\d|([-._=*·…])\1\1|\.[a-z]{3}")
"""Or a part number, an address or a line of dots."""
_HAN = re.compile("[\u3400-\u9fff]")
_LETTERS = re.compile(r"[^\x00-@\[-`{-\xbf\ue000-\uf8ff\ufffd]{2,}")
_UNSPOKEN = re.compile(r"(?i:[b-df-hj-np-tv-xz]{4}|^[b-df-hj-np-tv-xz]+$)|[\xc0-\u024f]{3}")
"""Consonants or accented letters in a row."""


def is_garbled(items: Sequence[TextItem], scan: Callable[[], Scan], verdicts: dict[str | None, bool]) -> bool:
    """Codes in a typewriter's font look garbled too, so OCR decides, on the first page that puts a font in doubt."""
    fonts: dict[str | None, list[WordBox]] = defaultdict(list)
    for item in items:
        if len(words := fonts[item.font_name]) < _SAMPLE_WORDS and not item.rotation:
            words += (word for word in item.words if len(word.text) > 2 and not _FIGURE.search(word.text))
    for font, words in fonts.items():
        sample = " ".join(word.text for word in words)
        letters, least = len(sample) - len(words), 1 if verdicts.get(font) else _LEAST_LETTERS
        if letters >= least and _spoken(sample, words) < _SPOKEN * letters and not _fits(words):
            if font not in verdicts:
                read = scan()
                seen = "".join(words_of(" ".join(line.text for line in read.lines)))
                found = sum(len(word) for word in words_of(sample) if len(word) > 1 and word in seen)
                verdicts[font] = bool(read.width) and found < letters / 3  # With no width, it is still to be made.
            if verdicts[font]:
                return True
    return False


def _spoken(text: str, words: Sequence[WordBox]) -> int:
    """How many of its letters. None of Chinese characters that are far from square."""
    if len(_HAN.findall(text)) * 0.6 > sum(word.width / (word.height or 1) for word in words):
        return 0
    return sum(len(part) for part in _LETTERS.findall(text) if not _UNSPOKEN.search(part))


def _fits(words: Sequence[WordBox]) -> bool:
    widths = np.array([(word.width / (word.height or 1), sum(map(_width, word.text))) for word in words]).T
    with np.errstate(all="ignore"):
        return len(words) > 3 and np.corrcoef(widths / [len(word.text) for word in words])[0, 1] > _FIT


@cache
def _width(letter: str) -> float:
    """In Pillow's font. An `i` is narrow and an `m` wide in any other too, but for a typewriter's."""
    return ImageFont.load_default(100).getlength(unicodedata.normalize("NFD", letter)[0])
