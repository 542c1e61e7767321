"""The routes of pairs that need the answer model. The rest are passed on to the retriever."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Request, Response

from dossier.answerer.linking.run import LinkRun
from dossier.answerer.routes.dependencies import ModelsDep, RetrieverDep
from dossier.api.base import CollectionName
from dossier.api.links import LinkEstimate, LinkRequest, LinkResponse
from dossier.web.replies import documented, respond

router = APIRouter(prefix="/collections/{collection}/pairs", tags=["documents"])


async def _run(collection: CollectionName, retriever: RetrieverDep, models: ModelsDep) -> LinkRun:
    return LinkRun(retriever, models, collection)


RunDep = Annotated[LinkRun, Depends(_run)]
Asked = Annotated[LinkRequest, Body(default_factory=LinkRequest)]


@router.post("/estimate")
async def estimate_linking(body: Asked, run: RunDep) -> LinkEstimate:
    """What reading the unread pairs would take. Nothing is stored or spent."""
    return await run.estimate(body)


@router.post("/link", **documented(LinkResponse))
async def link_documents(body: Asked, run: RunDep, request: Request) -> Response:
    """Has the answer model read each unread pair. It stops when the caller leaves, and what was read is kept."""
    return await respond(request, partial(run.run, body), stream=body.stream)
