"""`POST /retrieve`."""

from functools import partial

from fastapi import APIRouter, Request, Response

from dossier.api.retrieve import RetrieveRequest, RetrieveResponse
from dossier.retriever.routes.dependencies import CallerDep, LocalOnlyDep, PartOf, RetrievalDep
from dossier.web.replies import documented, respond

router = APIRouter(tags=["search"])


@router.post("/retrieve", **documented(RetrieveResponse))
async def retrieve(
    body: RetrieveRequest,
    request: Request,
    caller: CallerDep,
    retrieval: RetrievalDep,
    local_only: LocalOnlyDep,
    part_of: PartOf = None,
) -> Response:
    """The passages that answer a query, best first, found in as many rounds of searching as the policy needs."""
    return await respond(
        request, partial(retrieval.retrieve, body, caller, local_only=local_only, part_of=part_of), stream=body.stream
    )
