"""Checks one replica of Context-1: the model that it serves, its window, and that the model calls a tool."""

import asyncio

import httpx2
from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from dossier.api.errors import DossierError
from dossier.operations.doctor.finding import Finding
from dossier.retriever.policies.context1.probe import probe_tool_call
from dossier.retriever.policies.context1.replica import new_client
from dossier.retriever.policies.context1.settings import Context1Settings

_LISTING_TIMEOUT_S = 10
_FLAGS = {
    "vllm": ("--served-model-name", "`--max-model-len {}`"),
    "llama.cpp": ("--alias", "a `--ctx-size` of {} for each of its `--parallel` slots"),
}


class _Model(BaseModel):
    id: str
    owned_by: str = ""
    window: int = Field(validation_alias=AliasChoices("max_model_len", AliasPath("meta", "n_ctx")))


class _Listing(BaseModel):
    data: list[_Model]


async def check_replica(settings: Context1Settings, url: str, timeout_s: float) -> list[Finding]:
    """The first finding is whether the replica serves our model. Only then are the others made."""
    try:
        models = await _served_models(settings, url)
    except (httpx2.HTTPError, ValidationError) as error:
        return [Finding("vllm", "failed", _explain(url, error))]
    server = "llama.cpp" if any(model.owned_by == "llamacpp" for model in models.values()) else "vllm"
    if server != settings.context1_server:
        return [Finding("vllm", "failed", f"{url} is {server}. Set DOSSIER_CONTEXT1_SERVER={server}.")]
    name_flag, window_flags = _FLAGS[server]
    if settings.vllm_model not in models:
        detail = (
            f"{url} serves {', '.join(models) or 'no model'}, not {settings.vllm_model}. Correct DOSSIER_VLLM_MODEL, "
            f"or start it with `{name_flag} {settings.vllm_model}`."
        )
        return [Finding("vllm", "failed", detail)]
    return [
        Finding("vllm", "ok", f"{url} serves {settings.vllm_model}."),
        _check_window(url, models[settings.vllm_model].window, settings.context_window, window_flags),
        await _check_tool_call(settings, url, timeout_s),
    ]


async def _served_models(settings: Context1Settings, url: str) -> dict[str, _Model]:
    async with new_client(settings) as http:
        response = await http.get(f"{url}/v1/models", timeout=_LISTING_TIMEOUT_S)
    listing = _Listing.model_validate_json(response.raise_for_status().content)
    return {model.id: model for model in listing.data}


def _explain(url: str, error: Exception) -> str:
    if isinstance(error, httpx2.RequestError):
        return (
            f"Nothing answers at {url} ({str(error) or type(error).__name__}). Start it with `dossier engine`, or "
            "correct DOSSIER_VLLM_URLS. A first start downloads 42 GB: its log (`docker compose logs vllm`) shows how "
            "far it is."
        )
    if isinstance(error, httpx2.HTTPStatusError) and error.response.status_code in (401, 403):
        return f"{url} wants another key. Set DOSSIER_VLLM_API_KEY to its `--api-key`."
    return (
        f"{url} does not list its models as vLLM or llama.cpp does. Correct DOSSIER_VLLM_URLS, or see the server's log."
    )


def _check_window(url: str, served: int, needed: int, flags: str) -> Finding:
    if served < needed:
        detail = (
            f"{url} takes {served:,} tokens, so long episodes would fail. Start it with {flags.format(needed)}, "
            "or lower DOSSIER_CONTEXT_WINDOW and both token budgets to fit."
        )
        return Finding("window", "failed", detail)
    return Finding("window", "ok", f"{url} takes {served:,} tokens.")


async def _check_tool_call(settings: Context1Settings, url: str, timeout_s: float) -> Finding:
    try:
        async with asyncio.timeout(timeout_s):
            tools = await probe_tool_call(settings, url)
    except DossierError as error:
        return Finding("tool call", "failed", f"{url}: {error.detail}")
    except TimeoutError:
        detail = f"{url} did not finish one turn in {timeout_s:g} s. Check its load, and that it runs on the GPU."
        return Finding("tool call", "failed", detail)
    if not tools:
        detail = (
            f"The model at {url} called no tool on its first turn. Check that its weights are Context-1's, and "
            "DOSSIER_PROMPT_FILE if it is set."
        )
        return Finding("tool call", "failed", detail)
    return Finding("tool call", "ok", f"The model at {url} called {', '.join(dict.fromkeys(tools))}.")
