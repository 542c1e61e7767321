"""vLLM's `/v1/completions`, with token ids both ways."""

from typing import Any

from pydantic import BaseModel

from dossier.retriever.policies.context1.harmony import CALL, RETURN
from dossier.retriever.policies.context1.wire import Completion, Event, RejectedError, Wire


class _Choice(BaseModel):
    token_ids: list[int] | None = None
    text: str = ""
    finish_reason: str | None = None


class _Details(BaseModel):
    cached_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens_details: _Details | None = None


class _Event(Event):
    choices: list[_Choice] = []
    usage: _Usage | None = None


class Vllm(Wire):
    name = "vLLM"
    path = "/v1/completions"
    window_flag = "--max-model-len"

    def request(self, completion: Completion, cache_salt: str | None) -> dict[str, Any]:
        return {
            "model": self._settings.vllm_model,
            "prompt": completion.prompt,
            "max_tokens": completion.max_tokens,
            "temperature": self._settings.temperature,
            "top_p": self._settings.top_p,
            "stop_token_ids": [RETURN, CALL],
            "return_token_ids": True,
            "stream": True,
            "stream_options": {"include_usage": True},
        } | ({"cache_salt": cache_salt} if cache_salt else {})

    def absorb(self, payload: str | bytes, completion: Completion) -> list[int] | None:
        self.check(event := _Event.model_validate_json(payload))
        if event.usage and (details := event.usage.prompt_tokens_details):
            completion.cached_tokens = details.cached_tokens or 0
        if not event.choices:
            return None
        choice = event.choices[0]
        if choice.token_ids is None and choice.text:
            raise RejectedError(
                "The server sent text without token ids. Context-1 needs a vLLM with `return_token_ids`, or "
                "llama.cpp with DOSSIER_CONTEXT1_SERVER=llama.cpp."
            )
        completion.tokens += choice.token_ids or []
        completion.finish_reason = choice.finish_reason or completion.finish_reason
        return choice.token_ids or None
