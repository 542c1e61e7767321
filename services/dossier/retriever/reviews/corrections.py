"""Stores what a person says of a cell."""

from dataclasses import replace
from datetime import UTC, datetime

from sqlalchemy import select

from dossier.api.errors import ConflictError
from dossier.api.ledger import Corrected
from dossier.retriever.catalog.review_schema import review_rows
from dossier.retriever.reviews import cells
from dossier.retriever.reviews.record import Record


def correct(record: Record, body: Corrected) -> None:
    row = record.connection.execute(select(review_rows).where(record.listed, review_rows.c.key == body.key)).first()
    if row is None or row.revision != body.revision or body.field not in record.asked:
        raise ConflictError("The row changed while it was corrected. Look at it again.", code="row_changed")
    correction = None
    if body.cell is not None:
        correction = body.model_dump(include={"action", "note"}) | {
            "cell": cells.of_a_person(body.cell),
            "by": record.caller.name or None,
            "at": datetime.now(UTC).isoformat(),
            "basis": row.basis,
            "asked": record.asked[body.field],
        }
    stored = cells.load(record, [body.key])[body.key].get(body.field, cells.StoredCell())
    cells.save(record, body.key, {body.field: replace(stored, correction=correction)})
    cells.judge(record, body)
