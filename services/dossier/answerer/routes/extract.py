"""`POST /extract`."""

from functools import partial

from fastapi import APIRouter, Request, Response

from dossier.answerer.routes.dependencies import ExtractorDep
from dossier.api.extract import ExtractRequest, ExtractResponse
from dossier.web.auth import BearerKey
from dossier.web.replies import documented, respond

router = APIRouter(tags=["answers"])


@router.post("/extract", **documented(ExtractResponse))
async def extract(body: ExtractRequest, request: Request, extractor: ExtractorDep, api_key: BearerKey) -> Response:
    """Reads typed fields out of every document of a Scope. Code reads each value from its quote or its table cell."""
    return await respond(request, partial(extractor.extract, body, api_key), stream=body.stream)
