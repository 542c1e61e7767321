"""One question on its way through the answer model."""

from dataclasses import dataclass
from datetime import date

from dossier.answerer import prompts
from dossier.answerer.answers.composition import Composition
from dossier.answerer.answers.query import HISTORY_EXCHANGES, history_block
from dossier.answerer.checks.judge import Judge
from dossier.answerer.evidence.tags import element
from dossier.answerer.settings import AnswererSettings
from dossier.api.answer import AnswerRequest
from dossier.api.retrieve import RetrieveResponse
from dossier.client import AsyncClient
from dossier.llm.metered import MeteredModel


@dataclass(frozen=True)
class Assignment:
    request: AnswerRequest
    """With the day that a rewritten question asks about as its `as_of`."""
    retrieval: RetrieveResponse
    retriever: AsyncClient
    """Carries the caller's key."""
    metered: MeteredModel
    judge: Judge
    composition: Composition
    settings: AnswererSettings

    @property
    def today(self) -> date:
        """The day whose terms are asked for."""
        return self.retrieval.as_of or self.request.as_of or date.today()

    @property
    def question(self) -> str:
        """As a prompt has it, with all that it must be read with."""
        request = self.request
        return prompts.paragraphs(
            prompts.WORDING["as_of" if request.as_of else "today"].format(day=self.today),
            prompts.instructions(request.instructions),
            history_block(request.history),
            element("question", request.query),
        )

    @property
    def users_words(self) -> list[str]:
        """Earlier answers are left out: a value that was wrong once would pass from then on."""
        earlier = (exchange.question for exchange in self.request.history[-HISTORY_EXCHANGES:])
        return [self.request.query, self.request.instructions or "", str(self.today), *earlier]
