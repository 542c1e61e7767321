"""The lines of the three sheets: values, their sources, and violations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from dossier.api.base import Notice
from dossier.api.extract import Cell, ExtractField, Money, PlaybookRule, Row
from dossier.api.reviews import Correction, ReviewCell, ReviewRow
from dossier.values.written import doubt_in, whole_date, written, written_cell

SOURCE_HEADER = ("Document", "Field", "Value", "Status", "Quote", "File", "Section", "Page", "Remarks")
VIOLATION_HEADER = ("Document", "Rule", "Severity", "Result", "Check")

AnyRow = Row | ReviewRow
Rules = Sequence[str | PlaybookRule]


@dataclass(frozen=True)
class Entry:
    """`typed` is what a workbook holds in place of `text`, so that it can be sorted and added up."""

    text: str
    typed: float | Money | date | None = None
    settled: bool = True


def value_header(fields: Sequence[ExtractField]) -> list[str]:
    working = ["Working"] if any(field.formula for field in fields) else []
    return ["Document", "Title", *map(label, fields), "Violations", "Remarks", "Undecided rules", *working]


def label(field: ExtractField) -> str:
    words = field.name.replace("_", " ").strip() or field.name
    return words[0].upper() + words[1:]


def value_line(fields: Sequence[ExtractField], rules: Rules, row: AnyRow) -> list[Entry]:
    computed = [(label(field), row.cells.get(field.name)) for field in fields if field.formula]
    working = "\n".join(f"{name}: {cell.working}" for name, cell in computed if cell and cell.working)
    return [
        Entry(row.key),
        Entry(row.title or "" if isinstance(row, ReviewRow) else ""),
        *(_entry(field, row.cells.get(field.name)) for field in fields),
        Entry("; ".join(f"Breaks: {violation.name or violation.rule}" for violation in row.violations)),
        Entry(" ".join(row_remarks(fields, row))),
        Entry("; ".join(name for name, _, _ in _undecided(rules, row)), settled=False),
        *([Entry(working)] if computed else []),
    ]


def source_lines(fields: Sequence[ExtractField], row: AnyRow) -> Iterator[list[str | int | None]]:
    for field in fields:
        if cell := row.cells.get(field.name):
            start: list[str | int | None] = [row.key, label(field), written_cell(field.type, cell), cell.status]
            remarks = " ".join(cell_remarks(field, cell))
            for each in cell.citations:
                yield [*start, each.quote, each.document_id, each.section, each.page, remarks]
            if not cell.citations:
                yield [*start, None, None, None, None, remarks]


def violation_lines(rules: Rules, row: AnyRow) -> Iterator[list[str | int | None]]:
    for each in row.violations:
        yield [row.key, f"Breaks: {each.name or each.rule}", each.severity, each.message, each.rule]
    for name, severity, text in _undecided(rules, row):
        yield [row.key, f"Undecided: {name}", severity, "Its cells can't decide it.", text]


def _undecided(rules: Rules, row: AnyRow) -> Iterator[tuple[str, str | None, str]]:
    """Each rule's name, severity and text."""
    named = {each.rule: each for each in rules if not isinstance(each, str)}
    for text in row.unchecked_rules:
        yield (named[text].name, named[text].severity, text) if text in named else (text, None, text)


def _entry(field: ExtractField, cell: Cell | None) -> Entry:
    text = written_cell(field.type, cell)
    if cell is None or cell.value is None or doubt_in(cell):
        return Entry(text, settled=cell is not None and cell.status in ("absent", "present") and not doubt_in(cell))
    if isinstance(cell.value, bool | str):
        return Entry(text, whole_date(cell.value) if field.type == "date" else None)
    return Entry(text, cell.value)


def row_remarks(fields: Sequence[ExtractField], row: AnyRow) -> Iterator[str]:
    if row.our_role:
        yield f"Our role: {row.our_role}."
    if isinstance(row, ReviewRow):
        if row.outdated:
            yield " ".join(("It may be out of date.", *(each.message for each in row.outdated)))
        for field in fields:
            if (cell := row.cells.get(field.name)) and cell.correction:
                since = ", before a change" if cell.correction.outdated else ""
                yield f"{label(field)} was {cell.correction.action}ed by a person{since}."
            if cell and cell.earlier_confirmation:
                yield f"{label(field)} was confirmed as {cell.earlier_confirmation.text or 'absent'}, before a change."
        yield from (warning.message for warning in row.warnings)
    else:
        yield from (notice.message for notice in family_notices(row.amended_by, row.superseded_by))


def family_notices(amended_by: Sequence[str], superseded_by: str | None) -> Iterator[Notice]:
    if amended_by:
        yield Notice(code="amended", message=f"Read as amended by {', '.join(amended_by)}.")
    if superseded_by:
        yield Notice(code="superseded", message=f"Superseded by {superseded_by}.")


def cell_remarks(field: ExtractField, cell: Cell) -> Iterator[str]:
    if cell.working:
        yield f"Worked out: {cell.working}"
    if isinstance(cell, ReviewCell) and (made := cell.earlier_confirmation):
        yield f"Before a change, it was confirmed as {made.text or 'absent'} {_by(made)}."
    if isinstance(cell, ReviewCell) and (made := cell.correction):
        yield f"{made.action.capitalize()}ed {_by(made)}."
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


def _by(made: Correction) -> str:
    return f"by {made.by or 'a person'} on {written('date', f'{made.at:%Y-%m-%d}')}"
