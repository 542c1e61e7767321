"""What an amendment agrees without a word such as "amended": "From May, the fee in Section 3 shall be $9"."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise

from dossier.retriever.amendments.facts import Instruction
from dossier.retriever.amendments.reading.directives import changed_references, starting_day
from dossier.retriever.amendments.reading.instructions import ITEM, MOST_INSTRUCTIONS, successors
from dossier.retriever.amendments.reading.opening import SIGNATURES, Opening
from dossier.retriever.amendments.reading.plain import Plain, pattern
from dossier.retriever.amendments.reading.titles import AMENDMENTS
from dossier.text.clauses import CLAUSE_NUMBER, is_attachment
from dossier.text.definitions import definitions

_ABOUT_ITSELF = pattern(rf"(?i)\b(?:this|the) (?:\w{{1,12}} )?(?:{AMENDMENTS}|letter|deed)\b(?! (?:effective )?date)")
_FIGURE = pattern(r"(?:[$£€¥]|\b(?:USD|EUR|GBP|CHF)) ?\d|\d\)? ?(?:[%€]|(?:\w{1,8} )?(?:day|week|month|year)s\b)")
_BOILERPLATE = pattern(
    r"(?i)\b(?:counterparts?|capitali[sz]ed|governing law|governed by|ratif\w+|full force|unchanged|unmodified|"
    r"(?:remains?|continues?) in (?:force|effect)|all (?:other|remaining)|entire agreement|recitals|preamble|"
    r"represents?|representations?|severab\w+|headings|mutatis|as amended|defined (?:in|herein)|as follows?|"
    r"incorporated|successors|whereas|in consideration|"
    r"part(?:y|ies) to|entered into|(?:wish|desire)s? to|to amend the)\b"
)
_BOILERPLATE_HEADING = pattern(
    r"(?i)(?:confidential|miscellaneous|general|definitions|interpretation|arbitration|jurisdiction|third.party|"
    r"conditions precedent|effective date|costs|expenses)\w{0,5}(?: \w{1,12}){0,3}?(?:[.:\n]|\Z)(?! ?\")"
)
_PARAGRAPH = re.compile(r'(?<=[.:"|])\n')
_BINDS = pattern(
    r"(?i)\b(?:shall|will|must|may|agrees?|now|means|becomes?|henceforth|is|are|"
    r"(?:change|increase|reduce|replace|delete)d?|extend|insert)\b"
)
_CAPTION = pattern(r"(?:[-–—] )?\(?(?P<caption>[A-Z][A-Za-z]{2,20}(?:[^\S\n][A-Za-z]{1,20}){0,5})\)?(?=[.:\n])")
_OVERRIDDEN = pattern(r"(?i)\A(?:[^.]{0,60}\. )?notwithstanding\b")
_COLUMNS = pattern(r"(?i)\| (?:section|clause|paragraph)[^|]{0,30}\|")
_ROW = pattern(rf"\| ?\| (?i:section |clause )?(?P<number>{CLAUSE_NUMBER}) (?=\|)")
_FEWEST_WORDS = 5
_LEADING = 300
"""An item says early on what it is about."""
_CHARACTERS = 40_000


def with_further_terms(opening: Opening, instructions: Sequence[Instruction]) -> tuple[Instruction, ...]:
    """For an amendment. Terms that stand under "The Agreement is amended as follows" take the place of that."""
    aimed = [each for each in instructions if each.clause or each.term or each.old or each.subject]
    further = list(_further_terms(opening, aimed))
    kept = [
        each for each in instructions if each in aimed or not any(each.start < own.start < each.end for own in further)
    ]
    further = [own for own in further if not any(own.start <= each.start < own.end for each in kept)]
    return tuple(sorted([*kept, *further], key=lambda each: each.start))


def _further_terms(opening: Opening, instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    """Those of its items that are neither an instruction nor boilerplate."""
    plain, first = opening.plain, opening.operative or 0
    signatures = SIGNATURES.search(plain.text, first, _CHARACTERS)
    text = plain.text[: signatures.start() if signatures else _CHARACTERS]

    def is_free(start: int, end: int) -> bool:
        start, end = plain.span(start, end)
        return not any(each.start < end and start < each.end for each in instructions)

    items = list(_own_items(each for each in ITEM.finditer(text, first) if is_free(*each.span())))
    numbers = {item["label"].rstrip(".)") for item in items}
    starts = [item.span() for item in items] or [gap.span() for gap in _PARAGRAPH.finditer(text, first)]
    passed_over = ""
    for (start, after), (end, _) in islice(pairwise([*starts, (len(text), 0)]), MOST_INSTRUCTIONS):
        words, label = text[after:end].strip(), text[start:after].strip()
        if not words or (passed_over and label.startswith(passed_over)):
            continue
        # Whatever its verb, an item that gives a figure or names a clause may change something.
        is_long, binds = len(words.split()) >= _FEWEST_WORDS, _BINDS.search(words)
        names = (is_long or binds) and not words.endswith(":") and changed_references(words[:_LEADING])
        pointed = _FIGURE.search(words) or names
        if _COLUMNS.search(words):
            yield from _rows(plain, after, end)
        elif (
            _BOILERPLATE.search(words)
            or _BOILERPLATE_HEADING.match(words)
            or (_ABOUT_ITSELF.search(words) and not pointed)
        ):
            passed_over = label
        elif (pointed or (is_long and binds)) and is_free(after, end):
            yield from _read(words, numbers, plain.span(after, end))


def _own_items(items: Iterable[re.Match[str]]) -> Iterator[re.Match[str]]:
    """Those that go on with the amendment's own numbering."""
    expected = {"1", "1.1"}
    for item in items:
        if (number := item["label"].rstrip(".)").removesuffix(".0")) in expected:
            yield item
            following = successors(number)
            expected = {*following, *(f"{each}.1" for each in (number, *following))}


def _rows(plain: Plain, start: int, end: int) -> Iterator[Instruction]:
    """Of a table of changes, each with its clause in the first column."""
    rows = [*_ROW.finditer(plain.text, start, end)]
    for row, last in zip(rows, [*(each.start() + 1 for each in rows[1:]), end], strict=False):
        yield Instruction(row["number"], "change", *plain.span(row.start("number"), last))


def _read(words: str, own_numbers: set[str], span: tuple[int, int]) -> Iterator[Instruction]:
    caption = _CAPTION.match(words)
    named = changed_references(words[:_LEADING], overridden=bool(_OVERRIDDEN.match(words)))
    # With no "of the Agreement", a number that the amendment has too may be its own.
    numbers = [number for each, of in named[:1] for number in each.numbers if of or number not in own_numbers]
    term = next((each.term for each in definitions(words[:_LEADING]) if not each.in_passing), None)
    subject, day = caption["caption"] if caption else None, starting_day(words)
    clauses: list[str | None] = [each for each in numbers if not is_attachment(each)]
    for number in clauses or [None]:
        yield Instruction(number, "change", *span, term=term, subject=subject, effective_date=day)
