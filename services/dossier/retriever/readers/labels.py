"""Clause labels such as `12.3`, `(b)` and `ARTICLE IV`: reading them, and writing automatic ones."""

import re
from string import ascii_lowercase
from typing import NamedTuple

from dossier.text.clauses import ATTACHMENTS, DIVISIONS, ROMAN_VALUES, SPELT_NUMBERS, roman
from dossier.text.dates import written_dates

LABEL_REACH = 160
"""A label and its caption end within this many characters."""
_DIVISION = re.compile(
    rf"(?P<word>(?i:(?P<attachment>{ATTACHMENTS})|{DIVISIONS}))[^\S\n]+"
    rf"(?P<mark>\d{{1,3}}(?:\.\d+)*|[IVXL]{{1,7}}|[A-Z](?:-?\d+)?|(?=[A-Z])(?i:{'|'.join(SPELT_NUMBERS)}))"
    r"(?=[.:]?(?:\s|$)|[–—])[.:]?"
)
_NUMBER = re.compile(
    r"(?P<word>(?i:section|clause)\s+|§\s*)?(?P<number>\d{1,3}(?:\.\d{1,3}){0,6})(?P<items>(?:\(\w{1,5}\))*)"
    r"(?P<stop>\.?)(?=\s|$|(?<=\.)[A-Z]|(?P<glued>[A-Z][A-Za-z]{2}))"
)
_ITEM = re.compile(r"(?:\( ?)?(?P<mark>\d{1,2}|[a-z]{1,6}|[A-Z]{1,6})(?P<close> ?\)|\.(?=\s|$))")
_CAPTION_END = re.compile(r"\n|[.:]\s|\s{3}|\s\d+\.\d|\s\(")
_YEAR = re.compile(r"[12]\d{3}")
_MINOR_WORDS = 3
"""Words of up to this many letters stay in lower case in a title."""
_LONG_MINOR_WORDS = {"with", "from", "upon", "into", "under", "after", "between", "without", "against"}


class Label(NamedTuple):
    text: str
    """As it is cited: `12.3`, `(b)`, `Article IV`."""
    end: int
    """Where the words after it begin."""
    places: tuple[tuple[str, int], ...] = ()
    """Each list that it could belong to, and its place there: `(i)` is the ninth letter or the first numeral."""
    number: tuple[int, ...] = ()
    division: str | None = None
    """`attachment`, `part`, `chapter` or `article`."""
    weak: bool = False
    """It may be a quantity, a house number or a page's, so it opens a clause only in its turn."""
    article: tuple[int, ...] = ()

    @property
    def counted(self) -> tuple[int, ...]:
        """Its place in the numbering. An article's clauses carry its number."""
        return self.number or self.article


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


def read_label(line: str, *, weak: bool = False) -> Label | None:
    """The label that `line` starts with. Most weak ones are given only on request."""
    if match := _NUMBER.match(line):
        return _numbered(match, line[match.end() :].lstrip(), weak)
    if (match := _DIVISION.match(line)) and not _runs_on(line[match.end() :]):
        division, mark = "attachment" if match["attachment"] else match["word"].lower(), match["mark"].lower()
        value = int(mark) if mark.isdigit() else ROMAN_VALUES.get(mark) or SPELT_NUMBERS.get(mark)
        article = (value,) if value and division == "article" else ()
        return Label(" ".join(match[0].rstrip(".:").split()), match.end(), division=division, article=article)
    if (match := _ITEM.match(line)) and (places := _places(match)):
        return Label(f"({match['mark']})" if match["close"] != "." else match["mark"], match.end(), places)
    return None


def follows(last: tuple[int, ...], number: tuple[int, ...]) -> bool:
    """Whether `number` can come next: after 3.2, one of 3.2.1, 3.3, 4 and 4.1."""
    while number[1:] and number[-1] == 1 and number[:-1] != last:
        number = number[:-1]
    return bool(number) and number[:-1] == last[: len(number) - 1] and number[-1] == (*last, 0)[len(number) - 1] + 1


def is_label(text: str) -> bool:
    """Whether `text` is a label and no more."""
    label = read_label(f"{text} Text")
    return label is not None and label.end >= len(text)


def _runs_on(rest: str) -> bool:
    """A sentence goes on, so what came before was a quantity or a cross-reference."""
    first = rest.lstrip()[:1]
    return first.islower() or first in (",", "%")


def _numbered(match: re.Match[str], rest: str, wanted: bool) -> Label | None:
    number = tuple(map(int, match["number"].split(".")))
    text, runs_on = " ".join(match[0].rstrip(".").split()), _runs_on(rest)
    weak = bool(match["glued"]) or (runs_on and not (match["stop"] or match["items"]))
    if (runs_on and match["word"]) or (weak and not (wanted and number[1:])):
        return None
    if number[1:] or match["items"]:
        return Label(
            text, match.end(), number=number[:1] if number[1:] == (0,) else number, weak=weak
        )  # 6.0 holds 6.1.
    bare = not (match["stop"] or match["word"])
    if bare and (number[0] > 60 or not is_title(_CAPTION_END.split(rest)[0] if wanted else rest.partition("\n")[0])):
        return None
    if _YEAR.search(rest, 0, 20) and any(day.start == 0 for day in written_dates(match.string[:30])):
        return None
    places = (("section" if match["word"] else "1.", number[0]),)
    return Label(text, match.end(), places, number, weak=bare or not (rest or match["word"]))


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
    return tuple((style + match["close"][-1], place) for style, place in places)


def is_title(text: str) -> bool:
    """Whether `text` reads as a caption: short, capitalised and not part of a sentence."""
    words = text.split()
    if not 0 < len(words) <= 12 or len(text) > 100 or text[-1] in ",;" or not text[0].isupper():
        return False
    lower = [word for word in words if word[0].islower()]
    return words[-1] not in lower and all(len(word) <= _MINOR_WORDS or word in _LONG_MINOR_WORDS for word in lower)
