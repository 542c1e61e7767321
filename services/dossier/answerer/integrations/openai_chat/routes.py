"""`/openai/v1/models` and `/openai/v1/chat/completions`."""

from typing import Literal

from fastapi import APIRouter, FastAPI, Request, Response

from dossier.answerer.answers.answering import Answerer
from dossier.answerer.integrations.openai_chat.completion import ChatCompletion, ChunkReply, completion
from dossier.answerer.integrations.openai_chat.conversation import ChatRequest, chore_reply
from dossier.answerer.integrations.openai_chat.errors import OpenAIErrors
from dossier.answerer.integrations.openai_chat.text import message_text
from dossier.answerer.routes.dependencies import ModelsDep, RetrieverDep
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


def mount(app: FastAPI) -> None:
    app.include_router(router)
    app.add_middleware(OpenAIErrors, prefix=router.prefix)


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
async def complete_chat(chat: ChatRequest, request: Request, models: ModelsDep, retriever: RetrieverDep) -> Response:
    """Answer the last user message from the collection that `model` names."""

    async def work(emit: Emit) -> ChatCompletion:
        last = chat.messages[-1]
        if last.role != "user" or (reply := chore_reply(last.text)) is None:
            response = await Answerer(retriever, models).answer(chat.answer_request(), emit)
            return completion(chat.model, message_text(response), response)
        await retriever.list_collections()  # Only the retriever knows a wrong key.
        return completion(chat.model, reply)

    if chat.stream:
        return ChunkReply(work, request.app.state.heartbeat_s, chat)
    return await respond(request, work, stream=False)
