"""Finds where clauses begin in running text, whether its lines are hard-wrapped or its paragraphs run together."""

import re
from collections.abc import Iterator
from itertools import pairwise

from dossier.retriever.readers.labels import is_title, read_label
from dossier.text.sentences import is_closed

_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_RUN_ON_CLAUSE = re.compile(
    r"(?<=[a-zA-Z)\"”]{3}[.:])[^\S\n]+(?=(?:\d{1,2}(?:\.\d{1,2})+\.?|\d{1,2}\.|ARTICLE [IVX\d]+\.?) +[A-Z\"“])"
)
_SHORT_LINE = 45
LABEL_REACH = 160
"""A label and its caption end within this many characters."""


def paragraphs(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The paragraphs and clauses of `text[start:end]`, without the white space around them."""
    lines = list(_LINE.finditer(text, start, end))
    if not lines:
        return
    first = lines[0].start()
    for above, line in pairwise(lines):
        if text.count("\n", above.end(), line.start()) > 1 or _begins(line[0], above[0], above.start() == first):
            yield from _clauses(text, first, above.end())
            first = line.start()
    yield from _clauses(text, first, lines[-1].end())


def _begins(line: str, above: str, above_began: bool) -> bool:
    closed = is_closed(above)
    if read_label(line[:LABEL_REACH]):
        # Otherwise it is a wrapped line that happens to start with "12.3" or "(30)".
        return closed or is_title(above) or (len(above) < _SHORT_LINE and above_began) or not above[-1].islower()
    if closed and line.isupper() and is_title(line):
        return not above.isupper()
    return above_began and above.isupper() and is_title(above) and line[0].isupper() and not line.isupper()


def _clauses(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for gap in _RUN_ON_CLAUSE.finditer(text, start, end):
        if gap.start() > start:
            yield start, gap.start()
            start = gap.end()
    yield start, end
