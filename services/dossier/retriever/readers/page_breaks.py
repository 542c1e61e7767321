"""Rejoins the paragraphs that a page's footer or a stray blank line cut in mid-sentence."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dossier.retriever.readers.structure import Unit
from dossier.text.sentences import is_closed
from dossier.text.words import FUNCTION_WORDS

_DIGITS = re.compile(r"\d+")
_PAGE_NUMBER = re.compile(r"(?i)[- ]{0,3}(?:page )?(?:\d+(?: of \d+)?|[ivx]+)?[-_\s]*")
_FOOTER_CHARACTERS = 400
_FOOTER_PARAGRAPHS = 6
_FOOTER_REPEATS = 3
_PROSE_CHARACTERS = 60
"""A shorter paragraph with no full stop is a caption, a field or a line of an address."""


@dataclass
class Breaks:
    """The stretches of text that interrupt a sentence."""

    _edges: list[int] = field(default_factory=list)

    def add(self, start: int, end: int) -> None:
        self._edges += start, end

    def __contains__(self, position: int) -> bool:
        return bisect_right(self._edges, position) % 2 == 1


def rejoin(text: str, units: Sequence[Unit]) -> tuple[list[Unit], Breaks]:
    """`units`, with each broken paragraph as one unit that holds its footer too."""
    footers = _footers(text, units)
    joined: list[Unit] = []
    breaks = Breaks()
    above, skipped = None, 0
    for unit, footer in zip(units, footers, strict=True):
        if footer and skipped < _FOOTER_PARAGRAPHS and not unit.opens:
            joined.append(unit)
            skipped += 1
            continue
        if above and _goes_on(text, above, unit, past_footer=skipped > 0):
            breaks.add(above.end, unit.start)
            del joined[-skipped - 1 :]
            above = replace(above, end=unit.end)
        else:
            above = unit
        joined.append(above)
        skipped = 0
    return joined, breaks


def _footers(text: str, units: Sequence[Unit]) -> list[bool]:
    """Whether each unit is a page's number, or words that recur on page after page."""
    shapes = [
        _DIGITS.sub("0", " ".join(text[unit.start : unit.end].split()))
        if unit.kind != "row" and not unit.level and unit.end - unit.start <= _FOOTER_CHARACTERS
        else ""
        for unit in units
    ]
    counts = Counter(shapes)
    return [bool(shape and (counts[shape] >= _FOOTER_REPEATS or _PAGE_NUMBER.fullmatch(shape))) for shape in shapes]


def _goes_on(text: str, above: Unit, unit: Unit, *, past_footer: bool) -> bool:
    if not above.kind == unit.kind == "paragraph" or unit.opens or unit.page != above.page:
        return False
    if above.end - above.start < _PROSE_CHARACTERS or above.path[: len(unit.path)] != unit.path:
        return False
    ending = text[above.end - _PROSE_CHARACTERS : above.end]
    if is_closed(ending):
        return False
    if text[unit.start].islower() or ending.split()[-1] in FUNCTION_WORDS:
        return True
    return past_footer and (ending[-1].islower() or ending[-1] == ",")
