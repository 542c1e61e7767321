"""Puts a page's runs in reading order: down each column, then on to the next."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dossier.retriever.ingest.formats.pdf.page import Run, joined, lines

_COLUMN_LINES = 3
_COLUMN_WIDTH = 0.17
"""The least share of the page's width that a line of prose takes."""
_COLUMN_WORDS = 4
_TOLERANCE = 3


def columns(runs: Sequence[Run], width: float) -> Iterator[list[Run]]:
    """Each column's lines."""
    gutter = _gutter(runs, width)
    if gutter is None:
        if runs:
            yield [line[0] if line[0].rows else joined(line) for line in lines(runs)]
        return
    # What crosses the gutter, such as a title or a wide table, parts the page into bands.
    band: list[Run] = []
    across: list[Run] = []
    for line in lines(runs):
        if any(run.left < gutter < run.right for run in line):
            yield from _band(band, gutter, width)
            band = []
            across.append(line[0] if line[0].rows else joined(line))
        else:
            if across:
                yield across
            across = []
            band += line
    yield from _band(band, gutter, width)
    if across:
        yield across


def _band(runs: list[Run], gutter: float, width: float) -> Iterator[list[Run]]:
    sides = [run for run in runs if run.left < gutter], [run for run in runs if run.left >= gutter]
    if all(any(_is_prose(run, width) for run in side) for side in sides):
        for side in sides:
            yield from columns(side, width)
    elif runs:
        yield [line[0] if line[0].rows else joined(line) for line in lines(runs)]


def _is_prose(run: Run, width: float) -> bool:
    return run.right - run.left > _COLUMN_WIDTH * width and (
        len(run.text.split()) >= _COLUMN_WORDS or not run.text.isascii()
    )


def _gutter(runs: Sequence[Run], width: float) -> float | None:
    """Just left of an edge at which lines of prose start, with other prose wholly to their left."""
    prose = [run for run in runs if _is_prose(run, width)]
    for edge, count in Counter(round(run.left) for run in prose).most_common():
        if count < _COLUMN_LINES:
            break
        right = [run for run in prose if round(run.left) == edge]
        top, bottom = min(run.top for run in right), max(run.bottom for run in right)
        level = [run for run in runs if run.bottom > top and run.top < bottom]
        left = [run for run in level if run.right < edge - _TOLERANCE and _is_prose(run, width)]
        if len(left) >= _COLUMN_LINES:
            # Clause numbers may hang to the left of the edge.
            return min(max(run.right for run in left) + _TOLERANCE, edge - 1)
    return None
