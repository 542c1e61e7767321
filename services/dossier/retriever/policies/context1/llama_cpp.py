"""llama.cpp's own `/completion`. Its `/v1/completions` takes token ids, but returns none."""

from typing import Any, ClassVar

from pydantic import BaseModel

from dossier.retriever.policies.context1.harmony import FIRST_CONTROL, vocabulary
from dossier.retriever.policies.context1.wire import Completion, Event, RejectedError, Wire

_FINISH_REASONS = {"eos": "stop", "word": "stop", "limit": "length"}
_NOT_TEXT = "Failed to parse input"
"""How it ends a reply in which the model has sampled bytes that are not UTF-8. The server itself is well."""


class _Timings(BaseModel):
    cache_n: int = 0


class _Event(Event):
    content: str = ""
    tokens: list[int] = []
    stop_type: str | None = None
    timings: _Timings | None = None
    prompt_progress: dict[str, Any] | None = None


class LlamaCpp(Wire):
    name = "llama.cpp"
    path = "/completion"
    window_flag = "--ctx-size, divided by --parallel"
    # It may drop a connection that is used again after a stream.
    headers: ClassVar[dict[str, str]] = Wire.headers | {"Connection": "close"}

    def request(self, completion: Completion, cache_salt: str | None) -> dict[str, Any]:
        return {
            "model": self._settings.vllm_model,
            "prompt": completion.prompt,
            "n_predict": completion.max_tokens,
            "temperature": self._settings.temperature,
            "top_p": self._settings.top_p,
            # Both are on by default, and Context-1 was trained with neither.
            "top_k": 0,
            "min_p": 0,
            # It has no salt, so a hit on a first prompt would tell how much of the query another key had asked.
            "cache_prompt": not completion.opens_episode,
            "return_tokens": True,
            # A small machine may prefill for longer than a replica may be silent.
            "return_progress": True,
            "stream": True,
        }

    def absorb(self, payload: str | bytes, completion: Completion) -> list[int] | None:
        event = _Event.model_validate_json(payload)
        if event.error and event.error.message.startswith(_NOT_TEXT):
            completion.finish_reason = "length"
            return []
        self.check(event)
        if event.prompt_progress:
            return []
        if event.content and not event.tokens:
            raise RejectedError("llama.cpp sent text without token ids. Context-1 needs a build with `return_tokens`.")
        if event.timings:
            completion.cached_tokens = max(0, event.timings.cache_n)
        tokens = _whole(event)
        completion.tokens += tokens
        completion.finish_reason = _FINISH_REASONS.get(event.stop_type or "", completion.finish_reason)
        return tokens or None


def _whole(event: _Event) -> list[int]:
    """A stream leaves out each id that ends inside a character, and then sends all of their text with the next."""
    if event.content.isascii() or any(token >= FIRST_CONTROL for token in event.tokens):
        return event.tokens
    tokens: list[int] = vocabulary().encode(event.content, disallowed_special=())
    return tokens
