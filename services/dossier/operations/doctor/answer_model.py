"""Checks the answer model, with one short call that holds no document."""

import asyncio

from dossier.answerer.model import answer_model
from dossier.answerer.settings import ModelSettings
from dossier.api.errors import DossierError
from dossier.llm.prompt import Message, Prompt
from dossier.operations.doctor.finding import Finding

_CHECK = "answer model"


async def check_answer_model(settings: ModelSettings, timeout_s: float) -> Finding:
    if (model := answer_model(settings)) is None:
        return Finding(_CHECK, "skipped", "DOSSIER_ANSWER_MODEL is not set, so answers are extractive.")
    try:
        async with asyncio.timeout(timeout_s):
            # With the configured `max_tokens`, which a server with a small window refuses.
            reply = await model.complete(Prompt("Reply with one word.", [Message("user", "Say: ready")]))
    except DossierError as error:
        return Finding(_CHECK, "failed", error.detail)
    except TimeoutError:
        detail = f"{model.name} did not finish in {timeout_s:g} s. Check its load, and DOSSIER_ANSWER_BASE_URL."
        return Finding(_CHECK, "failed", detail)
    finally:
        await model.close()
    if not (reply.finished and reply.text.strip()):
        cure = "" if reply.declined else " A thinking model needs room: raise DOSSIER_ANSWER_MAX_OUTPUT_TOKENS."
        return Finding(_CHECK, "failed", f"The reply of {model.name} {reply.shortfall or 'was empty'}.{cure}")
    return Finding(_CHECK, "ok", f"{model.name} replies.")
