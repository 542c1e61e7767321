"""Finds where clauses begin in running text, whether its lines are hard-wrapped or its paragraphs run together."""

import re
from collections.abc import Iterator
from itertools import pairwise

from dossier.retriever.readers.labels import is_title, read_label
from dossier.text.clauses import roman
from dossier.text.sentences import is_closed

_LINE = re.compile(r"(?:\S[^\n]{0,9}+\n\s*+){31}(?=\S[^\n]{0,9}+\n)\S(?:[^\n]*\S)?|\S(?:[^\n]*\S)?")
"""A column of 32 scraps counts as one line. They hold no clause, and each would cost what a paragraph does."""
_RUN_ON_LABEL = re.compile(
    r"""(?<=\S)[^\S\n]+(?=
        (?:(?:Section[ ]|SECTION[ ])?(?:\d{1,2}(?:\.\d{1,2}){1,6}\.?|(?P<plain>\d{1,2}\.))
          | (?P<division>ARTICLE|EXHIBIT|SCHEDULE|APPENDIX|ANNEX)[ ](?:[IVX\d]{1,6}|[A-Z])[.:]?(?:[ ]+[-–—])?
        )(?:[^\S\n]+(?P<caption>[A-Z]{3}|[A-Z"“])|(?(division)(?:[^\S\n]+\d\d?\.\d|\Z)|(?!))))""",
    re.VERBOSE,
)
_STOPPED = re.compile(r"(?:[a-zA-Z)\"”]{3}[.:]|[.:][\"”]|[.:]\s|[-_=*]{3})\s+\Z")
"""The end of a sentence, or a ruled line."""
_LEADS_ON = re.compile(
    r"(?:\b[a-z]+|[,&§$-]|\b(?i:sections?|clauses?|paragraphs?|articles?|schedules?|exhibits?|no\.))\Z"
)
"""What stands before a number that is cited or counted."""
_ARTICLES = {mark: number for number in range(1, 60) for mark in (str(number), roman(number))}
_SHORT_LINE = 45
LABEL_REACH = 160
"""A label and its caption end within this many characters."""


def paragraphs(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The paragraphs and clauses of `text[start:end]`, without the white space around them."""
    number: tuple[int, ...] = ()
    for first, last in _blocks(text, start, end):
        number = _number_at(text, first, last) or number
        for gap in _RUN_ON_LABEL.finditer(text, first, last):
            found = _number_at(text, gap.end(), last)
            if _opens_clause(text[max(first, gap.start() - 16) : gap.start()], gap, _follows(number, found)):
                yield first, gap.start()
                first, number = gap.end(), found or number
        yield first, last


def _blocks(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    lines = list(_LINE.finditer(text, start, end))
    if not lines:
        return
    first = lines[0].start()
    for above, line in pairwise(lines):
        if text.count("\n", above.end(), line.start()) > 1 or _begins(line[0], above[0], above.start() == first):
            yield first, above.end()
            first = line.start()
    yield first, lines[-1].end()


def _begins(line: str, above: str, above_began: bool) -> bool:
    closed = is_closed(above)
    if read_label(line[:LABEL_REACH]):
        # Otherwise it is a wrapped line that happens to start with "12.3" or "(30)".
        return closed or is_title(above) or (len(above) < _SHORT_LINE and above_began) or not above[-1].islower()
    if closed and line.isupper() and is_title(line):
        return not above.isupper()
    return above_began and above.isupper() and is_title(above) and line[0].isupper() and not line.isupper()


def _number_at(text: str, start: int, end: int) -> tuple[int, ...]:
    label = read_label(text[start : min(end, start + LABEL_REACH)])
    if label and label.division:
        # An article's clauses carry its number, and those of anything else start again.
        mark = label.text.split()[-1].lower() if label.division == "article" else ""
        return (_ARTICLES.get(mark, 0),)
    return label.number if label else ()


def _follows(last: tuple[int, ...], number: tuple[int, ...]) -> bool:
    """Whether `number` can come next: after 3.2, one of 3.2.1, 3.3, 4 and 4.1."""
    following = [(*last[:depth], last[depth] + 1) for depth in range(len(last))]
    return number in following or (number[-1:] == (1,) and number[:-1] in (last, *following) and len(number) > 1)


def _opens_clause(before: str, gap: re.Match[str], in_sequence: bool) -> bool:
    """Whether a label within a line opens a clause: after a sentence, or in its turn after a caption or a footer."""
    if _STOPPED.search(before + gap[0][:2]):
        return True
    if _LEADS_ON.search(before):
        return False
    if gap["division"]:
        return before[-1].isdigit() or len(gap[0]) > 2
    # "Phase 2. The" is no clause, so a plain number needs a caption in capitals.
    return in_sequence and (not gap["plain"] or len(gap["caption"]) > 1)
