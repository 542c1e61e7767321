"""Carries a field's cells and corrections to its new name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sqlalchemy import delete, exists, select, update

from dossier.api.extract import ExtractField
from dossier.api.reviews import ReviewRequest
from dossier.retriever.catalog.review_schema import review_cells
from dossier.retriever.reviews.cells import Cells, StoredCell, question
from dossier.retriever.reviews.record import Record, stored_request


@dataclass(frozen=True)
class Rename:
    old: str
    new: str
    old_digest: str
    new_digest: str
    """Of the same question under the new name. A field with no description asks by its name, and is read again."""


def renames_in(record: Record, request: ReviewRequest) -> list[Rename]:
    """Those that `renamed_from` gives, and each field that differs from a dropped one in nothing but its name."""
    before, after = record.questions, {field.name: field for field in request.read_fields}
    if stored_request(request)["fields"] == record.row.request["fields"]:
        return []
    given = {
        field.renamed_from: name
        for name, field in after.items()
        if field.renamed_from in before and field.renamed_from != name
    }
    # A playbook that is sent again still says `renamed_from`, though both names may be in use by now.
    names = {old: new for old, new in given.items() if new not in before or new in given or old not in after}
    dropped = [each.field for name, each in before.items() if name not in after and name not in names]
    added = [field for name, field in after.items() if name not in before and name not in names.values()]
    names |= {old: new for old, new in _lookalikes(dropped, added) if not _has_cells(record, new)}
    renames = []
    for old, new in names.items():
        was = before[old]
        same = question(was.field.model_copy(update={"name": new}), record.request) if was.field.description else was
        renames.append(Rename(old, new, was.digest, same.digest))
    return renames


def renamed(cells: Cells, renames: list[Rename]) -> Cells:
    """A row's readings as `rename` would leave them."""
    names = {name for each in renames for name in (each.old, each.new)}
    result = {name: cell for name, cell in cells.items() if name not in names}
    for each in renames:
        cell = cells.get(each.old, StoredCell())
        result[each.new] = replace(cell, asked=each.new_digest) if cell.asked == each.old_digest else cell
    return result


def rename(record: Record, renames: list[Rename]) -> None:
    """By way of names that no field can have, since two fields may swap theirs."""
    connection, ours = record.connection, review_cells.c.review_id == record.id
    for each in renames:
        column = ours & (review_cells.c.field == each.old)
        answered = column & (review_cells.c.asked == each.old_digest)
        connection.execute(update(review_cells).where(answered).values(asked=each.new_digest))
        corrected = select(review_cells.c.row_key, review_cells.c.correction).where(
            column, review_cells.c.correction.is_not(None)
        )
        for key, made in connection.execute(corrected).all():
            if made["asked"] == each.old_digest:
                cell = update(review_cells).where(column, review_cells.c.row_key == key)
                connection.execute(cell.values(correction=made | {"asked": each.new_digest}))
        connection.execute(update(review_cells).where(column).values(field=f">{each.new}"))
    for each in renames:
        connection.execute(delete(review_cells).where(ours, review_cells.c.field == each.new))
        moved = ours & (review_cells.c.field == f">{each.new}")
        connection.execute(update(review_cells).where(moved).values(field=each.new))


def _lookalikes(dropped: list[ExtractField], added: list[ExtractField]) -> Iterator[tuple[str, str]]:
    """Only where there is one of each."""

    def alike(field: ExtractField, others: list[ExtractField]) -> list[ExtractField]:
        return [other for other in others if _unnamed(other) == _unnamed(field)]

    for old in dropped:
        match alike(old, dropped), alike(old, added):
            case [_], [new]:
                yield old.name, new.name


def _unnamed(field: ExtractField) -> Mapping[str, object]:
    return field.model_dump(exclude={"name", "renamed_from"})


def _has_cells(record: Record, name: str) -> bool:
    """A field that was dropped keeps its cells, for when it comes back."""
    held = exists().where(review_cells.c.review_id == record.id, review_cells.c.field == name)
    return bool(record.connection.scalar(select(held)))
