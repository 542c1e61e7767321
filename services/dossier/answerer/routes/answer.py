"""`POST /answer`."""

from functools import partial

from fastapi import APIRouter, Request, Response

from dossier.answerer.routes.dependencies import AnswererDep
from dossier.api.answer import AnswerRequest, AnswerResponse
from dossier.web.auth import BearerKey
from dossier.web.replies import documented, respond

router = APIRouter(tags=["answers"])


@router.post("/answer", **documented(AnswerResponse))
async def answer(body: AnswerRequest, request: Request, answerer: AnswererDep, api_key: BearerKey) -> Response:
    """Finds the evidence, has it worded, and checks each claim against its source. `status` says how that went."""
    return await respond(request, partial(answerer.answer, body, api_key), stream=body.stream)
