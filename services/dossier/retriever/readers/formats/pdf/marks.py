"""What is drawn on words and changes their meaning: a line that strikes them out, and a raised mark."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, product

from liteparse.types import AnnotationRect, TextItem, WordBox

from dossier.retriever.readers.blocks import raised
from dossier.retriever.readers.formats.pdf.letters import Box, Letters
from dossier.retriever.readers.formats.pdf.ruled import Rule
from dossier.retriever.readers.formats.pdf.runs import Run

_DIGIT = re.compile(r"[\d²³¹]")
_SAME_LINE = 4
"""In points."""


def strikes(rules: Sequence[Rule], words: Sequence[Box | Run]) -> list[Rule]:
    """The lines that run through words and end with them, unlike a form's blank that was typed over."""
    boxes = sorted(words, key=lambda box: box.top)
    tops, tallest = [box.top for box in boxes], max((box.bottom - box.top for box in boxes), default=0)
    found = []
    for rule in (rule for rule in rules if not rule.upright):
        near = boxes[bisect(tops, rule.at - tallest) : bisect(tops, rule.at)]
        if crossed := [box for box in near if rule.crosses(box)]:
            slack = 1.5 * (crossed[0].bottom - crossed[0].top)
            left, right = min(box.left for box in crossed), max(box.right for box in crossed)
            if left - slack < rule.start and rule.end < right + slack:
                found.append(rule)
    return found


def is_overprinted(items: Sequence[TextItem], erased: Sequence[Box]) -> bool:
    """Whether one word stands on another, though neither is hidden."""
    placed = sorted((round((item.y + item.height / 2) / _SAME_LINE), item.x, at) for at, item in enumerate(items))
    return any(
        min(one.x + one.width, other.x + other.width) - max(one.x, other.x) > max(one.width, other.width) / 2
        and not (one.text in other.text or other.text in one.text)
        and min(sum(map(str.isalnum, word.text)) for word in (one, other)) > 1
        and not any(box_of(one).holds(box) for box in erased)
        for (line, _, first), (other_line, left, second) in pairwise(placed)
        if line == other_line and left < items[first].x + items[first].width
        for one, other in product(items[first].words, items[second].words)
    )


def as_seen(word: WordBox, struck: Sequence[Rule], letters: Letters) -> str:
    """The word without its struck letters, and with a raised mark set off from its number."""
    through = [rule for rule in struck if rule.crosses(box_of(word))] if struck else []
    if not through and (len(word.text) < 2 or not _DIGIT.search(word.text)):
        return word.text
    indexes = letters.of(word)
    if not indexes:
        return "" if _is_struck(box_of(word), through) else word.text
    # A mark stands at one end of its word, or before the closing punctuation.
    ends = [letters.box(indexes[at]) for at in (0, len(word.text.rstrip(".,;:)")) - 1)]
    if not through and not _is_raised(*sorted(ends, key=lambda box: box.height)):
        return word.text
    boxes = zip(word.text, map(letters.box, indexes), strict=True)
    return "".join(marked([(text, box) for text, box in boxes if not _is_struck(box, through)]))


def marked(letters: Sequence[tuple[str, Box]]) -> Iterator[str]:
    parts = groupby(letters, key=lambda letter: any(_is_raised(letter[1], box) for _, box in letters))
    for index, (up, part) in enumerate(parts):
        text = "".join(letter for letter, _ in part)
        yield raised(text) if up else f" {text}" if index and text[0].isalnum() else text


def _is_raised(box: Box, line: Box) -> bool:
    return box.height < 0.88 * line.height and box.bottom < line.bottom - 0.2 * line.height


def box_of(word: WordBox | TextItem | AnnotationRect) -> Box:
    return Box(word.x, word.y, word.x + word.width, word.y + word.height)


def _is_struck(box: Box, rules: Sequence[Rule]) -> bool:
    return any(rule.strikes(box) for rule in rules)
