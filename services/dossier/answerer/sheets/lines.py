"""The lines of the three sheets: values, their sources, and violations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from dossier.api.base import Notice
from dossier.api.extract import Cell, ExtractField, Money, Row
from dossier.api.reviews import ReviewCell, ReviewRow
from dossier.values.written import doubt_in, whole_date, written, written_cell

SOURCE_HEADER = ("Document", "Field", "Value", "Status", "Quote", "File", "Section", "Page", "Remarks")
VIOLATION_HEADER = ("Document", "Rule", "Severity", "Result", "Check")

AnyRow = Row | ReviewRow


@dataclass(frozen=True)
class Entry:
    """`typed` is what a workbook holds in place of `text`, so that it can be sorted and added up."""

    text: str
    typed: float | Money | date | None = None
    settled: bool = True


def value_header(fields: Sequence[ExtractField]) -> list[str]:
    return ["Document", "Title", *map(label, fields), "Violations", "Remarks"]


def label(field: ExtractField) -> str:
    words = field.name.replace("_", " ").strip() or field.name
    return words[0].upper() + words[1:]


def value_line(fields: Sequence[ExtractField], row: AnyRow) -> list[Entry]:
    return [
        Entry(row.key),
        Entry(row.title or "" if isinstance(row, ReviewRow) else ""),
        *(_entry(field, row.cells.get(field.name)) for field in fields),
        Entry("; ".join(violation.name or violation.rule for violation in row.violations)),
        Entry(" ".join(_row_remarks(fields, row))),
    ]


def source_lines(fields: Sequence[ExtractField], row: AnyRow) -> Iterator[list[str | int | None]]:
    for field in fields:
        if cell := row.cells.get(field.name):
            start: list[str | int | None] = [row.key, label(field), written_cell(field.type, cell), cell.status]
            remarks = " ".join(_cell_remarks(field, cell))
            for each in cell.citations:
                yield [*start, each.quote, each.document_id, each.section, each.page, remarks]
            if not cell.citations:
                yield [*start, None, None, None, None, remarks]


def violation_lines(row: AnyRow) -> Iterator[list[str | int | None]]:
    for each in row.violations:
        yield [row.key, each.name or each.rule, each.severity, each.message, each.rule]
    for rule in row.unchecked_rules:
        yield [row.key, rule, None, "It could not be checked.", rule]


def _entry(field: ExtractField, cell: Cell | None) -> Entry:
    text = written_cell(field.type, cell)
    if cell is None or cell.value is None or doubt_in(cell):
        return Entry(text, settled=cell is not None and cell.status == "absent" and not doubt_in(cell))
    if isinstance(cell.value, bool | str):
        return Entry(text, whole_date(cell.value) if field.type == "date" else None)
    return Entry(text, cell.value)


def _row_remarks(fields: Sequence[ExtractField], row: AnyRow) -> Iterator[str]:
    if isinstance(row, ReviewRow):
        if row.outdated:
            yield " ".join(("It may be out of date.", *(each.message for each in row.outdated)))
        for field in fields:
            if (cell := row.cells.get(field.name)) and cell.correction:
                since = ", before a change" if cell.correction.outdated else ""
                yield f"{label(field)} was {cell.correction.action}ed by a person{since}."
        yield from (warning.message for warning in row.warnings)
    else:
        yield from (notice.message for notice in family_notices(row.amended_by, row.superseded_by))


def family_notices(amended_by: Sequence[str], superseded_by: str | None) -> Iterator[Notice]:
    if amended_by:
        yield Notice(code="amended", message=f"Read as amended by {', '.join(amended_by)}.")
    if superseded_by:
        yield Notice(code="superseded", message=f"Superseded by {superseded_by}.")


def _cell_remarks(field: ExtractField, cell: Cell) -> Iterator[str]:
    if isinstance(cell, ReviewCell) and (made := cell.correction):
        yield f"{made.action.capitalize()}ed by {made.by or 'a person'} on {written('date', f'{made.at:%Y-%m-%d}')}."
        if made.note:
            yield made.note
        if made.action == "correct" and made.read:
            yield f"The model read: {written_cell(field.type, made.read)}."
    for each in cell.earlier:
        since = f" from {written('date', each.effective_date.isoformat())}" if each.effective_date else ""
        yield f"Earlier: {each.words if each.value is None else written(field.type, each.value)}{since}."
    detail = cell.detail or ""
    others = (*(finding.message for finding in cell.findings), cell.reason)
    yield from filter(None, (detail, *(each for each in others if each and each not in detail)))
