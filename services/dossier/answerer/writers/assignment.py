"""One question on its way through the answer model."""

from dataclasses import dataclass

from dossier.answerer.composition import Composition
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

    @property
    def given(self) -> list[str]:
        """The user's own words. Earlier answers are left out: a value that was wrong once would pass from then on."""
        earlier = (exchange.question for exchange in self.request.history[-HISTORY_EXCHANGES:])
        return [self.request.query, self.request.instructions or "", *earlier]
