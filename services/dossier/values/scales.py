"""The words that multiply a numeral: "million", "k", "Mio.", "万"."""

import re
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from math import prod

from dossier.text.languages import locales
from dossier.values.numerals import WORD_END, read_numeral
from dossier.values.units import CODES, PADDING, any_of, unit_after

_LONG = {"hundred": 2, "thousand": 3, "lakh": 5, "lac": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
_SHORT = {"k": 3, "m": 6, "mm": 6, "mn": 6, "cr": 7, "b": 9, "bn": 9, "tn": 12}
# They multiply each other: 5千万 is fifty million.
_SIGNS = {"十": 1, "百": 2, "백": 2, "千": 3, "천": 3} | dict(
    zip("万萬만亿億억兆조", (4, 4, 4, 8, 8, 8, 12, 12), strict=True)
)
_MOST_PARTS = 4


def _foreign() -> tuple[dict[str, set[int]], set[str]]:
    """Each word's powers of ten, and the words of languages that write a decimal comma."""
    powers, with_comma = defaultdict(set, {"tsd": {3}, "mill": {6}}), {"tsd"}
    for locale in locales():
        for patterns in (each for length in locale.compact_decimal_formats.values() for each in length.values()):
            for size, pattern in patterns.items():
                word = " ".join(re.sub("[0'.\u200f]", "", pattern.pattern).lower().split())
                if "0" in pattern.pattern and len(word) > 1 and word.removesuffix("s") not in _LONG | _SHORT:
                    powers[word].add(len(size) - pattern.pattern.count("0"))
                    with_comma |= {word} if locale.number_symbols["latn"]["decimal"] == "," else set()
    # Two Latin letters are too often something else, as in "$5 mi".
    return {
        word: each for word, each in powers.items() if len(word) > 2 or word == "md" or not word.isascii()
    }, with_comma


_FOREIGN, _DECIMAL_COMMA = _foreign()
_FOREIGN_WORD = rf"(?i:{any_of(word for word in _FOREIGN if word[0] not in _SIGNS)})(?![A-Za-zÀ-ӿ])"
# A 401k is a pension plan.
_AFTER = re.compile(rf"\)?{PADDING}-?(?P<word>(?ai:{any_of(_LONG)}))s?{WORD_END}|(?<!40[13])(?P<k>[kK]){WORD_END}")
_AFTER_MONEY = re.compile(rf"[ \u00a0]?(?P<word>(?ai:{any_of(_SHORT)})){WORD_END}")
_AFTER_ABROAD = re.compile(rf"\s?(?:(?P<signs>[{''.join(_SIGNS)}]{{1,3}})|(?P<word>{_FOREIGN_WORD})(?P<stop>\.)?)")
_IN_A_HEADER = re.compile(
    rf"\b(?P<long>(?ai:{any_of(_LONG)}))[sS]?\b|(?:[$€£]|\b(?:{any_of(CODES)}) )(?P<short>(?ai:{any_of(_SHORT)}))\b"
    rf"|(?<![\d,.])000s?\b|(?<!\w)(?P<foreign>{_FOREIGN_WORD})|(?P<signs>[{''.join(_SIGNS)}]{{1,3}})(?=\s?[元円원美])"
)
_NEXT_PART = re.compile(r" ?(?=\d)")
_ABBREVIATION = 4


@dataclass(frozen=True)
class Scale:
    end: int
    factor: int = 1
    other_factor: int | None = None
    """Where languages disagree: "mil" is a thousand in Spanish, and a million in Czech."""
    decimal_comma: bool = False
    rest: Decimal = Decimal()
    """The smaller parts that follow, as in 1億5000万 and "2 million 500 thousand"."""


def scale_after(text: str, position: int, *, money: bool, parts: int = _MOST_PARTS) -> Scale:
    """What multiplies the numeral that ends at `position`. `money` says that a currency leads it."""
    scale = _word_after(text, position, money)
    gap = _NEXT_PART.match(text, scale.end) if scale.factor > 1 and parts else None
    if not (gap and (numeral := read_numeral(text, gap.end()))):
        return scale
    part = scale_after(text, numeral.end, money=False, parts=parts - 1)
    rest = numeral.amount * part.factor + part.rest
    # In 2千5百万 the 万 is of both parts.
    if not gap[0] and scale.factor < 10_000 <= part.factor:
        return Scale(part.end, scale.factor * 10 ** ((len(str(part.factor)) - 1) // 4 * 4), rest=rest)
    if rest >= scale.factor or (gap[0] and part.factor == 1):
        return scale
    return Scale(part.end, scale.factor, scale.other_factor, scale.decimal_comma, rest)


def scale_named(header: str) -> int:
    """The multiplier in a header such as "Revenue (in thousands)", "$m", "€000" or "Mio. EUR"."""
    for match in _IN_A_HEADER.finditer(header):
        if match["signs"]:
            return _of_signs(match["signs"])
        if not match["foreign"]:
            return int(10 ** (_LONG | _SHORT)[(match["long"] or match["short"] or "thousand").lower()])
        powers = _powers(match["foreign"])
        if len(powers) == 1 and (len(match["foreign"]) > _ABBREVIATION or _beside_a_currency(header, match.end())):
            return int(10 ** min(powers))
    return 1


def _word_after(text: str, position: int, money: bool) -> Scale:
    """A short word counts only beside a currency: "5m" and "5 bin" are no amounts."""
    if (short := _AFTER_MONEY.match(text, position)) and (money or _beside_a_currency(text, short.end())):
        return Scale(short.end(), 10 ** _SHORT[short["word"].lower()])
    if english := _AFTER.match(text, position):
        return Scale(english.end(), 10 ** _LONG[(english["word"] or "thousand").lower()])
    if not (match := _AFTER_ABROAD.match(text, position)):
        return Scale(position)
    if match["signs"]:
        return Scale(match.end(), _of_signs(match["signs"]))
    word, powers = match["word"], _powers(match["word"])
    is_short = len(word) <= _ABBREVIATION
    end = match.end() if is_short else match.end("word")
    if not powers or (is_short and word.isascii() and not (money or match["stop"] or _beside_a_currency(text, end))):
        return Scale(position)
    return Scale(end, 10 ** min(powers), 10 ** max(powers) if len(powers) > 1 else None, word.lower() in _DECIMAL_COMMA)


def _powers(word: str) -> set[int]:
    return _FOREIGN.get(" ".join(word.lower().split()), set())


def _of_signs(signs: str) -> int:
    return int(prod(10 ** _SIGNS[sign] for sign in signs))


def _beside_a_currency(text: str, position: int) -> bool:
    after = unit_after(text, position + text.startswith(".", position))
    return after is not None and after[0].kind == "money"
