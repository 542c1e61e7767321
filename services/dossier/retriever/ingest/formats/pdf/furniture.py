"""Takes running headers, footers and page numbers off the pages."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from dossier.retriever.ingest.formats.pdf.page import Page, Run, lines

_PAGE_NUMBER = re.compile(
    r"\b(?:page|seite|página|pagina|p\.)\s*\d+(?:\s*(?:of|von|sur|de|/)\s*\d+)?"
    r"|^[-–—\s\[(]*(?:\d{1,4}(?:\s*(?:of|/)\s*\d{1,4})?|[ivx]{1,5})[-–—\s\])]*$|\s[|•·–—-]\s*\d{1,4}$|^\d{1,4}\s*[|•·]",
    re.IGNORECASE,
)
_MARGIN = 0.13
"""The share of a page's height, at its top and at its bottom, in which furniture lies."""
_MARGIN_LINES = 4


def without_furniture(pages: Sequence[Page]) -> tuple[list[Page], list[str]]:
    """The pages' bodies, and each text that was taken off them, once."""
    margins = [_margin_runs(page) for page in pages]
    repeats = Counter(
        key for page, runs in zip(pages, margins, strict=True) for key in {_key(run, page) for run in runs}
    )
    enough = 2 if len(pages) < 6 else 3
    bodies, texts = [], {}
    for page, runs in zip(pages, margins, strict=True):
        furniture = [run for run in runs if not _wording(run) or repeats[_key(run, page)] >= enough]
        # What shares its line with the body is part of the body, such as a clause's number.
        body = [run for run in page.runs if run not in furniture]
        furniture = [run for run in furniture if _stands_apart(run, body, page)]
        texts.update(dict.fromkeys([*map(_wording, furniture), *page.aside]))
        bodies.append(replace(page, runs=[run for run in page.runs if run not in furniture] if body else page.runs))
    return bodies, [text for text in texts if text]


def _margin_runs(page: Page) -> list[Run]:
    rows = lines(page.runs)
    top = [run for line in rows[:_MARGIN_LINES] for run in line if run.bottom < _MARGIN * page.height]
    bottom = [run for line in rows[-_MARGIN_LINES:] for run in line if run.top > (1 - _MARGIN) * page.height]
    return [run for run in (*top, *bottom) if not run.rows]


def _wording(run: Run) -> str:
    return _PAGE_NUMBER.sub("", run.text).strip(" |•·–—-")


def _key(run: Run, page: Page) -> tuple[str, bool, int]:
    # With the size, so that a title is not taken for the header that repeats it.
    return _wording(run), run.top < page.height / 2, round(run.size)


def _stands_apart(run: Run, body: list[Run], page: Page) -> bool:
    """Whether `run` lies outside the body with a gap between them, or in the page's outermost band."""
    at_top = run.top < page.height / 2
    if (run.bottom if at_top else page.height - run.top) < 0.065 * page.height and not run.text.isdecimal():
        return True
    gaps = [other.top - run.bottom if at_top else run.top - other.bottom for other in body]
    beside = [other for other, gap in zip(body, gaps, strict=True) if gap < 0.4 * run.size]
    # A chapter's name may stand beside the page number, but far from it.
    return len(beside) <= 1 and all(max(other.left - run.right, run.left - other.right) > 60 for other in beside)
