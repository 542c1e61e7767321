"""A review's cells: from what the model read, and from what a person typed."""

from datetime import datetime

from dateutil.relativedelta import relativedelta

from dossier.api.errors import InvalidError
from dossier.api.extract import Cell, CellValue, ExtractField, FieldType
from dossier.api.reviews import CorrectionRequest, ReviewCell
from dossier.values.cells import typed_value
from dossier.values.operands import Amount, UndecidableError, WorkingTime, operand
from dossier.values.written import written

_MONTH_DAYS = 30.44
_DAY_S, _HOUR_S = 86_400, 3_600


def review_cell(field: ExtractField, cell: Cell) -> ReviewCell:
    if cell.value is None:
        return ReviewCell(**dict(cell))
    return ReviewCell(**dict(cell), text=written(field.type, cell.value), order=_order(field.type, cell.value))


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


def _order(kind: FieldType, value: CellValue) -> float | None:
    try:
        comparable = operand(kind, value)
    except UndecidableError:
        return None
    match comparable:
        case Amount(number=number):
            return float(number)
        case datetime() as day:
            return day.toordinal()
        case relativedelta() as span:
            days = (span.years * 12 + span.months) * _MONTH_DAYS + span.days
            return days * _DAY_S + span.hours * _HOUR_S + span.minutes * 60 + span.seconds
        case WorkingTime(number=number, unit=unit):
            return float(number) * (_DAY_S if unit.endswith("day") else _HOUR_S)
    return None
