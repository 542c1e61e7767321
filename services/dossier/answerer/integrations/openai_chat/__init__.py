"""OpenAI's chat API under `/openai/v1`, where a model is a collection."""

from fastapi import FastAPI

from dossier.answerer.integrations.openai_chat.errors import OpenAIErrors
from dossier.answerer.integrations.openai_chat.routes import router


def mount(app: FastAPI) -> None:
    app.include_router(router)
    app.add_middleware(OpenAIErrors, prefix=router.prefix)
