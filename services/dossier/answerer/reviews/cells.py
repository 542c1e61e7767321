"""A review's cells: from what the model read, and from what a person typed."""

from dossier.api.errors import InvalidError
from dossier.api.extract import Cell, ExtractField
from dossier.api.reviews import CorrectionRequest, ReviewCell
from dossier.values.cells import typed_value
from dossier.values.operands import sort_key
from dossier.values.written import written


def review_cell(field: ExtractField, cell: Cell) -> ReviewCell:
    if cell.value is None:
        return ReviewCell(**dict(cell))
    return ReviewCell(**dict(cell), text=written(field.type, cell.value), order=sort_key(field.type, cell.value))


def persons_cell(field: ExtractField, request: CorrectionRequest, standing: ReviewCell | None) -> ReviewCell | None:
    if request.action == "clear":
        return None
    if request.action == "confirm":
        if standing is None or standing.status not in ("found", "absent"):
            raise InvalidError("The cell has no value to confirm. Correct it, with null if the clause is absent.")
        return review_cell(field, Cell(status=standing.status, value=standing.value))
    if "value" not in request.model_fields_set:
        raise InvalidError("A correction needs a `value`. Null says that the clause is absent.")
    if request.value is None:
        return ReviewCell(status="absent")
    return review_cell(field, Cell(status="found", value=typed_value(field, request.value)))
