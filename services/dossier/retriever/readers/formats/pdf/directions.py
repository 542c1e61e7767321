"""Hebrew and Arabic. A page that runs from right to left is mirrored, and can then be laid out like any other."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dossier.retriever.readers.formats.pdf.ruled import Rule
from dossier.retriever.readers.formats.pdf.runs import Run, joined, lines

_RANGES = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
"""Without the digits, which run from left to right."""
RIGHT_TO_LEFT = re.compile(f"[{_RANGES}]")
_LEFT_TO_RIGHT = re.compile(rf"[^\W\d_{_RANGES}]")


def in_reading_order(words: Sequence[Run], rules: Sequence[Rule], width: float) -> tuple[list[Run], list[Rule]]:
    """The words and rules, so placed that each line is read from its left. A word's own letters are in order."""
    text = "".join(word.text for word in words)
    if not (backward := len(RIGHT_TO_LEFT.findall(text))):
        return list(words), list(rules)
    main, other = _LEFT_TO_RIGHT, RIGHT_TO_LEFT
    if backward > len(_LEFT_TO_RIGHT.findall(text)):
        main, other = other, main
        words = [_mirrored(word, width) for word in words]
        rules = [
            replace(rule, at=width - rule.at)
            if rule.upright
            else Rule(False, rule.at, width - rule.end, width - rule.start)
            for rule in rules
        ]
    return [word for line in lines(words) for word in _turned(line, main, other)], list(rules)


def _turned(line: list[Run], main: re.Pattern[str], other: re.Pattern[str]) -> Iterator[Run]:
    """The line, with each stretch that runs against the page made one run."""
    stretch: list[Run] = []
    for word in line:
        if stretch and word.left - stretch[-1].right > word.size:
            yield from _stretch(stretch, other)
            stretch = []
        if main.search(word.text):
            yield from _stretch(stretch, other)
            yield word
            stretch = []
        else:
            stretch.append(word)
    yield from _stretch(stretch, other, whole=len(stretch) == len(line))


def _stretch(words: list[Run], other: re.Pattern[str], *, whole: bool = False) -> list[Run]:
    """Numbers and signs belong to it where they stand between its words, or where it is all that the line holds."""
    if not (against := [index for index, word in enumerate(words) if other.search(word.text)]):
        return words
    start, end = (0, len(words)) if whole else (against[0], against[-1] + 1)
    axis = words[start].left + words[end - 1].right
    return [*words[:start], joined([_mirrored(word, axis) for word in reversed(words[start:end])]), *words[end:]]


def _mirrored(word: Run, width: float) -> Run:
    return replace(word, left=width - word.right, right=width - word.left)
