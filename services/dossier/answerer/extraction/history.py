"""What a cell says beside its value: since when it holds, what held before, and why it may be out of date."""

from collections.abc import Iterator, Sequence
from datetime import date

from dossier.answerer.extraction import typed
from dossier.answerer.extraction.grouping import RowDocuments
from dossier.answerer.extraction.in_force import Terms, since
from dossier.api.answer import Finding
from dossier.api.extract import Cell, EarlierValue
from dossier.api.facts import AMENDMENT_UNPLACED


def with_history(cell: Cell, terms: Terms, row: RowDocuments) -> Cell:
    earlier = _earlier(terms.earlier)
    while earlier and earlier[-1].value == cell.value:
        earlier.pop()
    cell = cell.model_copy(update={"earlier": earlier})
    doubts = list(_doubts(terms, row))
    if cell.status == "found":
        cell.effective_date = max(filter(None, map(since, terms.current)), default=None)
        cell.support = "doubtful" if doubts else cell.support
        cell.findings = [*cell.findings, *doubts]
    if cell.status in ("found", "absent"):
        ended = terms.ended if cell.status == "absent" else None
        cell.detail = " ".join(filter(None, (cell.detail, ended, *(doubt.message for doubt in doubts)))) or None
    return cell


def _earlier(findings: Sequence[typed.Finding]) -> list[EarlierValue]:
    """Oldest first, and each value once for as long as it held."""
    values: list[EarlierValue] = []
    for finding in sorted(findings, key=lambda each: since(each) or date.min):
        if finding.value is not None and not (values and values[-1].value == finding.value):
            citations = [quote.citation(number) for number, quote in enumerate(finding.quotes, 1)]
            values.append(EarlierValue(value=finding.value, effective_date=since(finding), citations=citations))
    return values


def _doubts(terms: Terms, row: RowDocuments) -> Iterator[Finding]:
    if terms.presumed:
        yield Finding(code=AMENDMENT_UNPLACED, message=terms.presumed)
    if row.successor:
        yield Finding(code="superseded", message=f"The document is superseded by {row.successor}.")
    yield from (Finding(code=notice.code, message=notice.message) for notice in row.hidden)
