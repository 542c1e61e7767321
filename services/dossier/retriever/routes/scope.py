"""`POST /scope`."""

import asyncio

from fastapi import APIRouter, Request, Response

from dossier.api.events import Emit
from dossier.api.scope import ScopePage, ScopeRequest
from dossier.retriever.corpus import Corpus
from dossier.retriever.routes.dependencies import CallerDep, CorpusDep, LocalOnlyDep, PartOf, TracesDep
from dossier.text.languages import languages_of
from dossier.web.replies import respond
from dossier.web.settings import stays_local

router = APIRouter(tags=["documents"])

_SAMPLED = 20


@router.post("/scope", response_model=ScopePage)
async def read_scope(
    body: ScopeRequest,
    request: Request,
    caller: CallerDep,
    corpus: CorpusDep,
    traces: TracesDep,
    local_only: LocalOnlyDep,
    part_of: PartOf = None,
) -> Response:
    """The documents that these fields select, whole, with totals. A page of long documents ends before `limit`."""
    caller.require_read(body.collection_names)

    async def work(_: Emit) -> ScopePage:
        page, origin = await corpus.page(body), await traces.origin(body.follows, part_of, caller)
        page.totals.local_only |= stays_local(local_only, (*body.collection_names, *origin.collections))
        if body.languages:
            page.languages = await asyncio.to_thread(languages_of, await _sample(body, corpus))
        await traces.add_read(origin, [(each.collection, each.id) for each in page.documents])
        return page

    return await respond(request, work, stream=False)


async def _sample(request: ScopeRequest, corpus: Corpus) -> list[str]:
    if request.documents is not None:
        return [document.text for document in request.documents[:_SAMPLED]]
    return [chunk.text for chunk in await asyncio.to_thread((await corpus.scope(request)).sample, _SAMPLED)]
