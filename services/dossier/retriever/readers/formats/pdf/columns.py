"""Puts a page's runs in reading order: down each column, then on to the next."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from dossier.retriever.readers.formats.pdf.aligned import lines_and_tables
from dossier.retriever.readers.formats.pdf.runs import Run, joined, lines
from dossier.retriever.readers.tables import is_value

_COLUMN_LINES = 2
_COLUMN_WIDTH = 0.17
"""The least share of the page's width that a line of prose takes."""
_TALL_COLUMN_LINES = 12
_SENTENCE_WORDS = 5
_TANGLED_LINES = 6
_TANGLED_CHARACTERS = 50
_OVERHANG = 5
"""A quotation mark may hang this far into the gutter."""


def columns(runs: Sequence[Run], width: float) -> Iterator[list[Run]]:
    """Each column's lines and tables."""
    if frame := next((run for run in runs if run.panels), None):
        above = [run for run in runs if run.top < frame.top]
        below = [run for run in runs if run.top >= frame.top and run is not frame]
        for part in (above, *frame.panels, below):
            yield from columns(part, width)
        return
    rows = lines(runs)
    choices = (_parts(rows, gutter, width) for gutter in _gutters(runs, width))
    parted, parts = max(choices, key=lambda choice: choice[0], default=(0, []))
    if parted:
        for part in parts:
            yield from columns(part, width)
    elif runs:
        yield list(lines_and_tables(runs))


def is_tangled(column: Sequence[Run]) -> bool:
    """Whether line after line has wide gaps, though neither columns nor a table were found in them."""
    runs = groupby(column, key=lambda line: line.pieces > 1 and len(line.text) > _TANGLED_CHARACTERS)
    return any(parted and len(list(group)) >= _TANGLED_LINES for parted, group in runs)


def _parts(rows: list[list[Run]], gutter: float, width: float) -> tuple[int, list[list[Run]]]:
    """How many runs lie in columns beside the gutter, and the page's parts in order.

    What crosses the gutter, such as a title or a wide table, cuts the page into bands, each with columns or without.
    """
    parted = 0
    parts: list[list[Run]] = [[]]
    for crosses, group in groupby(rows, key=lambda line: any(run.left < gutter < run.right for run in line)):
        band = [run for line in group for run in line]
        if not crosses and (halves := _halves(band, gutter, width)):
            parts += [*halves, []]
            parted += len(band)
        else:
            parts[-1] += band
    return parted, [part for part in parts if part]


def _gutters(runs: Sequence[Run], width: float) -> list[float]:
    """Just left of each edge at which several runs start, with room for a column on its left."""
    margin = min((run.left for run in runs), default=0) + _COLUMN_WIDTH * width
    edges = Counter(round(run.left) for run in runs if run.left > margin)
    common = [edge for edge, count in edges.most_common(10) if count >= 2]
    return [edge - _OVERHANG for edge in sorted(common)]


def _halves(band: list[Run], gutter: float, width: float) -> list[list[Run]] | None:
    """The band's two sides, where both are prose and not columns of a table."""
    halves = [[run for run in band if run.left < gutter], [run for run in band if run.left >= gutter]]
    texts = [run.text for run in band if not run.rows]
    if not all(halves) or sum(is_value(text) and not text.endswith(".") for text in texts) > len(texts) / 5:
        return None
    return halves if all(_is_prose(half, width) for half in halves) else None


def _is_prose(runs: list[Run], width: float) -> bool:
    rows = [joined(line) for line in lines(runs)]
    wide = [row for row in rows if row.right - row.left > _COLUMN_WIDTH * width and len(row.text) > 12]
    if len(wide) < max(_COLUMN_LINES, len(rows) / 2):
        return False
    # Most lines of prose start amid a sentence, and most cells don't.
    running = sum(row.text[0].isalpha() and not row.text[0].isupper() for row in wide)
    if len(runs) > 1.2 * len(rows):
        return len(wide) > _COLUMN_LINES and running > len(wide) / 4
    headless = len(rows[0].text.split()) >= _SENTENCE_WORDS
    return headless or len(wide) >= _TALL_COLUMN_LINES or (len(wide) > _COLUMN_LINES and running > len(wide) / 4)
