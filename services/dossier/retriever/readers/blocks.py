"""What every format is read into, before it is laid out as one text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from dossier.api.base import Notice

_LONGEST_HEADING = 150
_NOTE_MARK = re.compile(r"[-−]?\d[\d,\s–-]*\)?|[a-df-np-z]")
"""Not `e` or `o`, which end French and Spanish ordinals."""
_FRACTION = re.compile(r"\d+[/⁄]\d+")
_NUMERATOR = re.compile(r"\^(?=\d{1,4} ?[/⁄] ?$)")
_PAGE_NUMBER = re.compile(
    r"\b(?:page|seite|página|pagina|p\.)\s*\d+(?:\s*(?:of|von|sur|de|/)\s*\d+)?"
    r"|^[-–—\s\[(]*(?:\d{1,4}(?:\s*(?:of|/)\s*\d{1,4})?|[ivx]{1,5})[-–—\s\])]*$|\s[|•·–—-]\s*\d{1,4}$|^\d{1,4}\s*[|•·]",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str
    level: int | None = None
    """Set for a heading. 1 is the outermost."""
    page: int | None = None
    verbatim: bool = False
    """Keep its spacing, as for code."""
    caption: bool = False
    """It looks like a heading, being short and bold, but is not marked as one."""
    unsure: frozenset[str] | None = None
    """Where OCR read it, the words that are in doubt. None for typed text."""


@dataclass(frozen=True, slots=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    pages: Sequence[int | None]
    """Of each row."""
    unsure: frozenset[str] | None = None


Block = Paragraph | Grid


@dataclass(frozen=True)
class Content:
    blocks: Sequence[Block]
    title: str | None = None
    warnings: Sequence[Notice] = ()
    furniture: Sequence[Paragraph] = ()
    """The texts of running headers and footers, once each."""
    fixed_pages: bool = True
    """False where pages move with every edit, so that chunks should not follow them."""
    ocr_pages: Sequence[int] = ()


def texts(content: Content) -> Iterator[str]:
    """Its title, and each paragraph and cell."""
    yield content.title or ""
    for block in chain(content.blocks, content.furniture):
        yield from [block.text] if isinstance(block, Paragraph) else chain(block.header, *block.rows)


def is_heading_text(text: str) -> bool:
    """Whether text that is styled as a heading is one, and not a sentence."""
    sentence = text.endswith((",", ";", " and", " or")) or (text.endswith((".", ":")) and len(text.split()) > 6)
    return 0 < len(text) <= _LONGEST_HEADING and not sentence and any(map(str.isalpha, text))


def raised(text: str) -> str:
    """Superscript, set off so that a note's mark doesn't make $100 into $1002. `1st` and `®` need nothing."""
    if _FRACTION.fullmatch(text):
        return f" {text}"
    return f"^{text}" if _NOTE_MARK.fullmatch(text.strip()) else text


def before_lowered(parts: list[str]) -> None:
    """A raised 1, a slash and then a subscript are a fraction, so the 1 at the end of `parts` is no power."""
    if _NUMERATOR.search(tail := "".join(parts[-4:])):
        parts[-4:] = [_NUMERATOR.sub(" ", tail)]


def without_page_number(text: str) -> str:
    """What a running header or footer says on every page."""
    return _PAGE_NUMBER.sub("", text).strip(" |•·–—-")


def flatten(blocks: Sequence[Block]) -> str:
    """Blocks on one line, for the cell that holds them. What OCR read is left out, since its doubts would be lost."""
    return " ".join(
        block.text
        if isinstance(block, Paragraph)
        else "; ".join(" / ".join(row) for row in (block.header, *block.rows) if row)
        for block in blocks
        if block.unsure is None
    ).strip()
