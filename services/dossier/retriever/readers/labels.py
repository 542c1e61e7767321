"""Clause labels such as `12.3`, `(b)` and `ARTICLE IV`: reading them, and writing automatic ones."""

import re
from dataclasses import dataclass
from string import ascii_lowercase

from dossier.text.clauses import ATTACHMENTS, DIVISIONS, ROMAN_VALUES, roman

_DIVISION = re.compile(
    rf"(?P<word>(?i:(?P<attachment>{ATTACHMENTS})|{DIVISIONS}))[^\S\n]+"
    r"(?:\d{1,3}(?:\.\d+)*|[IVXL]{1,7}|[A-Z](?:-?\d+)?)(?=[.:]?(?:\s|$)|[–—])[.:]?"
)
_NUMBER = re.compile(
    r"(?P<word>(?i:section|clause)\s+|§\s*)?(?P<number>\d{1,3}(?:\.\d{1,3}){0,6})(?P<items>(?:\(\w{1,5}\))*)"
    r"(?P<stop>\.?)(?=\s|$|(?<=\.)[A-Z])"
)
_ITEM = re.compile(r"(?P<open>\(?)(?P<mark>\d{1,2}|[a-z]{1,6}|[A-Z]{1,6})(?P<close>\)|\.(?=\s))")
_MINOR_WORDS = 3
"""Words of up to this many letters stay in lower case in a title."""
_LONG_MINOR_WORDS = {"with", "from", "upon", "into", "under", "after", "between", "without", "against"}


@dataclass(frozen=True, slots=True)
class Label:
    text: str
    """As it is cited: `12.3`, `(b)`, `Article IV`."""
    end: int
    """Where the words after it begin."""
    places: tuple[tuple[str, int], ...] = ()
    """Each list that it could belong to, and its place there: `(i)` is the ninth letter or the first numeral."""
    number: tuple[int, ...] = ()
    division: str | None = None
    """`attachment`, `part`, `chapter` or `article`."""


def numeral(number: int, style: str) -> str:
    """`number` in the style of `1`, `a`, `A`, `i` or `I`. Letters run on as in Word: y, z, aa, bb."""
    if style not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return str(number)
    laps, letter = divmod(number - 1, 26)
    written = roman(number) if style in "iI" else ascii_lowercase[letter] * (laps + 1)
    return written.upper() if style.isupper() else written


def cite(parent: str, label: str) -> str:
    """How an item is cited under its parent: `12.3.` and `b.` make `12.3(b)`."""
    return f"{parent.rstrip('.')}({label.strip('().')})"


def read_label(line: str) -> Label | None:
    """The label that `line` starts with."""
    if (match := _DIVISION.match(line)) and not _runs_on(line[match.end() :]):
        division = "attachment" if match["attachment"] else match["word"].lower()
        return Label(" ".join(match[0].rstrip(".:").split()), match.end(), division=division)
    if match := _NUMBER.match(line):
        return _numbered(match, line[match.end() :].lstrip())
    if (match := _ITEM.match(line)) and (places := _places(match)):
        return Label(f"({match['mark']})" if match["close"] == ")" else match["mark"], match.end(), places)
    return None


def is_label(text: str) -> bool:
    """Whether `text` is a label and no more."""
    label = read_label(f"{text} Text")
    return label is not None and label.end >= len(text)


def _runs_on(rest: str) -> bool:
    """A sentence goes on, so what came before was a quantity or a cross-reference."""
    first = rest.lstrip()[:1]
    return first.islower() or first in (",", "%")


def _numbered(match: re.Match[str], rest: str) -> Label | None:
    number = tuple(int(part) for part in match["number"].split("."))
    text = " ".join(match[0].rstrip(".").split())
    if number[1:] == (0,) and not _runs_on(rest):
        return Label(text, match.end(), number=number[:1])  # 6.0 holds 6.1.
    if match["items"]:
        return None if match["word"] and _runs_on(rest) else Label(text, match.end(), number=number)
    if _runs_on(rest) and (match["word"] or not match["stop"]):
        return None
    if len(number) > 1:
        return Label(text, match.end(), number=number)
    # Without a stop, it may be a page number or the start of an address.
    if not (match["stop"] or match["word"]) and (number[0] > 60 or not is_title(rest.partition("\n")[0])):
        return None
    return Label(text, match.end(), (("section" if match["word"] else "1.", number[0]),), number)


def _places(match: re.Match[str]) -> tuple[tuple[str, int], ...]:
    mark = match["mark"]
    lower = mark.lower()
    places = []
    if mark.isdigit():
        places.append(("1", int(mark)))
    elif len(set(lower)) == 1 and len(lower) <= 3:
        places.append(("A" if mark.isupper() else "a", ascii_lowercase.index(lower[0]) + 1 + 26 * (len(lower) - 1)))
    if lower in ROMAN_VALUES:
        places.append(("I" if mark.isupper() else "i", ROMAN_VALUES[lower]))
    return tuple((match["open"] + style + match["close"], place) for style, place in places)


def is_title(text: str) -> bool:
    """Whether `text` reads as a caption: short, capitalised and not part of a sentence."""
    words = text.split()
    if not 0 < len(words) <= 12 or len(text) > 100 or text[-1] in ",;" or not text[0].isupper():
        return False
    lower = [word for word in words if word[0].islower()]
    return words[-1] not in lower and all(len(word) <= _MINOR_WORDS or word in _LONG_MINOR_WORDS for word in lower)
