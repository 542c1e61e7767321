"""Takes running headers, footers, page numbers and line numbers off the pages."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from dossier.retriever.readers.blocks import without_page_number
from dossier.retriever.readers.formats.pdf.runs import Page, Run, lines

_MARGIN = 0.13
"""The share of a page's height, at its top and at its bottom, in which furniture lies."""
_MARGIN_LINES = 4


def without_furniture(pages: Sequence[Page]) -> tuple[list[Page], list[str]]:
    """The pages' bodies, and each text that was taken off them, once."""
    pages = list(_without_line_numbers(pages))
    margins = [_margin_runs(page) for page in pages]
    keys = [{_key(run, page) for run in runs} for page, runs in zip(pages, margins, strict=True)]
    repeats = Counter(key for found in keys for key in found)
    enough = 2 if len(pages) < 6 else 3
    bodies, texts = [], {}
    for index, (page, runs) in enumerate(zip(pages, margins, strict=True)):
        # A header runs from page to page, or on every other one. A standard clause recurs too, but further on.
        near = set().union(*keys[max(index - 2, 0) : index], *keys[index + 1 : index + 3])
        running = {key for key in near if repeats[key] >= enough}
        furniture = [run for run in runs if not _wording(run) or _key(run, page) in running]
        # What shares its line with the body is part of the body, such as a clause's number.
        body = [run for run in page.runs if run not in furniture]
        header = _table_header(furniture, body, page)
        furniture = [run for run in furniture if body and run not in header and _stands_apart(run, body, page)]
        texts.update(dict.fromkeys([*map(_wording, furniture), *page.aside]))
        bodies.append(replace(page, runs=[run for run in page.runs if run not in furniture]))
    return bodies, [text for text in texts if text]


def _without_line_numbers(pages: Sequence[Page]) -> Iterator[Page]:
    edge = None
    for page in pages:
        column = _margin_numbers(page)
        # A last page may have too few lines to tell by itself.
        if column and (_counts_lines(column, page) or round(column[-1].right) == edge):
            edge = round(column[-1].right)
            page = replace(page, runs=[run for run in page.runs if run not in column])
        yield page


def _margin_numbers(page: Page) -> list[Run]:
    """The numbers that stand to the left of all that is beside them."""
    numerals = [run for run in page.runs if run.text.isdecimal() and len(run.text) < 6 and run.right < page.width / 4]
    edge = min((run.right for run in numerals), default=0)
    column = sorted((run for run in numerals if run.left < edge), key=lambda run: run.top)
    others = (run for run in page.runs if run.left < edge and run not in column)
    return [] if any(column[0].top <= run.top <= column[-1].top for run in others) else column


def _counts_lines(column: list[Run], page: Page) -> bool:
    """As in a pleading or a transcript, and unlike the numbers of clauses or of a table's rows."""
    steps = Counter(int(below.text) - int(above.text) for above, below in pairwise(column))
    step = 5 if steps[5] > steps[1] else 1
    regular = steps[step] >= max(9 // step + 1, len(column) - 3)
    close = column[-1].top - column[0].top < len(column) * step * 3.2 * column[0].size
    beside = [line for line in lines(page.runs) if column[0].top - 2 <= line[0].top <= column[-1].top + 2]
    unnumbered = step == 1 and len(beside) > 1.3 * len(column) and len(column) < 20
    return regular and close and not unnumbered and sum(len(line) > 2 for line in beside) < len(beside) / 2


def _margin_runs(page: Page) -> list[Run]:
    rows = lines(page.runs)
    top = [run for line in rows[:_MARGIN_LINES] for run in line if run.bottom < _MARGIN * page.height]
    bottom = [run for line in rows[-_MARGIN_LINES:] for run in line if run.top > (1 - _MARGIN) * page.height]
    return [run for run in (*top, *bottom) if not run.rows]


def _wording(run: Run) -> str:
    return without_page_number(run.text)


def _key(run: Run, page: Page) -> tuple[str, bool, int]:
    # With the size, so that a title is not taken for the header that repeats it.
    return _wording(run), run.top < page.height / 2, round(run.size)


def _table_header(repeated: list[Run], body: list[Run], page: Page) -> list[Run]:
    """It repeats too, but lines up with the cells below it. A running header lines up with two margins at most."""
    inner = [run for run in repeated if _MARGIN / 2 * page.height < run.bottom < page.height / 2]
    below = [run for line in lines(body)[:_MARGIN_LINES] for run in line] if inner else []
    aligned = (
        run for run in inner if any(min(abs(run.left - cell.left), abs(run.right - cell.right)) < 1 for cell in below)
    )
    return inner if len({round(run.left) for run in aligned}) > 2 else []


def _stands_apart(run: Run, body: list[Run], page: Page) -> bool:
    """Whether `run` lies outside the body: with a gap between them, or at the very edge of the page."""
    at_top = run.top < page.height / 2
    outermost = (run.bottom if at_top else page.height - run.top) < _MARGIN / 2 * page.height
    gaps = [other.top - run.bottom if at_top else run.top - other.bottom for other in body]
    if not outermost and sum(0 < gap < run.size for gap in gaps) > 1:
        return False  # The header of a table, which repeats too.
    beside = [other for other, gap in zip(body, gaps, strict=True) if gap < (0 if outermost else 0.4 * run.size)]
    # A chapter's name may stand beside the page number, but far from it.
    return len(beside) <= 1 and all(max(other.left - run.right, run.left - other.right) > 60 for other in beside)
