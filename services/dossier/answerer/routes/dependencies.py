"""What the routes take from the app."""

from typing import Annotated, Any

from fastapi import Depends, Request

from dossier.answerer.model import Models
from dossier.answerer.reviews.reviewer import Reviewer
from dossier.client import AsyncClient
from dossier.web.auth import BearerKey


def _from_state(name: str) -> Any:
    async def take(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(take)


async def _retriever(retriever: Annotated[AsyncClient, _from_state("retriever")], api_key: BearerKey) -> AsyncClient:
    return retriever.with_key(api_key)


ModelsDep = Annotated[Models, _from_state("models")]
RetrieverDep = Annotated[AsyncClient, Depends(_retriever)]
ReviewerDep = Annotated[Reviewer, _from_state("reviewer")]
