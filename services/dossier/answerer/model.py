"""The answer model and the judge: the Messages client under the answerer's settings, and who may use it."""

from dataclasses import dataclass, replace

from dossier.answerer import metrics
from dossier.answerer.checks.judge import Judge
from dossier.answerer.settings import AnswererSettings, ModelSettings
from dossier.api.errors import ForbiddenError, InvalidError, UnavailableError
from dossier.api.scope import ScopeFields, ScopeTotals
from dossier.llm.endpoint import Endpoint, Role
from dossier.llm.metered import MeteredModel
from dossier.llm.model import Model
from dossier.web.settings import WebSettings, stays_local

_ROLE = Role("answer model", "DOSSIER_ANSWER", metrics.MODEL_CALLS, metrics.TOKENS, metrics.COST)
_JUDGE = Role("judge model", "DOSSIER_JUDGE", metrics.JUDGE_CALLS, metrics.TOKENS, metrics.COST)


class AnswerModel(Model):
    def __init__(self, settings: ModelSettings) -> None:
        if settings.answer_model is None:
            raise UnavailableError("No answer model is set. Set DOSSIER_ANSWER_MODEL.", code="no_answer_model")
        super().__init__(_endpoint(settings, settings.answer_model))


@dataclass(frozen=True)
class Models:
    """For answers, extractions, reviews and linking. Each is None where it is not set."""

    settings: AnswererSettings
    answer: AnswerModel | None
    judge: Model | None

    def meter(self, deadline: float, most_tokens: int, asked: int | None) -> MeteredModel:
        """For one request, whose own ceiling can only lower the service's. `deadline` is on the event loop's clock."""
        ceiling = min(most_tokens, asked or most_tokens)
        return MeteredModel(self._required(), ceiling, deadline, self.settings.read_parallel_calls)

    def judge_beside(self, metered: MeteredModel) -> Judge:
        return Judge(metered.beside(self.judge) if self.judge else None)

    def admit(self, scope: ScopeFields, totals: ScopeTotals, cure: str = "Leave that collection out.") -> None:
        """Refuses work that only the answer model can do, where there is none or it may not see this Scope."""
        if is_local_only(scope, totals, self.settings):
            detail = "A collection is in DOSSIER_LOCAL_ONLY_COLLECTIONS, so its text can't go to the answer model."
            raise ForbiddenError(f"{detail} {cure}", code="local_only")
        self._required()

    def _required(self) -> AnswerModel:
        if self.answer is None:
            detail = "This needs an answer model. Set DOSSIER_ANSWER_MODEL on the answerer."
            raise InvalidError(detail, code="no_answer_model")
        return self.answer


def is_local_only(scope: ScopeFields, totals: ScopeTotals, settings: WebSettings) -> bool:
    """Either service's setting is enough, so that forgetting one of the two leaks nothing."""
    return totals.local_only or stays_local(settings.local_only_collections, scope.collection_names)


def judge_model(settings: ModelSettings) -> Model | None:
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
    return Model(replace(endpoint, api_key=settings.judge_api_key or endpoint.api_key))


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
