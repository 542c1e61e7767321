"""`GET /capabilities`."""

from fastapi import APIRouter, Request

from dossier.answerer.routes.dependencies import RetrieverDep
from dossier.answerer.upstream import asking_retriever
from dossier.api.capabilities import Capabilities

router = APIRouter(tags=["operations"])


@router.get("/capabilities")
async def capabilities(request: Request, retriever: RetrieverDep) -> Capabilities:
    """What this key may do, and what both services can."""
    async with asking_retriever(None):
        found = await retriever.capabilities()
    model = request.app.state.model
    return found.model_copy(update={"answer_model": model.name if model else None})
