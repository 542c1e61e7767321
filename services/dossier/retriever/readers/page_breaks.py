"""Page breaks that are typed into a text: blanks their page numbers, and rejoins the paragraphs that they cut."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from dossier.retriever.readers.structure import Unit
from dossier.text.clauses import ATTACHMENTS
from dossier.text.sentences import is_closed
from dossier.text.words import FUNCTION_WORDS

PAGE_LINE = re.compile(
    rf"(?i)(?P<word>(?:(?:{ATTACHMENTS}) [\w.-]{{1,8}}[ ,|–—-]{{1,5}})?page |[-–—] ?(?=\d+ ?[-–—]))?"
    r"(?P<number>\d{1,3})(?(word)(?: of \d{1,3}| ?[-–—])?)"
)
"""Such as "7", "- 7 -", "Page 7 of 9" and "Exhibit C - Page 7"."""
_PAGE_LINES = re.compile(rf"(?i)\n[^\S\n]*+(?P<line>{PAGE_LINE.pattern.removeprefix('(?i)')})(?=[^\S\n]*+(?:\n|\Z))")
_GOES_ON = re.compile(r"\s*+[a-z]")
_FULL_LINE, _LEAST_PAGE, _FULL_PAGE = 40, 100, 1_000
"""In characters. A shorter line above a number may be the name of its field."""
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


def without_page_numbers(text: str) -> str:
    """With spaces in their place, so that "keep", a page's 3 and "spare motors" don't read as a sentence.

    A number alone on its line may be a value. It goes only if it cuts a sentence and counts pages with another.
    """
    lines, done = list(_PAGE_LINES.finditer(text)), 0
    parts: list[str] = []
    for index, line in enumerate(lines):
        pages = [
            abs(other.start() - line.start())
            for other in lines[max(0, index - 2) : index + 3]
            if int(other["number"]) - int(line["number"]) == (1 if other.start() > line.start() else -1)
        ]
        page, (start, end) = max(pages, default=0), line.span("line")
        above = text[max(0, start - _FOOTER_CHARACTERS) : start].rstrip().rpartition("\n")[2]
        is_marked = line["word"] or "\f" in text[max(0, start - 4) : end + 4]
        least = _LEAST_PAGE if _GOES_ON.match(text, end) else _FULL_PAGE
        cuts = len(above) >= _FULL_LINE and (above[-1].islower() or above[-1] == ",")
        if (is_marked and (page or cuts)) or (cuts and page >= least):
            parts += text[done:start], " " * (end - start)
            done = end
    return "".join(parts) + text[done:]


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
        if above and not skipped and _is_run_in(text, above, unit):
            above = joined.pop()._replace(end=unit.end)
        elif above and _goes_on(text, above, unit, past_footer=skipped > 0):
            breaks.add(above.end, unit.start)
            del joined[-skipped - 1 :]
            above = above._replace(end=unit.end)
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


def _is_run_in(text: str, above: Unit, unit: Unit) -> bool:
    """An item within a sentence is a clause to cite, but no better place to cut than the sentence's end."""
    return (
        above.kind == "paragraph" and text[above.end - 1] != "." and text[above.end : unit.start + 1] in (" (", "  (")
    )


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
