"""The languages whose months, scale words and currency names are known. Babel has the words."""

from functools import cache

from babel import Locale

_CODES = "de fr es it pt nl pl sv da nb fi cs sk ro hu tr ru uk el id vi hi zh zh_Hant ja ko ar he th"


@cache
def locales() -> list[Locale]:
    """All but English, which has rules of its own."""
    return [Locale.parse(code) for code in _CODES.split()]


@cache
def month_numbers() -> dict[str, int]:
    """By full name, in lower case and in each of its grammatical forms."""
    forms = (locale.months[context]["wide"] for locale in locales() for context in ("format", "stand-alone"))
    return {name.lower(): number for names in forms for number, name in names.items()}
