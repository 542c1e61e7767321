"""The one path from a question to its answer, for /answer, MCP and the OpenAI-style route."""

import asyncio
import logging
from contextlib import suppress

from dossier.answerer import metrics
from dossier.answerer.answers import surveys
from dossier.answerer.answers.assignment import Assignment, users_words
from dossier.answerer.answers.composition import Composition
from dossier.answerer.answers.ending import Ending
from dossier.answerer.answers.extractive import label, write_extractive
from dossier.answerer.answers.followup import search_query
from dossier.answerer.answers.generative import write_with_model
from dossier.answerer.checks.checker import Checker
from dossier.answerer.checks.meaning import Meaning
from dossier.answerer.model import AnswerModel
from dossier.answerer.privacy import is_local_only, names_local_only
from dossier.answerer.settings import AnswererSettings
from dossier.answerer.upstream import asking_retriever
from dossier.api.answer import AnswerRequest, AnswerResponse, AnswerStatus, Coverage, ModelUsage
from dossier.api.base import Notice
from dossier.api.errors import DependencyError, DossierError
from dossier.api.events import Emit, discard
from dossier.api.facts import AMENDMENT_HIDDEN, AMENDMENT_UNPLACED
from dossier.api.retrieve import ChunkRef, RetrieveRequest, RetrieveResponse
from dossier.client import AsyncClient
from dossier.messages.metered import CeilingError, MeteredModel
from dossier.messages.model import MessagesModel
from dossier.web.metrics import time_stage

logger = logging.getLogger(__name__)

# The search's share of `deadline_s`. It ends with what it has, so the writer is never left without time.
_SEARCH_SHARE_WITH_MODEL = 0.5
_SEARCH_SHARE_ALONE = 0.9
_ATTACH_SECONDS = (1.0, 10.0)


class Answerer:
    def __init__(
        self, retriever: AsyncClient, model: AnswerModel | None, judge: MessagesModel | None, settings: AnswererSettings
    ) -> None:
        self._retriever = retriever
        self._model = model
        self._judge = judge
        self._settings = settings

    async def answer(self, request: AnswerRequest, api_key: str | None, emit: Emit = discard) -> AnswerResponse:
        clock = asyncio.get_running_loop().time
        started = clock()
        deadline = started + request.deadline_s
        retriever, composition = self._retriever.with_key(api_key), Composition(emit)
        # The search comes first in every case: it is also how the retriever accepts this key for this Scope.
        retrieval = await self._retrieve(retriever, request, emit, deadline)
        composition.warnings += retrieval.warnings

        ending, metered = None, self._metered(request, retrieval, composition, deadline)
        if metered:
            given = users_words(request)
            checker = Checker(given, Meaning(retriever, metered, self._judge, given))
            assignment = Assignment(request, retrieval, retriever, metered, composition, self._settings, checker)
            ending = await _generate(assignment, deadline)
        if ending is None:
            query = search_query(request.query, request.history)
            ending = write_extractive(request.query, query, retrieval, composition, self._settings.extractive_min_score)

        response = _response(retrieval, composition, ending, metered)
        response.usage.seconds = round(clock() - started, 3)
        _count(response)
        await _attach(retriever, response, deadline)
        return response

    async def _retrieve(
        self, retriever: AsyncClient, request: AnswerRequest, emit: Emit, deadline: float
    ) -> RetrieveResponse:
        fields = {name: getattr(request, name) for name in RetrieveRequest.model_fields}
        fields["query"] = search_query(request.query, request.history)
        fields["deadline_s"] *= _SEARCH_SHARE_WITH_MODEL if self._model else _SEARCH_SHARE_ALONE
        # The extractive writer needs them, to tell whether anything bears on the question.
        fields["scores"] |= self._model is None or names_local_only(request, self._settings)
        with time_stage("retrieve"):
            async with asking_retriever(deadline):
                return await retriever.retrieve(RetrieveRequest(**fields), on_event=None if emit is discard else emit)

    def _metered(
        self, request: AnswerRequest, retrieval: RetrieveResponse, composition: Composition, deadline: float
    ) -> MeteredModel | None:
        """None where no model may take part."""
        if self._model is None:
            return None
        if is_local_only(request, retrieval.scope, self._settings):
            composition.warn("local_only", "A collection of this Scope is local-only, so no answer model took part.")
            return None
        ceiling = self._settings.answer_max_total_tokens
        ceiling = min(ceiling, request.max_total_tokens or ceiling)
        return MeteredModel(self._model, ceiling, deadline, self._settings.read_parallel_calls)


