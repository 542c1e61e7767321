"""Cuts a reading into pieces that each fit in a chunk, and says how closely each belongs to the one before."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from dossier.retriever.readers.page_breaks import Breaks, rejoin
from dossier.retriever.readers.structure import Reading, Unit
from dossier.text.sentences import sentence_gaps

_LINE_AFTER_STOP = re.compile(r"(?<=[.!?:;])[^\S\n]{0,8}\n\s*")
_AFTER_CLAUSE = re.compile(r"(?<=[;:])\s+|(?<=[；])\s*")
_AFTER_PHRASE = re.compile(r"(?<=[,|])\s+|(?<=\S)[^\S\n]{0,8}\n\s*|(?<=[，、])\s*")


def _matches(gap: re.Pattern[str], text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    return (match.span() for match in gap.finditer(text, start, end))


def _closed_lines(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Line breaks after a sentence or a list item, but not where a line happens to wrap after "Corp."."""
    between_sentences = set(sentence_gaps(text, start, end))
    for gap in _matches(_LINE_AFTER_STOP, text, start, end):
        goes_on = text[gap[1] : gap[1] + 1].isalpha() or text.startswith("(", gap[1])
        if text[gap[0] - 1] != "." or not goes_on or gap in between_sentences:
            yield gap


_GAPS: tuple[Callable[[str, int, int], Iterator[tuple[int, int]]], ...] = (
    _closed_lines,
    sentence_gaps,
    partial(_matches, _AFTER_CLAUSE),
    partial(_matches, _AFTER_PHRASE),
)
"""Where to cut a paragraph that is too long, best first."""
_WITHIN_SECTION = 100
_WITHIN_TABLE = 101
_WITHIN_PARAGRAPH = 102
_SCRAP_CHARACTERS = 10
_FEW_SCRAPS = 8
_SCRAPS_TOGETHER = 32
_HEADINGS_CHARACTERS = 300
"""A longer run of headings is a list, such as a table of contents."""


class Piece(NamedTuple):
    start: int
    end: int
    body: int
    """How many characters at its end are not headings."""
    depth: int
    """Of the seam before it. The deeper, the more it belongs with the piece before."""
    opens: bool
    """It starts a marked section or a page."""
    path: tuple[str, ...]
    page: int | None
    context: str | None
    tokens: int = 0


Measure = Callable[[Piece], Piece | None]
"""Gives the piece with its tokens counted, or None where it is too long."""


def cut(reading: Reading, measure: Measure) -> Iterator[Piece]:
    units, breaks = rejoin(reading.text, reading.outline)
    for piece in _with_headings(units):
        yield from _fitted(reading.text, piece, measure, breaks, 0)


def _with_headings(units: Sequence[Unit]) -> Iterator[Piece]:
    """A piece for each unit, except that headings and a table's header stay with what follows them."""
    first = 0
    for index, unit in enumerate(units):
        above = units[index - 1] if index else None
        below = units[index + 1] if index + 1 < len(units) else None
        header = unit.context is not None and not (above and _same_table(above, unit))
        if below and unit.end - units[first].start < _HEADINGS_CHARACTERS and not below.opens:
            leads = unit.kind == "heading" and below.path[: len(unit.path)] == unit.path
            if leads or (header and _same_table(unit, below)):
                continue
        lead = units[first]
        opens = any(member.opens or member.level for member in units[first : index + 1])
        depth = _depth(units[first - 1], lead) if first else 0
        body = 0 if unit.level else unit.end - unit.start
        context = unit.context if first == index and not header else None
        yield Piece(lead.start, unit.end, body, depth, opens, unit.path, unit.page, context)
        first = index + 1


def _same_table(above: Unit, unit: Unit) -> bool:
    return above.kind == unit.kind == "row" and above.context == unit.context


def _depth(above: Unit, unit: Unit) -> int:
    if above.path == unit.path:
        return _WITHIN_TABLE if _same_table(above, unit) else _WITHIN_SECTION
    return shared_depth(above.path, unit.path)


def shared_depth(one: Sequence[str], other: Sequence[str]) -> int:
    depth = 0
    while depth < len(one) and depth < len(other) and one[depth] == other[depth]:
        depth += 1
    return depth


def _fitted(text: str, piece: Piece, measure: Measure, breaks: Breaks, level: int) -> Iterator[Piece]:
    if measured := measure(piece):
        yield measured
        return
    if piece.end - piece.start == 1:
        yield piece
        return
    gaps: list[tuple[int, int]] = []
    while not gaps and level < len(_GAPS):
        found = _GAPS[level](text, piece.end - piece.body + 1, piece.end)
        gaps = [gap for gap in _thinned(found) if gap[1] < piece.end and gap[0] not in breaks]
        level += 1
    start = piece.start
    for end, resume in [*(gaps or [_middle(text, piece)]), (piece.end, piece.end)]:
        part = piece._replace(start=start, end=end, body=max(0, end - max(start, piece.end - piece.body)))
        if start > piece.start:
            part = part._replace(depth=_WITHIN_PARAGRAPH + level, opens=False)
        if end > start:
            yield from _fitted(text, part, measure, breaks, level)
        start = resume


def _thinned(gaps: Iterator[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Leaves out most gaps in a long run of scraps, since each scrap would cost what a sentence does."""
    run, resumed = 0, -_SCRAP_CHARACTERS
    for gap in gaps:
        run = run + 1 if gap[0] - resumed < _SCRAP_CHARACTERS else 0
        resumed = gap[1]
        if run < _FEW_SCRAPS or run % _SCRAPS_TOGETHER == 0:
            yield gap


def _middle(text: str, piece: Piece) -> tuple[int, int]:
    """The gap between words that is next to the middle, or the middle itself."""
    middle = (piece.start + piece.end) // 2
    space = text.find(" ", middle, min(middle + 50, piece.end))
    at = space if space > 0 else middle
    return piece.start + len(text[piece.start : at].rstrip()), piece.end - len(text[at : piece.end].lstrip())
