"""Takes running headers, footers, page numbers and line numbers off the pages."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from dossier.retriever.readers.blocks import without_page_number
from dossier.retriever.readers.formats.pdf.page_numbers import page_numbers
from dossier.retriever.readers.formats.pdf.runs import Page, Run, lines, usual_size
from dossier.text.sentences import is_closed

_MARGIN = 0.13
"""The share of a page's height, at its top and at its bottom, in which furniture lies."""
_MARGIN_LINES = 4


def without_furniture(pages: Sequence[Page]) -> tuple[list[Page], list[str]]:
    """The pages' bodies, and each text that was taken off them, once."""
    pages = list(_without_line_numbers(pages))
    rows, size = [lines(page.runs) for page in pages], usual_size(run for page in pages for run in page.runs)
    numbers = page_numbers(pages, rows, size)
    margins = [
        {run: _key(run, page, size) for run in _margin_runs(page, own, numbered)}
        for page, own, numbered in zip(pages, rows, numbers, strict=True)
    ]
    repeats = Counter(key for keys in margins for key in set(keys.values()))
    enough = 2 if len(pages) < 6 else 3
    bodies, texts = [], {}
    for index, (page, keys, numbered) in enumerate(zip(pages, margins, numbers, strict=True)):
        # A header runs from page to page, or on every other one. A standard clause recurs too, but further on.
        near = (*margins[max(index - 2, 0) : index], *margins[index + 1 : index + 3])
        running = {key for other in near for key in other.values() if repeats[key] >= enough}
        figures = [run for run in keys if run.text.isdecimal() and "" in numbered.values()]  # It has its number.
        furniture = [run for run, key in keys.items() if (key in running or not key[0]) and run not in figures]
        # What shares its line with the body is part of the body, such as a clause's number.
        body = [run for run in page.runs if run not in furniture and run not in numbered]
        header = _table_header(furniture, body, page)
        furniture = [run for run in furniture if body and run not in header and _stands_apart(run, body, page)]
        wordings = [*(keys[run][0] for run in furniture), *numbered.values()]
        texts.update(dict.fromkeys([*wordings, *page.aside]))
        bodies.append(replace(page, runs=[run for run in page.runs if run not in furniture and run not in numbered]))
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


def _margin_runs(page: Page, rows: list[list[Run]], numbered: dict[Run, str]) -> list[Run]:
    """A short page's foot begins at its number."""
    top = [run for line in rows[:_MARGIN_LINES] for run in line if run.bottom < _MARGIN * page.height]
    last = [run for line in rows[-_MARGIN_LINES:] for run in line]
    foot = min([(1 - _MARGIN) * page.height, *(run.top - 1.5 * run.size for run in last[1:] if run in numbered)])
    bottom = [run for run in last if run.top > ((1 - _MARGIN) * page.height if is_closed(run.text) else foot)]
    return [run for run in (*top, *bottom) if not run.rows and run not in numbered]


def _key(run: Run, page: Page, body_size: float) -> tuple[str, bool, int]:
    """With the size, so that a title is not taken for the header that repeats it. A heading keeps its number."""
    at_top, text = run.bottom < _MARGIN * page.height, without_page_number(run.text)
    heading = at_top and run.size > (0.95 if run.bold or run.left < page.width / 2 else 1.1) * body_size
    return run.text if text and heading else text, at_top, round(run.size)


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
    at_top = run.bottom < _MARGIN * page.height
    outermost = (run.bottom if at_top else page.height - run.top) < _MARGIN / 2 * page.height
    gaps = [other.top - run.bottom if at_top else run.top - other.bottom for other in body]
    if not outermost and sum(0 < gap < run.size for gap in gaps) > 1:
        return False  # The header of a table, which repeats too.
    beside = [other for other, gap in zip(body, gaps, strict=True) if gap < (0 if outermost else 0.4 * run.size)]
    # A chapter's name may stand beside the page number, but far from it.
    return len(beside) <= 1 and all(max(other.left - run.right, run.left - other.right) > 60 for other in beside)
