"""What the routes take from the app."""

from typing import Annotated

from fastapi import Depends, Request

from dossier.answerer.answers.answering import Answerer
from dossier.answerer.extraction.extractor import Extractor
from dossier.answerer.reviews.reviewer import Reviewer
from dossier.client import AsyncClient
from dossier.web.auth import BearerKey


async def _answerer(request: Request) -> Answerer:
    answerer: Answerer = request.app.state.answerer
    return answerer


async def _extractor(request: Request) -> Extractor:
    extractor: Extractor = request.app.state.extractor
    return extractor


async def _reviewer(request: Request) -> Reviewer:
    reviewer: Reviewer = request.app.state.reviewer
    return reviewer


async def _retriever(request: Request, api_key: BearerKey) -> AsyncClient:
    retriever: AsyncClient = request.app.state.retriever
    return retriever.with_key(api_key)


AnswererDep = Annotated[Answerer, Depends(_answerer)]
ExtractorDep = Annotated[Extractor, Depends(_extractor)]
RetrieverDep = Annotated[AsyncClient, Depends(_retriever)]
ReviewerDep = Annotated[Reviewer, Depends(_reviewer)]
