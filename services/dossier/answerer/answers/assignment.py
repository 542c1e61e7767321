"""One question on its way through the answer model."""

from collections.abc import Sized
from dataclasses import dataclass
from datetime import date

from dossier.answerer.answers.composition import Composition
from dossier.answerer.checks.checker import Checker
from dossier.answerer.prompts import HISTORY_EXCHANGES
from dossier.answerer.settings import AnswererSettings
from dossier.api.answer import AnswerRequest
from dossier.api.retrieve import RetrieveResponse
from dossier.client import AsyncClient
from dossier.messages.metered import MeteredModel


@dataclass(frozen=True)
class Assignment:
    request: AnswerRequest
    retrieval: RetrieveResponse
    retriever: AsyncClient
    """Carries the caller's key."""
    metered: MeteredModel
    composition: Composition
    settings: AnswererSettings
    checker: Checker

    @property
    def today(self) -> date:
        """The day whose terms are asked for."""
        return self.retrieval.as_of or self.request.as_of or date.today()

    def can_read_beyond(self, read: Sized) -> bool:
        """Whether the Scope holds more than these passages, and is small enough to be read whole."""
        scope = self.retrieval.scope
        return len(read) < scope.chunks and scope.tokens <= self.settings.full_read_tokens


def users_words(request: AnswerRequest) -> list[str]:
    """Earlier answers are left out: a value that was wrong once would pass from then on."""
    earlier = (exchange.question for exchange in request.history[-HISTORY_EXCHANGES:])
    return [request.query, request.instructions or "", str(request.as_of or date.today()), *earlier]
