"""What differs between the servers that can run Context-1."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pydantic import BaseModel, ValidationError

from dossier.retriever.agent.policy import EngineError
from dossier.retriever.policies.context1.settings import Context1Settings


class RejectedError(EngineError):
    """The server is up, and refuses the request: the two were set up differently."""


@dataclass
class Completion:
    """Filled in as it streams, so that what arrived before a timeout can still be used."""

    prompt: list[int]
    max_tokens: int
    opens_episode: bool = False
    tokens: list[int] = field(default_factory=list)
    cached_tokens: int = 0
    finish_reason: str | None = None


class Failure(BaseModel):
    message: str = ""


class Event(BaseModel):
    error: Failure | None = None


class Wire(ABC):
    name: ClassVar[str]
    path: ClassVar[str]
    window_flag: ClassVar[str]
    headers: ClassVar[dict[str, str]] = {"Content-Type": "application/json"}

    def __init__(self, settings: Context1Settings) -> None:
        self._settings = settings

    @abstractmethod
    def request(self, completion: Completion, cache_salt: str | None) -> dict[str, Any]: ...

    @abstractmethod
    def absorb(self, payload: str | bytes, completion: Completion) -> list[int] | None:
        """Add an event to the completion. Returns its tokens, or None where it is no sign that the model is at work."""

    def check(self, event: Event) -> None:
        if event.error:
            raise EngineError(f"{self.name} failed while generating: {event.error.message[:300]}")

    def refusal(self, status: int, body: bytes) -> EngineError:
        try:
            message = (Event.model_validate_json(body).error or Failure()).message[:300]
        except ValidationError:
            message = ""
        cure = {
            400: f"Check that DOSSIER_CONTEXT_WINDOW is within its {self.window_flag}.",
            401: "Check DOSSIER_VLLM_API_KEY.",
            404: "Check DOSSIER_VLLM_MODEL, DOSSIER_VLLM_URLS and DOSSIER_CONTEXT1_SERVER.",
        }.get(status, "See its log.")
        kind = EngineError if status >= 500 else RejectedError
        return kind(" ".join(part for part in (f"{self.name} answered {status}.", message, cure) if part))
