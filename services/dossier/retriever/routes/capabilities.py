"""`GET /capabilities`."""

from fastapi import APIRouter

from dossier.api.capabilities import Capabilities
from dossier.api.formats import SUPPORTED_SUFFIXES
from dossier.retriever.routes.dependencies import CallerDep, RetrievalDep

router = APIRouter(tags=["operations"])


@router.get("/capabilities")
async def capabilities(caller: CallerDep, retrieval: RetrievalDep) -> Capabilities:
    """What this key may do, and what this service can."""
    return Capabilities(
        key_name=caller.name or None,
        role=caller.role,
        collections=list(caller.collections),
        policies=list(retrieval.policies),
        suffixes=sorted(SUPPORTED_SUFFIXES),
    )
