"""`POST /retrieve`."""

from functools import partial

from fastapi import APIRouter, Request, Response

from dossier.api.retrieve import RetrieveRequest, RetrieveResponse
from dossier.retriever.routes.dependencies import CallerDep, RetrievalDep
from dossier.web.replies import documented, respond

router = APIRouter(tags=["search"])


@router.post("/retrieve", **documented(RetrieveResponse))
async def retrieve(body: RetrieveRequest, request: Request, caller: CallerDep, retrieval: RetrievalDep) -> Response:
    """The passages that answer a query, best first, found in as many rounds of searching as the policy needs."""
    return await respond(request, partial(retrieval.retrieve, body, caller), stream=body.stream)
