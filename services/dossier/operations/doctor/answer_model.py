"""Checks the answer model, with one short call that holds no document."""

import asyncio

from dossier.answerer.model import AnswerModel
from dossier.answerer.settings import ModelSettings
from dossier.api.errors import DossierError
from dossier.llm.model import Message
from dossier.operations.doctor.finding import Finding


async def check_answer_model(settings: ModelSettings, timeout_s: float) -> Finding:
    if settings.answer_model is None:
        return Finding("answer model", "skipped", "DOSSIER_ANSWER_MODEL is not set, so answers are extractive.")
    model = AnswerModel(settings)
    check = model.role.name
    try:
        async with asyncio.timeout(timeout_s):
            # With the configured `max_tokens`, which a server with a small window refuses.
            reply = await model.complete("Reply with one word.", [Message("user", "Say: ready")])
    except DossierError as error:
        return Finding(check, "failed", error.detail)
    except TimeoutError:
        detail = f"{model.name} did not finish in {timeout_s:g} s. Check its load, and {model.role.variables}_BASE_URL."
        return Finding(check, "failed", detail)
    finally:
        await model.close()
    if not (reply.finished and reply.text.strip()):
        detail = (
            f"{model.name} gave no complete reply (stop reason: {reply.stop_reason}). A thinking model needs room: "
            "raise DOSSIER_ANSWER_MAX_OUTPUT_TOKENS."
        )
        return Finding(check, "failed", detail)
    return Finding(check, "ok", f"{model.name} replies.")
