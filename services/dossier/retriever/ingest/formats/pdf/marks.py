"""What is drawn on words and changes their meaning: a line that strikes them out, and a raised mark."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from liteparse.types import WordBox

from dossier.retriever.ingest.blocks import raised
from dossier.retriever.ingest.formats.pdf.letters import Box, Letters
from dossier.retriever.ingest.formats.pdf.ruled import Rule


def strikes(rules: Sequence[Rule], words: Sequence[WordBox]) -> list[Rule]:
    """The lines that run through words and end with them, unlike a form's blank that was typed over."""
    found = []
    for rule in rules:
        if crossed := [] if rule.upright else [word for word in words if _crosses(rule, word)]:
            slack = 1.5 * crossed[0].height
            left, right = min(word.x for word in crossed), max(word.x + word.width for word in crossed)
            if left - slack < rule.start and rule.end < right + slack:
                found.append(rule)
    return found


def as_seen(word: WordBox, struck: Sequence[Rule], letters: Letters) -> str:
    """The word without its struck letters, and with a raised mark set off from its number."""
    through = [rule for rule in struck if _crosses(rule, word)]
    if not through and (len(word.text) < 2 or not any(map(str.isdigit, word.text))):
        return word.text
    indexes = letters.of(word)
    if not indexes:
        return "" if _covers(through, word.x + word.width / 2) else word.text
    # A mark stands at one end of its word, or before the closing punctuation.
    ends = [letters.box(indexes[at]) for at in (0, len(word.text.rstrip(".,;:)")) - 1)]
    if not through and not _is_raised(*sorted(ends, key=lambda box: box.height)):
        return word.text
    boxes = zip(word.text, map(letters.box, indexes), strict=True)
    return "".join(_marked([(text, box) for text, box in boxes if not _covers(through, (box.left + box.right) / 2)]))


def _marked(letters: list[tuple[str, Box]]) -> Iterator[str]:
    parts = groupby(letters, key=lambda letter: any(_is_raised(letter[1], box) for _, box in letters))
    for index, (up, part) in enumerate(parts):
        text = "".join(letter for letter, _ in part)
        yield raised(text) if up else f" {text}" if index and text[0].isalnum() else text


def _is_raised(box: Box, line: Box) -> bool:
    return box.height < 0.88 * line.height and box.bottom < line.bottom - 0.2 * line.height


def _crosses(rule: Rule, word: WordBox) -> bool:
    return (
        0.33 * word.height < rule.at - word.y < 0.7 * word.height
        and word.x < rule.end
        and rule.start < word.x + word.width
    )


def _covers(rules: Sequence[Rule], position: float) -> bool:
    return any(rule.start <= position <= rule.end for rule in rules)
