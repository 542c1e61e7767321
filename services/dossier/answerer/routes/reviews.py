"""The routes of reviews that need the answer model or the rules. The rest are passed on to the retriever."""

from typing import Annotated

from fastapi import APIRouter, Body, Path, Query, Response
from fastapi.responses import StreamingResponse

from dossier.answerer.reviews.export import MEDIA_TYPES, export
from dossier.answerer.routes.dependencies import RetrieverDep, ReviewerDep
from dossier.api.base import Storable
from dossier.api.reviews import (
    CorrectionRequest,
    Estimate,
    EstimateRequest,
    ExportFormat,
    Review,
    ReviewChanges,
    ReviewRequest,
    ReviewRow,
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


@router.post("/{review_id}/corrections")
async def correct_cell(
    review_id: ReviewId, body: CorrectionRequest, retriever: RetrieverDep, reviewer: ReviewerDep
) -> ReviewRow:
    """Confirms or corrects a cell, and applies the rules to its row again. No run overwrites it."""
    return await reviewer.correct(retriever, review_id, body)


@router.get(
    "/{review_id}/export",
    response_class=Response,
    responses={200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}},
)
async def export_review(
    review_id: ReviewId, retriever: RetrieverDep, kind: Annotated[ExportFormat, Query(alias="format")] = "xlsx"
) -> Response:
    """A sheet of values. A workbook also has one of sources and one of violations."""
    name, pieces = await export(retriever, review_id, kind)
    return StreamingResponse(pieces, media_type=MEDIA_TYPES[kind], headers=attachment(f"{name}.{kind}"))
