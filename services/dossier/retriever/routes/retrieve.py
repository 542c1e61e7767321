"""`POST /retrieve`."""

from functools import partial
from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Header, Request, Response

from dossier.api.retrieve import LOCAL_ONLY_HEADER, RetrieveRequest, RetrieveResponse
from dossier.retriever.routes.dependencies import CallerDep, RetrievalDep
from dossier.web.replies import documented, respond

router = APIRouter(tags=["search"])

LocalOnly = Annotated[str, Header(alias=LOCAL_ONLY_HEADER, max_length=8_192, include_in_schema=False)]


@router.post("/retrieve", **documented(RetrieveResponse))
async def retrieve(
    body: RetrieveRequest, request: Request, caller: CallerDep, retrieval: RetrievalDep, local_only: LocalOnly = ""
) -> Response:
    """The passages that answer a query, best first, found in as many rounds of searching as the policy needs."""
    patterns = [unquote(pattern) for pattern in local_only.split(",") if pattern]
    return await respond(request, partial(retrieval.retrieve, body, caller, local_only=patterns), stream=body.stream)
