"""`POST /scope`."""

from fastapi import APIRouter, Request, Response

from dossier.api.scope import ScopePage, ScopeRequest
from dossier.retriever.routes.dependencies import CallerDep, CorpusDep
from dossier.web.replies import respond

router = APIRouter(tags=["documents"])


@router.post("/scope", response_model=ScopePage)
async def read_scope(body: ScopeRequest, request: Request, caller: CallerDep, corpus: CorpusDep) -> Response:
    """The documents that these fields select, whole, with totals. A page of long documents ends before `limit`."""
    caller.require_read(body.collection_names)
    return await respond(request, lambda _: corpus.page(body), stream=False)
