"""The answer model and the judge: the Messages client under the answerer's settings and metrics."""

from dossier.answerer import metrics
from dossier.answerer.settings import ModelSettings
from dossier.api.errors import UnavailableError
from dossier.messages.endpoint import Endpoint, Role
from dossier.messages.model import MessagesModel

_ROLE = Role("answer model", "DOSSIER_ANSWER", metrics.MODEL_CALLS, metrics.TOKENS, metrics.COST)
_JUDGE = Role("judge model", "DOSSIER_JUDGE", metrics.JUDGE_CALLS, metrics.TOKENS, metrics.COST)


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


def judge_model(settings: ModelSettings) -> MessagesModel | None:
    if settings.judge_model is None:
        return None
    prices = settings.judge_input_usd_per_million, settings.judge_output_usd_per_million
    if prices == (None, None):
        prices = settings.answer_input_usd_per_million, settings.answer_output_usd_per_million
    endpoint = Endpoint(
        role=_JUDGE,
        model=settings.judge_model,
        base_url=settings.judge_base_url or settings.answer_base_url,
        # The answer model's key goes only to the answer model's address.
        api_key=settings.judge_api_key or (None if settings.judge_base_url else settings.answer_api_key),
        max_output_tokens=settings.answer_max_output_tokens,
        # A claim can stay doubtful, so an answer doesn't wait for a busy judge.
        retries=0,
        input_usd_per_million=prices[0],
        output_usd_per_million=prices[1],
    )
    return MessagesModel(endpoint)
