"""`POST /entail`."""

from fastapi import APIRouter, Request, Response

from dossier.api.entail import Entailment, EntailRequest, EntailResponse
from dossier.api.events import Emit
from dossier.retriever.routes.dependencies import CallerDep, EntailerDep
from dossier.web.replies import respond

router = APIRouter(tags=["checks"])


@router.post("/entail", response_model=EntailResponse)
async def entail(body: EntailRequest, request: Request, _caller: CallerDep, entailer: EntailerDep) -> Response:
    """Whether each premise says what its claim says. The answerer asks this of its quotes, and nothing is stored."""

    async def work(emit: Emit) -> EntailResponse:
        if entailer is None:
            return EntailResponse(model=None, results=[Entailment(unchecked="no_model") for _ in body.pairs])
        return EntailResponse(model=entailer.name, results=await entailer.read(body.pairs))

    return await respond(request, work, stream=False)
