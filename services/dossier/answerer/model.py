"""The answer model and the judge: the Messages client under the answerer's settings and metrics."""

from dataclasses import replace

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
        super().__init__(_endpoint(settings, settings.answer_model))


def judge_model(settings: ModelSettings) -> MessagesModel | None:
    """Whatever is not set for the judge is as for the answer model. None where it is off."""
    name = settings.judge_model or settings.answer_model
    if name is None or name.lower() == "off":
        return None
    endpoint = replace(_endpoint(settings, name), role=_JUDGE)
    if settings.judge_base_url:
        # The answer model's key goes only to the answer model's address.
        endpoint = replace(endpoint, base_url=settings.judge_base_url, api_key=None)
    if (name, endpoint.base_url) != (settings.answer_model, settings.answer_base_url):
        endpoint = replace(endpoint, effort=None)  # Another model may refuse it.
    if (settings.judge_input_usd_per_million, settings.judge_output_usd_per_million) != (None, None):
        endpoint = replace(
            endpoint,
            input_usd_per_million=settings.judge_input_usd_per_million,
            output_usd_per_million=settings.judge_output_usd_per_million,
            cache_read_usd_per_million=None,
            cache_write_usd_per_million=None,
        )
    return MessagesModel(replace(endpoint, api_key=settings.judge_api_key or endpoint.api_key))


def _endpoint(settings: ModelSettings, name: str) -> Endpoint:
    return Endpoint(
        role=_ROLE,
        model=name,
        base_url=settings.answer_base_url,
        api_key=settings.answer_api_key,
        max_output_tokens=settings.answer_max_output_tokens,
        retries=settings.answer_retries,
        input_usd_per_million=settings.answer_input_usd_per_million,
        output_usd_per_million=settings.answer_output_usd_per_million,
        cache_read_usd_per_million=settings.answer_cache_read_usd_per_million,
        cache_write_usd_per_million=settings.answer_cache_write_usd_per_million,
        effort=settings.answer_effort,
    )
