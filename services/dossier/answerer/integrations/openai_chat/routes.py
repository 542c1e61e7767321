"""`/openai/v1/models` and `/openai/v1/chat/completions`."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from dossier.answerer.integrations.openai_chat.completion import (
    ChatCompletion,
    ChunkReply,
    completion,
    plain_completion,
)
from dossier.answerer.integrations.openai_chat.conversation import ChatRequest
from dossier.answerer.routes.dependencies import AnswererDep, RetrieverDep
from dossier.api.base import Output
from dossier.api.errors import NotFoundError
from dossier.api.events import Emit
from dossier.web.replies import respond

router = APIRouter(prefix="/openai/v1", tags=["OpenAI-style"])

_CHUNKS = {
    "description": "The completion. With `stream`, `chat.completion.chunk` objects and then `[DONE]`.",
    "content": {"text/event-stream": {"schema": {"type": "string"}}},
}


class ChatModel(Output):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "dossier"


class ChatModelList(Output):
    object: Literal["list"] = "list"
    data: list[ChatModel]


@router.get("/models")
async def list_models(retriever: RetrieverDep) -> ChatModelList:
    """The collections that the key may read, each as a model."""
    listing = await retriever.list_collections()
    return ChatModelList(data=[ChatModel(id=collection.name) for collection in listing.collections])


@router.get("/models/{model}")
async def get_model(model: str, retriever: RetrieverDep) -> ChatModel:
    """One collection, as a model."""
    for listed in (await list_models(retriever)).data:
        if listed.id == model:
            return listed
    raise NotFoundError("There is no such collection. GET /openai/v1/models lists them.", code="collection_not_found")


@router.post("/chat/completions", response_model=ChatCompletion, responses={200: _CHUNKS})
async def complete_chat(
    chat: ChatRequest, request: Request, answerer: AnswererDep, retriever: RetrieverDep
) -> Response:
    """Answer the last user message from the collection that `model` names."""

    async def work(emit: Emit) -> ChatCompletion:
        if (reply := chat.chore_reply()) is None:
            return completion(chat.model, await answerer.answer(chat.answer_request(), retriever.api_key, emit))
        await retriever.list_collections()  # Only the retriever knows a wrong key.
        return plain_completion(chat.model, reply)

    if chat.stream:
        return ChunkReply(work, request.app.state.heartbeat_s, chat)
    return await respond(request, work, stream=False)