async def _generate(assignment: Assignment, deadline: float) -> Ending | None:
    """None where the ceiling is too low to ask at all."""
    try:
        return await write_with_model(assignment)
    except CeilingError as error:
        assignment.composition.warn(error.code, error.detail)
        return None
    except DependencyError as error:
        logger.warning("the answer model failed", extra={"fields": {"code": error.code}})
        error.retrieval, error.trace_id = assignment.retrieval, assignment.retrieval.trace_id
        with suppress(DossierError):  # The model's failure is the one to report.
            async with asking_retriever(_attach_deadline(deadline)):
                await assignment.retriever.attach_failure(error.trace_id, error.problem())
        raise


def _response(
    retrieval: RetrieveResponse, composition: Composition, ending: Ending, metered: MeteredModel | None
) -> AnswerResponse:
    coverage = Coverage(chunks_read=ending.chunks_read, chunks_in_scope=retrieval.scope.chunks)
    status = _status(composition, ending)
    if note := _closing_note(status, ending, coverage):
        composition.add_note(note)
    for warning in composition.warnings if composition.claims else ():
        unread = warning.code == AMENDMENT_UNPLACED and coverage.chunks_read < coverage.chunks_in_scope
        if unread or warning.code in (AMENDMENT_HIDDEN, "terms_changed"):
            composition.add_note(warning.message)
    if ending.uncovered:
        composition.add_note(surveys.ADVICE)
        composition.warn(surveys.NOT_COVERED, surveys.ADVICE)
    return AnswerResponse(
        status=status,
        support=composition.support,
        answer=composition.text,
        claims=composition.claims,
        citations=composition.citations,
        missing=_missing(status, composition, ending),
        conflicts=composition.conflicts,
        nearest=[each.model_dump(include=set(ChunkRef.model_fields)) for each in ending.nearest],
        coverage=coverage,
        retrieval=retrieval,
        model=metered.model.name if metered and metered.used else None,
        usage=metered.usage if metered else ModelUsage(),
        warnings=composition.warnings,
    )


def _status(composition: Composition, ending: Ending) -> AnswerStatus:
    if not ending.finished:
        return "incomplete"
    if not all(claim.checks_passed for claim in composition.claims):
        return "unverified"
    if not composition.claims:
        changed = any(warning.code == "document_changed" for warning in composition.warnings)
        return "absent" if ending.exhaustive and not changed else "not_found"
    if ending.extractive:
        return "extractive"
    return "partial" if ending.missing or ending.uncovered or composition.unsupported else "answered"


def _missing(status: AnswerStatus, composition: Composition, ending: Ending) -> str | None:
    unread = surveys.MISSING if ending.uncovered else None
    return ending.missing or unread or (composition.unsupported if status == "partial" else None)


def _closing_note(status: AnswerStatus, ending: Ending, coverage: Coverage) -> str | None:
    """What the status says, for a reader who sees only the text."""
    if status == "incomplete":
        return "[incomplete: the answer model stopped before it had finished]"
    if status == "absent":
        return f"Not in these documents, of which every passage was read: {ending.missing}"
    read = f"{coverage.chunks_read} of {coverage.chunks_in_scope} passages"
    if ending.nearest:
        places = "".join(f"\n- {place}" for place in dict.fromkeys(map(label, ending.nearest)))
        return (
            f"Nothing that was found bears on the question ({read} read).\n\nThe nearest, which may be far off:{places}"
        )
    if ending.missing:
        return f"Not found in what was read ({read}): {ending.missing}"
    return f"Nothing was found ({read} read)." if status == "not_found" else None


def _count(response: AnswerResponse) -> None:
    metrics.ANSWERS.labels(response.status).inc()
    for claim in response.claims if response.model else ():
        metrics.CLAIMS.labels("passed" if claim.checks_passed else "failed").inc()
        metrics.SUPPORT.labels(claim.support).inc()
        for problem in claim.problems:
            metrics.CHECK_FAILURES.labels(problem).inc()


async def _attach(retriever: AsyncClient, response: AnswerResponse, deadline: float) -> None:
    """An answer that is paid for is returned even where its trace can't take it."""
    try:
        async with asking_retriever(_attach_deadline(deadline)):
            await retriever.attach_answer(response.retrieval.trace_id, response)
    except DossierError as error:
        message = f"The answer is not kept with its trace. {error.detail}"
        response.warnings.append(Notice(code="answer_not_attached", message=message))


def _attach_deadline(deadline: float) -> float:
    now, (least, most) = asyncio.get_running_loop().time(), _ATTACH_SECONDS
    return min(max(deadline, now + least), now + most)
