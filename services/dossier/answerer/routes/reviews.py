"""The routes of reviews that need the answer model, and exports. The rest are passed on to the retriever."""

from typing import Annotated

from fastapi import APIRouter, Body, Path, Query, Response
from fastapi.responses import StreamingResponse

from dossier.answerer.reviews.export import MEDIA_TYPES, export
from dossier.answerer.routes.dependencies import RetrieverDep, ReviewerDep
from dossier.api.base import Storable
from dossier.api.reviews import (
    Estimate,
    EstimateRequest,
    ExportQuery,
    Review,
    ReviewChanges,
    ReviewRequest,
)
from dossier.web.downloads import attachment

router = APIRouter(prefix="/reviews", tags=["reviews"])

ReviewId = Annotated[str, Path(max_length=128), Storable]
Changes = Annotated[ReviewChanges, Body(default_factory=ReviewChanges)]


@router.post("")
async def create_review(body: ReviewRequest, retriever: RetrieverDep, reviewer: ReviewerDep) -> Review:
    """Stores a review and starts it. It runs on after the caller has left."""
    return await reviewer.create(retriever, body)


@router.post("/estimate")
async def estimate_review(body: EstimateRequest, retriever: RetrieverDep, reviewer: ReviewerDep) -> Estimate:
    """What such a review would take. Nothing is stored or spent."""
    return await reviewer.estimate(retriever, body)


@router.post("/{review_id}/run")
async def run_review(review_id: ReviewId, body: Changes, retriever: RetrieverDep, reviewer: ReviewerDep) -> Review:
    """Reads what is new, changed or failed. Where another answerer is running it, this one shares the rows."""
    return await reviewer.run(retriever, review_id, body)


@router.post("/{review_id}/estimate")
async def estimate_run(review_id: ReviewId, body: Changes, retriever: RetrieverDep, reviewer: ReviewerDep) -> Estimate:
    """What running it again, with these changes, would take."""
    return await reviewer.estimate_run(retriever, review_id, body)


@router.get(
    "/{review_id}/export",
    response_class=Response,
    responses={200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}},
)
async def export_review(
    review_id: ReviewId, query: Annotated[ExportQuery, Query()], retriever: RetrieverDep
) -> Response:
    """The rows that the same filters list, in their order. A calendar has the dates of one field."""
    name, pieces = await export(retriever, review_id, query)
    return StreamingResponse(pieces, media_type=MEDIA_TYPES[query.format], headers=attachment(name))
