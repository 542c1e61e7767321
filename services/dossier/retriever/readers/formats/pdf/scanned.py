"""Puts the words that OCR read on a page, beside any that were typed there."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median_low

from dossier.retriever.readers.formats.pdf.marks import strikes
from dossier.retriever.readers.formats.pdf.ruled import Rule
from dossier.retriever.readers.formats.pdf.runs import Run
from dossier.retriever.readers.formats.pdf.sheet import Sheet
from dossier.retriever.readers.ocr.scan import Line, Scan

_POOR = 0.25
"""With more of its letters than this in doubtful words, the page's other words are not to be trusted either."""
_SPACE = 0.14
"""The least gap between two words, in units of the font's size."""


def with_scan(typed: Sheet, scan: Scan) -> Sheet:
    """The page stands as the greater part of its words do. The others are turned with it, or else set aside."""
    if not scan.lines:
        return typed
    words, rules = list(_words(scan)), [Rule(*rule) for rule in scan.rules]
    struck = strikes(rules, words)
    # Unlike in typed text, it is too uncertain which letters a line strikes out to delete them.
    words = [replace(word, unsure=True) if any(rule.strikes(word) for rule in struck) else word for word in words]
    stamps = [Run(word.text, 0, 0, 0, 0, ocr=True, unsure=word.unsure) for line in scan.aside for word in line.words]
    read = Sheet(scan.width, scan.height, scan.angle, words, sorted(set(rules) - set(struck)), stamps)
    main, other = sorted((read, typed), key=lambda sheet: -sum(len(word.text) for word in sheet.words))
    skew = (main.angle - other.angle + 180) % 360 - 180
    if abs(skew) > 45:
        return replace(main, aside=[*main.aside, *other.aside, *other.words])
    # The lines of a pasted picture stay level, and so do its rules.
    moved = [_moved(word, other, main, skew if main is read else 0) for word in other.words]
    rules = [*main.rules, *(_shifted(rule, other, main) for rule in other.rules if main is typed)]
    return replace(main, words=[*main.words, *moved], rules=rules, aside=[*main.aside, *other.aside])


def is_poor(scan: Scan) -> bool:
    words = [word for line in scan.lines for word in line.words]
    return sum(len(word.text) for word in words if word.unsure) > _POOR * sum(len(word.text) for word in words)


def _words(scan: Scan) -> Iterator[Run]:
    body, poor = _body_size(scan.lines), is_poor(scan)
    for line in scan.lines:
        # Small letters alone measure as a smaller font, and a bracket as a larger one.
        size = body if (0.8 if len(line.text) > 30 else 0.5) < line.size / body < 1.25 else line.size
        top, bottom, edge = line.baseline - 0.85 * size, line.baseline + 0.2 * size, -math.inf
        for word in line.words:
            left = max(word.left, edge + _SPACE * size)
            edge = max(word.right, left + 0.1 * size)
            yield Run(word.text, left, top, edge, bottom, size, ocr=True, unsure=word.unsure or poor)


def _body_size(lines: Sequence[Line]) -> float:
    return median_low(line.size for line in lines for _ in line.words)


def _moved(word: Run, source: Sheet, target: Sheet, skew: float) -> Run:
    sin, cos = math.sin(math.radians(skew)), math.cos(math.radians(skew))
    x, y = (word.left + word.right - source.width) / 2, (word.top + word.bottom - source.height) / 2
    across = x * cos + y * sin - x + (target.width - source.width) / 2
    down = y * cos - x * sin - y + (target.height - source.height) / 2
    return replace(
        word, left=word.left + across, right=word.right + across, top=word.top + down, bottom=word.bottom + down
    )


def _shifted(rule: Rule, source: Sheet, target: Sheet) -> Rule:
    shifts = (target.width - source.width) / 2, (target.height - source.height) / 2
    across, along = shifts if rule.upright else shifts[::-1]
    return Rule(rule.upright, rule.at + across, rule.start + along, rule.end + along)
