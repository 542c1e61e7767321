"""What an answerer and the retriever say to each other about a review. The retriever keeps its ledger."""

import hashlib
import json
from typing import Annotated, Literal

from pydantic import Field

from dossier.api import limits
from dossier.api.answer import ModelUsage
from dossier.api.base import CollectionName, DocumentId, Input, Note, Notice, Output, Storable, Text
from dossier.api.documents import MetadataValue
from dossier.api.extract import Violation
from dossier.api.reviews import ReviewCell, ReviewRequest, RowKey

ROWS_PER_CALL = 200

Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


def group_key(value: MetadataValue) -> str | None:
    """The name of the row that documents with this value of `group_by` share."""
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def row_key(name: str) -> str:
    """A value of `group_by` may be longer than a database can index."""
    if len(name) <= limits.ROW_KEY_CHARACTERS:
        return name
    return f"{name[: limits.NAME_CHARACTERS]}… {hashlib.sha256(json.dumps(name).encode()).hexdigest()[:16]}"


class Enlisting(Input):
    """A worker is one answerer's part in one run. It starts by listing the rows, and then takes them."""

    worker: Token
    review: ReviewRequest
    model: Annotated[str, Field(max_length=1_000), Storable]


class RowSource(Input):
    collection: CollectionName
    id: DocumentId
    version: Token
    own: bool = Field(description="False for an amendment, or a related document, that bears on the row's own.")


class PlannedRow(Input):
    key: RowKey
    sources: list[RowSource] = Field(min_length=1, max_length=limits.IDS_PER_SCOPE)
    unreadable: bool = Field(False, description="A part of one of its files is missing from the text, or may be.")


class Plan(Input):
    rows: list[PlannedRow] = Field(max_length=ROWS_PER_CALL)
    last: bool = Field(description="Rows that no part of the plan named have left the Scope.")


class Forecast(Input):
    review: ReviewRequest
    rows: list[PlannedRow] = Field(max_length=ROWS_PER_CALL)


class Unread(Output):
    fields: dict[str, list[str]] = Field(description="By row, the fields that a run would read.")


class Assignment(Output):
    key: str
    sources: list[RowSource]
    revision: int
    fields: list[str] = Field(description="To read. With none, only the rules are to be applied.")
    cells: dict[str, ReviewCell] = Field(description="Those that it has already.")


class Verdict(Input):
    """What the rules make of a row's cells, as they stood at `revision`."""

    key: RowKey
    revision: int = Field(ge=0, lt=2**31)
    violations: list[Violation]
    unchecked_rules: list[Text]


class FinishedRow(Verdict):
    cells: dict[str, ReviewCell] = Field(description="Those that were read.")
    warnings: list[Notice] = []


class Report(Input):
    """It renews the worker's lease, and can be sent twice."""

    finished: list[FinishedRow] = Field([], max_length=ROWS_PER_CALL)
    holding: list[RowKey] = Field([], max_length=10 * ROWS_PER_CALL, description="Its other rows are given up.")
    wanted: int = Field(0, ge=0, le=ROWS_PER_CALL)
    usage: ModelUsage = Field(description="Since it enlisted.")
    leaving: bool = False
    detail: Note | None = Field(None, description="Why it leaves before the end.")


class Orders(Output):
    assignments: list[Assignment] = []
    go_on: bool = Field(description="False once the review is done or stopped.")


class Corrected(Verdict):
    field: Annotated[str, Field(max_length=64), Storable]
    action: Literal["confirm", "correct", "clear"]
    cell: ReviewCell | None = Field(description="The person's status and value. Null with `clear`.")
    note: Note | None = None
