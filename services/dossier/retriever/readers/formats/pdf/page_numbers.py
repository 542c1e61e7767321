"""Finds the lines that number the pages, wherever they stand: a filing's pages end in the middle of a printed one.

Such a line stands clear of the text and comes again further on, the same but for a number that is one higher.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dossier.retriever.readers.formats.pdf.runs import Page, Run
from dossier.retriever.readers.labels import read_label
from dossier.text.clauses import ROMAN_VALUES

_NUMBER = re.compile(r"\b(?:\d{1,4}|[ivx]{1,6})\b(?![.,]\d)")
_NUMBERING = re.compile(
    r"[-–—~\[(|•· ]*(?P<named>\b(?i:page|seite|página|pagina|p\.)[ :-]*)?(?:\b[A-Z](?:[-.]\d+)? ?[-–] ?)?"
    r"\0(?: ?(?:/|\w{2,3}) ?\d+)?[-–—~\])|•·. ]*"
)
"""What goes with the number, for which a NUL stands: `- 2 -`, `C-1-2`, `Page 2 of 9`."""
_LONGEST = 100


class _Line(NamedTuple):
    runs: list[Run]
    page: int
    place: float
    """In pages from the start."""
    number: int
    nearest: float
    """If the next number is closer than this, they number paragraphs or rows."""
    placed: bool
    """It stands where a page's number does, and a heading doesn't."""
    interrupts: bool
    certain: bool


def page_numbers(pages: Sequence[Page], rows: Sequence[list[list[Run]]], body_size: float) -> list[dict[Run, str]]:
    """For each page, the runs of those lines, each with what else it says."""
    shapes: dict[str, list[_Line]] = defaultdict(list)
    for page, lines in zip(pages, rows, strict=True) if any(len(lines) > 1 for lines in rows) else ():
        for shape, line in _numbered(page, lines, body_size, len(pages)):
            shapes[shape].append(line)
    found: dict[int, dict[Run, str]] = {page.number: {} for page in pages}
    for shape, alike in shapes.items():
        places = defaultdict(list)
        for line in alike:
            places[line.number].append(line.place)
        counting = [line for line in alike if line.nearest < _step(line, places) < 2.5]
        # A page ends anywhere, so its number stands now and then amid a sentence, as a heading never does.
        amid = any(line.interrupts for line in counting)
        wordings = [text.strip() for text in _NUMBERING.sub(" ", shape).split("\n")]
        for line in (*(line for line in counting if line.placed or amid), *(line for line in alike if line.certain)):
            found[line.page] |= zip(line.runs, wordings, strict=False)
    return list(found.values())


def _step(line: _Line, places: dict[int, list[float]]) -> float:
    """How far it is to the number before or after."""
    steps = ((other - line.place) * way for way in (-1, 1) for other in places.get(line.number + way, ()))
    return min((step for step in steps if step > 0), default=0)


def _numbered(page: Page, lines: list[list[Run]], body_size: float, count: int) -> Iterator[tuple[str, _Line]]:
    """Each short line that stands clear of the others, once for each of its numbers."""
    for above, line, below in zip([[], *lines], lines, [*lines[1:], []], strict=False):
        run, text = line[-1], "\n".join(each.text for each in line)
        if len(text) > _LONGEST or run.rows or (len(line) > 1 and above and below):
            continue
        gap = min(run.top - above[0].bottom if above else run.size, below[0].top - run.bottom if below else run.size)
        inset, small = run.left > 0.35 * page.width, run.size < 0.95 * body_size
        plain = small or not (run.bold or run.size > 1.1 * body_size)
        interrupts = bool(below) and below[0].text[:1].islower() and not read_label(below[0].text)
        last = not below or below[0].top > max(0.9 * page.height, run.bottom + 3 * run.size)  # Or above a footer.
        before = above[-1].text if above else ""
        cut = len(before) > 40 and (before[-1].isalpha() or before[-1] == ",")
        for match in _NUMBER.finditer(text) if gap > (-0.2 if inset else 0.5) * run.size else ():
            number = int(match[0]) if match[0].isdecimal() else ROMAN_VALUES.get(match[0], 0)
            shape = f"{text[: match.start()]}\0{text[match.end() :]}"
            named = any(each["named"] for each in _NUMBERING.finditer(shape))
            alone = bool(_NUMBERING.fullmatch(shape))
            foot = last and text[-1] != "." and bool(above) and (inset or small or run.top > 0.87 * page.height)
            placed = (last or (inset and plain)) if alone else foot or (named and text[-1] != ".")
            # With no other to count by, it must say what it is, fit its page, or cut a sentence short.
            likely = (cut or number == page.number) if last else cut and interrupts and number < count + 3
            bare = inset and likely and number < 1000 and not before.endswith(":")
            said = (named and (inset or last)) or {text[0], text[-1]} <= set("-–—~")
            certain = (bare or said) if alone else named and foot and plain
            if alone or placed or inset or not above:
                place, nearest = page.number + run.top / page.height, 0.1 if alone and inset else 0.3
                yield shape, _Line(line, page.number, place, number, nearest, placed, interrupts, certain)
