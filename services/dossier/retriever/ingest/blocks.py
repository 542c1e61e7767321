"""What every format is read into, before it is laid out as one text."""

from collections.abc import Sequence
from dataclasses import dataclass

from dossier.api.base import Notice


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str
    level: int | None = None
    """Set for a heading. 1 is the outermost."""
    page: int | None = None
    verbatim: bool = False
    """Keep its spacing, as for code."""


@dataclass(frozen=True, slots=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    pages: Sequence[int | None]
    """Of each row."""


Block = Paragraph | Grid


@dataclass(frozen=True)
class Content:
    blocks: Sequence[Block]
    title: str | None = None
    warnings: Sequence[Notice] = ()
    fixed_pages: bool = True
    """False where pages move with every edit, so that chunks should not follow them."""


def flatten(blocks: Sequence[Block]) -> str:
    """Blocks on one line, for the cell that holds them."""
    return " ".join(
        block.text
        if isinstance(block, Paragraph)
        else "; ".join(" / ".join(row) for row in (block.header, *block.rows) if row)
        for block in blocks
    )
