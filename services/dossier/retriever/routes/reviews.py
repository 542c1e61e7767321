"""Reading, stopping and deleting reviews, and the ledger through which answerers run them."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from dossier.api.base import Storable, StorableJson
from dossier.api.ledger import Corrected, Enlisting, Forecast, Orders, Plan, Report, Token, Unread
from dossier.api.reviews import Paged, Review, ReviewList, ReviewRow, RowQuery
from dossier.retriever.routes.dependencies import CallerDep, LedgerDep

router = APIRouter()
_PUBLIC, _LEDGER = "reviews", "the ledger of reviews, for answerers"

ReviewId = Annotated[str, Path(max_length=128), Storable]


@router.get("/reviews", tags=[_PUBLIC])
def list_reviews(query: Annotated[Paged, Query()], caller: CallerDep, ledger: LedgerDep) -> ReviewList:
    """Those whose collections the key may read, newest first."""
    return ledger.page(caller, query)


@router.get("/reviews/{review_id}", tags=[_PUBLIC])
def get_review(
    review_id: ReviewId, query: Annotated[RowQuery, Query()], caller: CallerDep, ledger: LedgerDep
) -> Review:
    """Its state, progress and cost, and a page of its rows."""
    return ledger.get(review_id, caller, query)


@router.post("/reviews/{review_id}/stop", tags=[_PUBLIC])
def stop_review(review_id: ReviewId, caller: CallerDep, ledger: LedgerDep) -> Review:
    """Finished rows stay."""
    return ledger.stop(review_id, caller)


@router.delete("/reviews/{review_id}", status_code=204, tags=[_PUBLIC])
def delete_review(review_id: ReviewId, caller: CallerDep, ledger: LedgerDep) -> None:
    """With its rows and corrections."""
    ledger.delete(review_id, caller)


@router.post("/ledger", tags=[_LEDGER])
def create(body: Enlisting, caller: CallerDep, ledger: LedgerDep) -> Review:
    """Stores a review, with its first worker."""
    return ledger.create(caller, body)


@router.post("/ledger/{review_id}/workers", tags=[_LEDGER])
def enlist(review_id: ReviewId, body: Enlisting, caller: CallerDep, ledger: LedgerDep) -> Review:
    """Begins a run. A review that is running takes the worker beside its others."""
    return ledger.enlist(review_id, caller, body)


@router.post("/ledger/{review_id}/workers/{worker}/plan", status_code=204, tags=[_LEDGER])
def plan(review_id: ReviewId, worker: Token, body: Plan, caller: CallerDep, ledger: LedgerDep) -> None:
    """Takes a part of the list of rows."""
    ledger.plan(review_id, caller, worker, body)


@router.put("/ledger/{review_id}/workers/{worker}", tags=[_LEDGER])
def exchange(
    review_id: ReviewId, worker: Token, body: Annotated[Report, StorableJson], caller: CallerDep, ledger: LedgerDep
) -> Orders:
    """Stores finished rows and hands out others. It is outside the rate limit, so that no paid row is lost."""
    return ledger.exchange(review_id, caller, worker, body)


@router.post("/ledger/{review_id}/forecast", tags=[_LEDGER])
def forecast(review_id: ReviewId, body: Forecast, caller: CallerDep, ledger: LedgerDep) -> Unread:
    """What a run would read of these rows."""
    return ledger.forecast(review_id, caller, body)


@router.post("/ledger/{review_id}/corrections", tags=[_LEDGER])
def correct(
    review_id: ReviewId, body: Annotated[Corrected, StorableJson], caller: CallerDep, ledger: LedgerDep
) -> ReviewRow:
    """Stores a correction, unless the row has changed since the rules were applied to it."""
    return ledger.correct(review_id, caller, body)
