"""The answer model: the Messages client under the answerer's settings and metrics."""

from dossier.answerer import metrics
from dossier.answerer.settings import ModelSettings
from dossier.api.errors import UnavailableError
from dossier.messages.endpoint import Endpoint, Role
from dossier.messages.model import MessagesModel

_ROLE = Role("answer model", "DOSSIER_ANSWER", metrics.MODEL_CALLS, metrics.TOKENS, metrics.COST)


class AnswerModel(MessagesModel):
    def __init__(self, settings: ModelSettings) -> None:
        if settings.answer_model is None:
            raise UnavailableError("No answer model is set. Set DOSSIER_ANSWER_MODEL.", code="no_answer_model")
        endpoint = Endpoint(
            role=_ROLE,
            model=settings.answer_model,
            base_url=settings.answer_base_url,
            api_key=settings.answer_api_key,
            max_output_tokens=settings.answer_max_output_tokens,
            retries=settings.answer_retries,
            input_usd_per_million=settings.answer_input_usd_per_million,
            output_usd_per_million=settings.answer_output_usd_per_million,
            effort=settings.answer_effort,
        )
        super().__init__(endpoint)
