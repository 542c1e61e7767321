"""What is drawn on words and changes their meaning: a line that strikes them out, and a raised mark."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby

from liteparse.types import WordBox

from dossier.retriever.readers.blocks import raised
from dossier.retriever.readers.formats.pdf.letters import Box, Letters
from dossier.retriever.readers.formats.pdf.ruled import Rule


def strikes(rules: Sequence[Rule], words: Sequence[WordBox]) -> list[Rule]:
    """The lines that run through words and end with them, unlike a form's blank that was typed over."""
    boxes = sorted(map(_box, words), key=lambda box: box.top)
    tops, tallest = [box.top for box in boxes], max((box.height for box in boxes), default=0)
    found = []
    for rule in (rule for rule in rules if not rule.upright):
        near = boxes[bisect(tops, rule.at - tallest) : bisect(tops, rule.at)]
        if crossed := [box for box in near if _crosses(rule, box)]:
            slack = 1.5 * crossed[0].height
            left, right = min(box.left for box in crossed), max(box.right for box in crossed)
            if left - slack < rule.start and rule.end < right + slack:
                found.append(rule)
    return found


def as_seen(word: WordBox, struck: Sequence[Rule], letters: Letters) -> str:
    """The word without its struck letters, and with a raised mark set off from its number."""
    through = [rule for rule in struck if _crosses(rule, _box(word))]
    if not through and (len(word.text) < 2 or not any(map(str.isdigit, word.text))):
        return word.text
    indexes = letters.of(word)
    if not indexes:
        return "" if _is_struck(_box(word), through) else word.text
    # A mark stands at one end of its word, or before the closing punctuation.
    ends = [letters.box(indexes[at]) for at in (0, len(word.text.rstrip(".,;:)")) - 1)]
    if not through and not _is_raised(*sorted(ends, key=lambda box: box.height)):
        return word.text
    boxes = zip(word.text, map(letters.box, indexes), strict=True)
    return "".join(_marked([(text, box) for text, box in boxes if not _is_struck(box, through)]))


def _marked(letters: list[tuple[str, Box]]) -> Iterator[str]:
    parts = groupby(letters, key=lambda letter: any(_is_raised(letter[1], box) for _, box in letters))
    for index, (up, part) in enumerate(parts):
        text = "".join(letter for letter, _ in part)
        yield raised(text) if up else f" {text}" if index and text[0].isalnum() else text


def _is_raised(box: Box, line: Box) -> bool:
    return box.height < 0.88 * line.height and box.bottom < line.bottom - 0.2 * line.height


def _box(word: WordBox) -> Box:
    return Box(word.x, word.y, word.x + word.width, word.y + word.height)


def _crosses(rule: Rule, box: Box) -> bool:
    return 0.33 * box.height < rule.at - box.top < 0.7 * box.height and box.left < rule.end and rule.start < box.right


def _is_struck(box: Box, rules: Sequence[Rule]) -> bool:
    return any(_crosses(rule, box) and rule.start <= (box.left + box.right) / 2 <= rule.end for rule in rules)
