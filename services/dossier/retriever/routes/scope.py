"""`POST /scope`."""

import asyncio

from fastapi import APIRouter, Response

from dossier.api.scope import ScopePage, ScopeRequest
from dossier.retriever.routes.dependencies import CallerDep, CorpusDep

router = APIRouter(tags=["documents"])


@router.post("/scope", response_model=ScopePage)
async def read_scope(body: ScopeRequest, caller: CallerDep, corpus: CorpusDep) -> Response:
    """The documents that these fields select, whole, with totals. A page of long documents ends before `limit`."""
    caller.require_read(body.collection_names)
    page = await corpus.page(body)
    return Response(await asyncio.to_thread(page.model_dump_json), media_type="application/json")
