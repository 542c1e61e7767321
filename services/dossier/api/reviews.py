"""Reviews: an extraction that is stored, runs by itself, and can be corrected."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, model_validator

from dossier.api import limits
from dossier.api.answer import ModelUsage
from dossier.api.base import Input, Note, Notice, Open, Output, Storable, Text
from dossier.api.documents import Name
from dossier.api.extract import Cell, CellStatus, ExtractField, ExtractRequest, Phrase, PlaybookRule, Violation
from dossier.api.outdated import Outdated

ReviewState = Literal["running", "done", "interrupted"]
ExportFormat = Literal["xlsx", "csv"]
RowKey = Annotated[str, Field(min_length=1, max_length=limits.ROW_KEY_CHARACTERS), Storable]

ANY_RULE = "*"
BY_SEVERITY = "@severity"


class EstimateRequest(ExtractRequest):
    name: Name | None = None

    @model_validator(mode="after")
    def _check_stored(self) -> Self:
        if self.documents is not None:
            raise ValueError("a review reads stored documents; add these to a collection, or use /extract")
        if self.keys is not None:
            raise ValueError("a review has every row of its Scope, and takes no `keys`")
        return self


class ReviewRequest(EstimateRequest):
    """`deadline_s` is for each row, and `max_total_tokens` for each run."""

    name: Name

    model_config = {
        "json_schema_extra": {"examples": [{"name": "Suppliers", "fields": [{"name": "cap", "type": "money"}]}]}
    }


class ReviewChanges(Input):
    """What is given takes the place of the review's own. Cells of an unchanged field are not read again."""

    name: Name | None = None
    fields: list[ExtractField] | None = None
    rules: list[Phrase | PlaybookRule] | None = None
    instructions: Text | None = None
    max_total_tokens: int | None = None

    model_config = {"json_schema_extra": {"examples": [{"rules": ["cap >= 'EUR 1 million'"]}]}}


class Estimate(Output):
    documents: int = Field(description="In the Scope.")
    rows: int
    rows_to_read: int = Field(description="Those that are new, changed or failed, or that lack a field.")
    input_tokens: int
    output_tokens: int = Field(description="Without thinking, which can't be foreseen.")
    cost_usd: float | None = Field(None, description="Null where no prices are set.")
    max_total_tokens: int = Field(description="Where a run stops. Running it again goes on from there.")


class CorrectionRequest(Input):
    key: RowKey = Field(description="The row's.")
    field: Annotated[str, Field(max_length=64), Storable]
    action: Literal["confirm", "correct", "clear"] = Field(description="`clear` goes back to what was read.")
    value: StrictBool | StrictInt | StrictFloat | Note | None = Field(
        None, description='For `correct`, as people write it: "60 days", "EUR 5,000". Null says that it is absent.'
    )
    note: Note | None = None

    model_config = {
        "json_schema_extra": {
            "examples": [{"key": "msa.pdf", "field": "cap", "action": "correct", "value": "EUR 5,000"}]
        }
    }


class Correction(Output):
    action: Open[Literal["confirm", "correct"]]
    note: str | None = None
    by: str | None = Field(description="The key's name. Null where there are no keys.")
    at: datetime
    outdated: bool = Field(False, description="The row's documents, or the field, have changed since.")
    read: Cell | None = Field(None, description="The model's latest reading, without its citations.")
    read_text: str | None = None


class ReviewCell(Cell):
    """Where a person has corrected it, `status` and `value` are theirs, and `citations` the model's."""

    text: str | None = Field(None, description='The value as people write it, such as "60 days".')
    order: float | None = Field(None, description="Sorts the values of a field that is not text.")
    correction: Correction | None = None


class ReviewRow(Output):
    key: str
    title: str | None = None
    collection: str = Field(description="Of its first document.")
    document_ids: list[str]
    pending: bool = Field(description="A run has yet to read it, or to apply the rules to it.")
    changed: bool = Field(description="It is `outdated`. Run the review again.")
    outdated: list[Outdated] = Field([], description="Why it may no longer be true.")
    cells: dict[str, ReviewCell] = Field(description="A field that has not been read has none.")
    violations: list[Violation] = []
    unchecked_rules: list[str] = []
    warnings: list[Notice] = []
    revision: int = Field(description="Grows with each change to the row.")


class Progress(Output):
    done: int = Field(description="Rows.")
    total: int
    failed: int = Field(description="Rows that are done and have a cell that the model or the judge failed on.")


class ReviewSummary(Output):
    id: str
    name: str
    collections: list[str]
    created_at: datetime
    created_by: str | None = None
    may_change: bool = Field(description="Whether this key may run, correct and delete it.")
    state: Open[ReviewState]
    detail: str | None = Field(None, description="Why it is `interrupted`.")
    progress: Progress
    outdated_rows: int = Field(0, description="Rows that may no longer be true. Run it again.")
    new_documents: int = Field(0, description="Documents of its Scope that are in no row yet. Run it again.")
    model: str | None = None
    usage: ModelUsage = Field(description="Of all its runs.")


class Review(ReviewSummary):
    request: dict[str, Any] = Field(description="Its Scope, fields and rules, as a body for `/extract`.")
    rows: list[ReviewRow]
    matching: int = Field(description="Rows that pass the filter, on all pages.")
    next_cursor: str | None = None


class ReviewList(Output):
    reviews: list[ReviewSummary]
    next_cursor: str | None = None


class Paged(Input):
    limit: int = Field(100, ge=0, le=500)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$")

    @property
    def offset(self) -> int:
        return int(self.cursor or 0)

    def next_cursor(self, total: int) -> str | None:
        return str(self.offset + self.limit) if self.limit and self.offset + self.limit < total else None


class RowQuery(Paged):
    key: RowKey | None = Field(None, description="Only this row.")
    search: Name | None = Field(None, description="Each of its words must be in the row's key or a title.")
    status: CellStatus | None = Field(None, description="Only rows with such a cell: in `field`, if that is given.")
    field: Name | None = None
    violation: Phrase | None = Field(None, description=f"A rule's name, or its text if it has none. `{ANY_RULE}`: any.")
    sort: Name | None = Field(None, description=f"A field, or `{BY_SEVERITY}`. Default: the key.")
    descending: bool = False
