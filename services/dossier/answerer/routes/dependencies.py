"""What the routes take from the app."""

from typing import Annotated

from fastapi import Depends, Request

from dossier.answerer.answering import Answerer
from dossier.answerer.extraction.extractor import Extractor
from dossier.client import AsyncClient
from dossier.web.auth import BearerKey


async def _answerer(request: Request) -> Answerer:
    answerer: Answerer = request.app.state.answerer
    return answerer


async def _extractor(request: Request) -> Extractor:
    extractor: Extractor = request.app.state.extractor
    return extractor


async def _retriever(request: Request, api_key: BearerKey) -> AsyncClient:
    retriever: AsyncClient = request.app.state.retriever
    return retriever.with_key(api_key)


AnswererDep = Annotated[Answerer, Depends(_answerer)]
ExtractorDep = Annotated[Extractor, Depends(_extractor)]
RetrieverDep = Annotated[AsyncClient, Depends(_retriever)]
