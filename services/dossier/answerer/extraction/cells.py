"""One cell, from what every window of its row gave for the field."""

import operator
from collections.abc import Sequence
from typing import get_args

from dossier.answerer.extraction.typed import Finding
from dossier.answerer.values.operands import UndecidableError, compare, operand
from dossier.api.answer import Support
from dossier.api.extract import Cell, CellValue, ExtractField, Money


def decide(field: ExtractField, findings: Sequence[Finding], failure: str | None, gap: str | None) -> Cell:
    """`failure` says why a window gave no verdict on the field, and `gap` why the text read may not be all of it."""
    quotes = {quote.place: quote for finding in findings for quote in finding.quotes}
    citations = [quote.citation(number) for number, quote in enumerate(quotes.values(), 1)]
    values = _distinct(field, [finding.value for finding in findings if finding.value is not None])
    if len(values) > 1:
        sides = " against ".join(map(shown, values))
        return Cell(status="conflict", citations=citations, detail=f"The passages disagree: {sides}.")
    # Beside a good finding too, since the one that failed may be the other side of a conflict.
    if problems := [finding.problem for finding in findings if finding.problem]:
        cell = Cell(status="unverified", citations=citations, detail=" ".join(dict.fromkeys(problems)))
        return _with_support(cell, [finding for finding in findings if finding.problem])
    if values:
        detail = f"Part of the text was not read, and may disagree. {failure or gap}" if failure or gap else None
        return _with_support(Cell(status="found", value=values[0], citations=citations, detail=detail), findings)
    if failure:
        return Cell(status="error", detail=failure)
    return Cell(status="not_found", detail=gap) if gap else Cell(status="absent")


def shown(value: CellValue | None) -> str:
    if isinstance(value, Money):
        return f"{value.currency or ''} {value.amount:,.2f}".strip()
    return str(value).lower() if isinstance(value, bool) else str(value)


def _with_support(cell: Cell, findings: Sequence[Finding]) -> Cell:
    """The findings agree, so the best supported one speaks for all."""
    verdicts = [finding.verdict for finding in findings if finding.verdict]
    if best := max(verdicts, key=lambda verdict: get_args(Support).index(verdict.support), default=None):
        cell.support, cell.findings = best.support, best.findings
    if cell.status == "found" and cell.support == "doubtful":
        cell.detail = " ".join(filter(None, (cell.detail, *(finding.message for finding in cell.findings))))
    return cell


def _distinct(field: ExtractField, values: Sequence[CellValue]) -> list[CellValue]:
    """Of values that agree, the one that says most: "2026-03-01" sooner than "2026-03"."""
    kept: list[CellValue] = []
    for value in sorted(values, key=lambda value: -len(shown(value))):
        if not any(_agree(field, fuller, value) for fuller in kept):
            kept.append(value)
    return kept


def _agree(field: ExtractField, fuller: CellValue, value: CellValue) -> bool:
    if field.type == "text":
        words, fuller_words = (" ".join(str(text).casefold().split()).strip(".") for text in (value, fuller))
        # "Delaware" and "the State of Delaware" agree. "Virginia" and "West Virginia" don't.
        return fuller_words == words or fuller_words.endswith((f" of {words}", f"the {words}"))
    if field.type == "date":
        return str(fuller).startswith(str(value)) or f"-{str(fuller)[4:]}" == value
    try:
        return fuller == value or compare(operator.eq, operand(field.type, fuller), operand(field.type, value))
    except (UndecidableError, ArithmeticError, ValueError):
        return False
