"""A page's loose words and lines, whether typed or read by OCR, and how they become phrases and tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from liteparse.types import StructureTreeElement

from dossier.retriever.readers.formats.pdf.directions import in_reading_order
from dossier.retriever.readers.formats.pdf.ruled import Rule, ruled_tables
from dossier.retriever.readers.formats.pdf.runs import Page, Run, phrases
from dossier.retriever.readers.formats.pdf.tagged import tagged_tables


@dataclass(frozen=True)
class Sheet:
    width: float = 0
    height: float = 0
    angle: float = 0
    """By how many degrees the page was turned anticlockwise, to stand upright."""
    words: Sequence[Run] = ()
    rules: Sequence[Rule] = ()
    aside: Sequence[Run] = ()
    """Words that run in another direction."""
    structure: Sequence[StructureTreeElement] = ()
    held: str = ""
    """The page's typed text by another route, against which the reading is checked."""
    left_out: Sequence[str] = ()
    """What of that is not among the words, on purpose."""
    warnings: Sequence[str] = ()
    """Their codes."""

    def page(self, number: int) -> Page:
        words, rules = in_reading_order(self.words, self.rules, self.width)
        recognised = [word for word in words if word.ocr]
        tables, words = ruled_tables(rules, words)
        marked, words = tagged_tables(self.structure, words)
        aside = [" ".join(word.text for word in self.aside)] if self.aside else []
        runs = [*phrases(words), *tables, *marked]
        return Page(number, self.width, self.height, runs, aside, recognised)
