"""Checks the model of the `messages` policy with one first turn, which holds no document."""

import asyncio

from dossier.api.errors import DossierError
from dossier.operations.doctor.finding import Finding
from dossier.retriever.policies.messages.probe import probe_tool_call
from dossier.retriever.policies.messages.settings import SearcherSettings

_CHECK = "search model"


async def check_search_model(settings: SearcherSettings, timeout_s: float) -> Finding:
    name = settings.searcher_model
    try:
        async with asyncio.timeout(timeout_s):
            tools = await probe_tool_call(settings)
    except DossierError as error:
        return Finding(_CHECK, "failed", error.detail)
    except TimeoutError:
        detail = f"{name} did not finish one turn in {timeout_s:g} s. Check its load, and DOSSIER_SEARCHER_BASE_URL."
        return Finding(_CHECK, "failed", detail)
    if not tools:
        detail = (
            f"{name} called no tool on its first turn. It must be a model that uses tools, with room to think in "
            "DOSSIER_SEARCHER_MAX_OUTPUT_TOKENS. vLLM needs `--enable-auto-tool-choice` and a `--tool-call-parser`."
        )
        return Finding(_CHECK, "failed", detail)
    return Finding(_CHECK, "ok", f"{name} called {', '.join(dict.fromkeys(tools))}.")
