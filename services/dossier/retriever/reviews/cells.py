"""A review's cells: what the model read, with a person's correction over it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import delete, insert, select, update

from dossier.api.extract import SEVERITIES, Cell
from dossier.api.ledger import Verdict
from dossier.api.reviews import Correction, ReviewCell
from dossier.retriever.catalog.review_schema import review_cells, review_rows
from dossier.retriever.reviews.record import Record

_OF_A_PERSON = {"status", "value", "text", "order"}
_SORTED_CHARACTERS = 100
RULE_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class StoredCell:
    asked: str | None = None
    read: dict[str, Any] | None = None
    correction: dict[str, Any] | None = None
    """A `Correction`, with the person's `cell`, and the `basis` and `asked` that it was made for."""

    def answers(self, asked: str) -> bool:
        return self.read is not None and self.asked == asked

    def needs_reading(self, asked: str) -> bool:
        return not self.answers(asked) or Cell.model_validate(self.read).failed

    def shown(self, asked: str, basis: str | None) -> ReviewCell | None:
        """`basis` is None where the row's documents are no longer those that it was planned with."""
        read = ReviewCell.model_validate(self.read) if self.answers(asked) else None
        if (made := self.correction) is None:
            return read
        correction = Correction(
            **{name: made[name] for name in ("action", "note", "by", "at")},
            outdated=(made["basis"], made["asked"]) != (basis, asked),
            read=Cell(status=read.status, value=read.value, support=read.support) if read else None,
            read_text=read.text if read else None,
        )
        return ReviewCell(**made["cell"], citations=read.citations if read else [], correction=correction)

    def with_reading(self, asked: str, cell: ReviewCell) -> "StoredCell":
        return replace(self, asked=asked, read=cell.model_dump(mode="json", exclude={"correction"}))


Cells = dict[str, StoredCell]


def of_a_person(cell: ReviewCell) -> dict[str, Any]:
    """Without the quotes, which go when their document does."""
    return cell.model_dump(mode="json", include=_OF_A_PERSON)


def load(record: Record, keys: Collection[str]) -> dict[str, Cells]:
    """By row. Any row can be looked up."""
    cells: dict[str, Cells] = defaultdict(dict)
    query = select(review_cells).where(review_cells.c.review_id == record.id, review_cells.c.row_key.in_(keys))
    for row in record.connection.execute(query):
        cells[row.row_key][row.field] = StoredCell(row.asked, row.read, row.correction)
    return cells


def unread(cells: Cells, asked: Mapping[str, str]) -> list[str]:
    return [name for name, digest in asked.items() if cells.get(name, StoredCell()).needs_reading(digest)]


def shown(cells: Cells, asked: Mapping[str, str], basis: str | None) -> dict[str, ReviewCell]:
    views = {name: cells[name].shown(digest, basis) for name, digest in asked.items() if name in cells}
    return {name: view for name, view in views.items() if view}


def save(record: Record, key: str, cells: Cells) -> None:
    place = (review_cells.c.review_id == record.id) & (review_cells.c.row_key == key)
    record.connection.execute(delete(review_cells).where(place, review_cells.c.field.in_(cells)))
    if cells:
        rows = [{"review_id": record.id, "row_key": key} | _columns(name, cell) for name, cell in cells.items()]
        record.connection.execute(insert(review_cells), rows)


def judge(record: Record, verdict: Verdict, **values: object) -> None:
    """Store what the rules make of a row, with other `values` of it."""
    violations = verdict.violations
    ranks = [len(SEVERITIES) - SEVERITIES.index(each.severity) for each in violations if each.severity in SEVERITIES]
    record.connection.execute(
        update(review_rows)
        .where(review_rows.c.review_id == record.id, review_rows.c.key == verdict.key)
        .values(
            verdict=verdict.model_dump(mode="json", include={"violations", "unchecked_rules"}),
            violated=RULE_SEPARATOR.join(["", *(each.name or each.rule for each in violations), ""]),
            severity=1 + max(ranks, default=0) if violations else 0,
            revision=review_rows.c.revision + 1,
            **values,
        )
    )


def _columns(name: str, cell: StoredCell) -> dict[str, Any]:
    standing = cell.correction["cell"] if cell.correction else cell.read or {}
    return {
        "field": name,
        "asked": cell.asked,
        "read": cell.read,
        "correction": cell.correction,
        "status": standing.get("status"),
        "number": standing.get("order"),
        "words": text.casefold()[:_SORTED_CHARACTERS] if (text := standing.get("text")) else None,
    }
