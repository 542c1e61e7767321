"""The words and signs around a numeral that give it a unit or a scale."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache

from babel import Locale
from babel.core import get_global
from babel.numbers import get_currency_name, get_currency_precision, get_territory_currencies

from dossier.answerer.values.numerals import SPACE, WORD_END
from dossier.answerer.values.value import DOLLAR, Kind, Value


@dataclass(frozen=True)
class Unit:
    kind: Kind
    name: str
    factor: Decimal = Decimal(1)


def _spelling(text: str) -> str:
    return re.sub(r"[\s.\-]", "", text).casefold()


def _any_of(spellings: Iterable[str]) -> str:
    longest_first = sorted(spellings, key=len, reverse=True)
    return "|".join(r"[\s-]{0,80}+".join(map(re.escape, spelling.split())) for spelling in longest_first)


# In a clause set in capitals, these codes are far more often English words.
_CODES = {code for territory in get_global("territory_currencies") for code in get_territory_currencies(territory)} - {
    "ALL",
    "CUP",
    "TOP",
}
DOLLARS = {code for code in _CODES if "dollar" in get_currency_name(code, locale="en").lower()}

_SIGNS = {
    **{sign: code for code, sign in Locale("en").currency_symbols.items() if code in _CODES},
    **{code: code for code in _CODES},
    **{f"{code}{gap}$": code for code in DOLLARS for gap in ("", " ")},
    "$": DOLLAR,
    "US $": "USD",
    "U.S. $": "USD",
    "C$": "CAD",
    "CDN $": "CAD",
    "Cdn $": "CAD",
    "AU$": "AUD",
    "S$": "SGD",
    "RMB": "CNY",
    "RMB ¥": "CNY",
    "Rs": "INR",
    "Rs.": "INR",
    "Euro": "EUR",
    "₽": "RUB",
    "₺": "TRY",
}
_CURRENCY_NAMES = {
    **{get_currency_name(code, count, "en"): code for code in _CODES for count in (1, 2)},
    **{
        f"{name}{plural}": code
        for name, code in {
            "dollar": DOLLAR,
            "U.S. dollar": "USD",
            "United States dollar": "USD",
            "pound": "GBP",
            "rupee": "INR",
        }.items()
        for plural in ("", "s")
    },
    "pounds sterling": "GBP",
    "sterling": "GBP",
    "yen": "JPY",
    "yuan": "CNY",
    "renminbi": "CNY",
}
_PERIODS = {
    "year": ["year", "yr", "anniversary"],
    "quarter": ["quarter"],
    "month": ["month"],
    "week": ["week", "wk", "work week"],
    "day": ["day"],
    "hour": ["hour", "hr"],
    "minute": ["minute", "min"],
    "second": ["second", "sec"],
    "business day": ["business day", "working day", "work day", "week day", "banking day"],
    "business hour": ["business hour", "working hour"],
    "trading day": ["trading day"],
}
_MEASURES = {
    "KB": ["kilobyte"],
    "MB": ["megabyte"],
    "GB": ["gigabyte"],
    "TB": ["terabyte"],
    "mg": ["milligram"],
    "kg": ["kilogram"],
    "lb": ["lbs"],
    "mm": ["millimetre", "millimeter"],
    "cm": ["centimetre", "centimeter"],
    "km": ["kilometre", "kilometer"],
    "metre": ["meter"],
    "mile": [],
    "tonne": ["metric ton"],
    "ton": [],
    "ft": ["foot", "feet"],
    "inch": ["inches"],
    "ml": ["millilitre", "milliliter"],
    "litre": ["liter"],
    "gallon": [],
    "ms": ["millisecond"],
    "°C": ["° C", "degrees Celsius"],
    "°F": ["° F", "degrees Fahrenheit"],
    **{name: [] for name in ("psi", "kPa", "Nm", "kW", "kWh", "MW", "MWh", "Hz", "MHz", "GHz", "Mbps", "Gbps", "rpm")},
}
_SINGULARS = {
    **{word: Unit("duration", name) for name, words in _PERIODS.items() for word in words},
    **{word: Unit("number", name) for name, words in _MEASURES.items() for word in (name, *words)},
    **dict.fromkeys(["%", "％", "per cent", "per centum", "percentage point"], Unit("percent", "%")),
    **dict.fromkeys(["basis point", "bp"], Unit("percent", "%", Decimal("0.01"))),
    **dict.fromkeys(["cent", "¢"], Unit("money", DOLLAR, Decimal("0.01"))),
    "fortnight": Unit("duration", "week", Decimal(2)),
    "pence": Unit("money", "GBP", Decimal("0.01")),
}
_WORDS = {
    **_SINGULARS,
    **{f"{word}s": unit for word, unit in _SINGULARS.items()},
    **{name: Unit("money", code) for name, code in _CURRENCY_NAMES.items()},
}
_UNITS = {
    _spelling(text): unit
    for text, unit in [*((sign, Unit("money", code)) for sign, code in _SIGNS.items()), *_WORDS.items()]
}

_PADDING = rf"[*_]{{0,3}}+(?:</?\w{{1,8}}>)?{SPACE}[*_]{{0,3}}+"
_QUALIFIERS = (
    "calendar|consecutive|successive|continuous|additional|further|full|whole|complete|clear|more|extra|paid|unpaid"
    "|contract|fiscal|financial|rolling|vacation|sick|holiday|annual|personal|leave|PTO|subsequent|preceding|prior"
    "|immediately|following|succeeding|lease|licen[cs]e|renewal|or more|or fewer|or less"
)
_UNIT = rf"(?P<unit>(?ai:{_any_of(_WORDS)})|{_any_of(_SIGNS)})(?:(?<![A-Za-z])|{WORD_END})"
_AFTER = re.compile(
    rf"(?:\+|[.,][-–]|{SPACE}[)\]])?{_PADDING}(?:[-‐‑–]{SPACE})?(?i:(?:{_QUALIFIERS}),?[\s-]++){{0,3}}{_UNIT}"
    # A sign that is followed by digits belongs to them: "2024 $500".
    r"(?!(?<=[$€£¥])\s?\d|(?<=[A-Z]{3})\s?\d)"
)
_BEFORE = re.compile(rf"(?:(?<![A-Za-z])|(?=[^A-Za-z]))(?P<unit>{_any_of(_SIGNS)}){_PADDING}\[?(?P<minus>[-−])?\Z")
_ANYWHERE = re.compile(rf"(?<![A-Za-z]){_UNIT}")
_LOOK_BACK = 24

_SCALES = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
_SHORT_SCALES = {"k": 3, "m": 6, "mm": 6, "mn": 6, "mio": 6, "b": 9, "bn": 9, "mrd": 9}
# A 401k is a pension plan.
_SCALE = re.compile(rf"\)?{_PADDING}-?((?ai:{_any_of(_SCALES)}))s?{WORD_END}|(?<!40[13])([kK]){WORD_END}")
_MONEY_SCALE = re.compile(rf" ?((?ai:{_any_of(_SHORT_SCALES)})){WORD_END}(?:(?<=Mio|Mrd)\.)?")
_HEADER_SCALE = re.compile(
    rf"\b({_any_of(_SCALES)})s?\b|(?:[$€£]|\b(?-i:{_any_of(_CODES)}) )({_any_of(_SHORT_SCALES)})\b"
    r"|(?<![\d,.])000s?\b",
    re.I | re.A,
)
_THREE_AFTER_A_POINT = re.compile(r"(?<![\d.,])[1-9]\d{0,2}\.\d{3}(?![\d.,]?\d)")
_DECIMAL_POINT_CURRENCIES = {DOLLAR, *DOLLARS, "GBP"}


def unit_after(text: str, position: int) -> tuple[Unit, int] | None:
    """The unit that follows a numeral, and where it ends."""
    match = _AFTER.match(text, position)
    return (_UNITS[_spelling(match["unit"])], match.end()) if match else None


def currency_before(text: str, position: int, floor: int) -> tuple[Unit, int] | None:
    """The currency that leads a numeral, and where it starts, no earlier than `floor`."""
    match = _BEFORE.search(text, max(floor, position - _LOOK_BACK), position)
    return (_UNITS[_spelling(match["unit"])], match.start()) if match else None


def scale_after(text: str, position: int, *, money: bool) -> tuple[int, int]:
    """The multiplier that follows a numeral, and where it ends. "5m" is five million only beside a currency."""
    match = _SCALE.match(text, position)
    if short := _MONEY_SCALE.match(text, position):
        after = unit_after(text, short.end())
        match = short if money or (after and after[0].kind == "money") else match
    return (_multiplier(match), match.end()) if match else (1, position)


def with_european_thousands(value: Value) -> Value:
    """ "EUR 1.500" is 1,500, since a price has no third decimal of zero. "EUR 1.459" may be either."""
    if value.kind != "money" or value.unit in _DECIMAL_POINT_CURRENCIES or get_currency_precision(value.unit or "") > 2:
        return value
    digits = _THREE_AFTER_A_POINT.search(value.text)
    if not digits or value.amount is None or abs(value.amount) != Decimal(digits[0]):
        return value
    if digits[0].endswith("0"):
        return replace(value, amount=value.amount * 1000)
    return replace(value, other_amount=value.amount * 1000)


@lru_cache(maxsize=256)
def units_named(header: str) -> tuple[Unit, ...]:
    """The units in a header such as "Fee (EUR)"."""
    return tuple(_UNITS[_spelling(match["unit"])] for match in _ANYWHERE.finditer(header))


def scale_named(header: str) -> int:
    """The multiplier in a header such as "Revenue (in thousands)", "$m" or "€000"."""
    match = _HEADER_SCALE.search(header)
    return _multiplier(match) if match else 1


def _multiplier(match: re.Match[str]) -> int:
    word = match[match.lastindex].lower() if match.lastindex else "thousand"
    return int(10 ** (_SCALES | _SHORT_SCALES)[word])
