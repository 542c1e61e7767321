"""The scripts that languages are written in, by the first word of their letters' Unicode names."""

from collections.abc import Iterable

from babel.core import get_global

_SCRIPTS = {
    "Latn": {"LATIN"},
    "Hans": {"CJK", "IDEOGRAPHIC"},
    "Hant": {"CJK", "IDEOGRAPHIC"},
    "Jpan": {"CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA"},
    "Cyrl": {"CYRILLIC"},
    "Grek": {"GREEK"},
    "Kore": {"HANGUL"},
    "Thai": {"THAI"},
    "Deva": {"DEVANAGARI"},
}
BUILT_IN = frozenset(_SCRIPTS["Latn"] | _SCRIPTS["Jpan"])
"""What the recogniser that comes with RapidOCR reads."""


def scripts_of(languages: Iterable[str]) -> frozenset[str]:
    """Raises a ValueError for a language that is unknown, or whose script OCR can't read."""
    scripts: set[str] = set()
    for language in languages:
        if (likely := get_global("likely_subtags").get(language.lower())) is None:
            raise ValueError(f"{language!r} is no language's code; give codes such as en, de or zh")
        if (script := likely.split("_")[1]) not in _SCRIPTS:
            raise ValueError(f"OCR can't read the script of {language!r}")
        scripts |= _SCRIPTS[script]
    return frozenset(scripts)
