"""What a reader makes of a document: its text, and the structure found in it."""

from dataclasses import dataclass
from typing import Literal

from dossier.api.base import Notice
from dossier.api.documents import Table

READER_VERSION = 2
"""Raised when the same bytes would give another text or other chunks."""


@dataclass(frozen=True, slots=True)
class Unit:
    """A heading, paragraph, clause or table row. A chunk is a run of these."""

    start: int
    end: int
    kind: Literal["heading", "paragraph", "row"] = "paragraph"
    level: int | None = None
    """Of a heading that its author marked as one. 1 is the outermost."""
    path: tuple[str, ...] = ()
    """The headings and clauses that it lies in, outermost first."""
    clauses: tuple[tuple[str, str], ...] = ()
    """The label and caption of those of them that have a label."""
    page: int | None = None
    context: str | None = None
    """Of a row: its table's header."""
    opens: bool = False
    """It starts a page or a slide, so it should start a chunk too."""


@dataclass(frozen=True)
class Reading:
    text: str
    title: str | None = None
    tables: tuple[Table, ...] = ()
    warnings: tuple[Notice, ...] = ()
    outline: tuple[Unit, ...] = ()
    """In order. Only white space lies between the units."""


def section_name(path: tuple[str, ...]) -> str | None:
    return " > ".join(path) or None
