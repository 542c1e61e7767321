"""Starts, estimates and corrects reviews, and keeps this answerer's workers."""

import asyncio
import math
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

from pydantic import ValidationError

from dossier.answerer.evidence.whole_scope import WholeScope
from dossier.answerer.extraction.extractor import row_reader
from dossier.answerer.extraction.rows import RowReader
from dossier.answerer.model import Models
from dossier.answerer.reviews import ledger
from dossier.answerer.reviews.cells import persons_cell
from dossier.answerer.reviews.ledger import Ledger
from dossier.answerer.reviews.worker import Worker
from dossier.api.errors import ConflictError, NotFoundError, OverloadedError, invalid_fields
from dossier.api.extract import ExtractRequest
from dossier.api.ledger import Corrected, Enlisting, Forecast, row_key
from dossier.api.reviews import CorrectionRequest, Estimate, Review, ReviewChanges, ReviewRequest, ReviewRow
from dossier.api.scope import ScopeRequest
from dossier.client import AsyncClient
from dossier.llm.reply import Tokens
from dossier.rules import apply_rules, parse_rules

_RUNS_PER_KEY = 8
_RETRY_AFTER_S = 30
_CORRECTION_TRIES = 3


@dataclass(frozen=True)
class _Run:
    review_id: str
    api_key: str | None


class Reviewer:
    """Each method takes a client for the retriever that carries the caller's key."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._runs: dict[asyncio.Task[None], _Run] = {}

    async def create(self, retriever: AsyncClient, request: ReviewRequest) -> Review:
        reader, enlisting = await self._prepare(retriever, request)
        self._check_room(retriever)
        review = await ledger.create(retriever, enlisting)
        self._start(retriever, review.id, reader, enlisting)
        return review

    async def run(self, retriever: AsyncClient, review_id: str, changes: ReviewChanges) -> Review:
        review = await retriever.get_review(review_id, limit=0)
        here = any(run.review_id == review_id for run in self._runs.values())
        if here and review.state == "running" and review.may_change and not changes.model_fields_set:
            return review
        reader, enlisting = await self._prepare(retriever, _changed(review, changes))
        self._check_room(retriever)
        review = await Ledger(retriever, review_id).enlist(enlisting)
        self._start(retriever, review_id, reader, enlisting)
        return review

    async def estimate(self, retriever: AsyncClient, request: ExtractRequest, stored: Ledger | None = None) -> Estimate:
        reader = await self._reader(retriever, request)
        rows = await ledger.list_rows(retriever.with_waiting(), request)
        unread = {row_key(row.key): [field.name for field in request.fields] for row in rows}
        if stored and isinstance(request, ReviewRequest):
            for part in ledger.plans(rows):
                unread |= (await stored.forecast(Forecast(review=request, rows=part))).fields
        by_row = [reader.estimate(row, len(fields)) for row in rows if (fields := unread[row_key(row.key)])]
        reading, judging = (sum((each[part] for each in by_row), Tokens()) for part in (0, 1))
        costs = [reader.metered.model.cost(reading), reader.judge.metered and reader.judge.metered.model.cost(judging)]
        return Estimate(
            documents=len({(each.collection, each.id) for row in rows for each in row.everything}),
            rows=len(rows),
            rows_to_read=sum(map(bool, unread.values())),
            input_tokens=reading.input + judging.input,
            output_tokens=reading.output + judging.output,
            cost_usd=None if costs == [None, None] else sum(each or 0 for each in costs),
            max_total_tokens=reader.metered.ceiling,
        )

    async def estimate_run(self, retriever: AsyncClient, review_id: str, changes: ReviewChanges) -> Estimate:
        request = _changed(await retriever.get_review(review_id, limit=0), changes)
        return await self.estimate(retriever, request, Ledger(retriever.with_waiting(), review_id))

    async def correct(self, retriever: AsyncClient, review_id: str, request: CorrectionRequest) -> ReviewRow:
        for _ in range(_CORRECTION_TRIES - 1):
            try:
                return await _correct(retriever, review_id, request)
            except ConflictError:  # A run has stored the row meanwhile, so the rules are applied again.
                if request.action == "confirm":  # The person has not seen what it stored.
                    raise
        return await _correct(retriever, review_id, request)

    async def close(self) -> None:
        for task in self._runs:
            task.cancel()
        await asyncio.gather(*self._runs, return_exceptions=True)

    async def _reader(self, retriever: AsyncClient, request: ExtractRequest) -> RowReader:
        """The retriever accepts this key for this Scope here, or the request is refused."""
        page = await retriever.scope(ScopeRequest(**request.scope_fields(), limit=0))
        self._models.admit(request, page.totals)
        scope = WholeScope(retriever, request, math.inf)
        return row_reader(request, scope, self._models, self._models.settings.review_max_total_tokens)

    async def _prepare(self, retriever: AsyncClient, request: ReviewRequest) -> tuple[RowReader, Enlisting]:
        reader = await self._reader(retriever, request)
        return reader, Enlisting(worker=uuid4().hex, review=request, model=reader.metered.model.name)

    def _check_room(self, retriever: AsyncClient) -> None:
        if sum(run.api_key == retriever.api_key for run in self._runs.values()) >= _RUNS_PER_KEY:
            detail = f"This key has {_RUNS_PER_KEY} reviews running here. Stop one, or wait for one to end."
            raise OverloadedError(detail, retry_after_s=_RETRY_AFTER_S)

    def _start(self, retriever: AsyncClient, review_id: str, reader: RowReader, enlisting: Enlisting) -> None:
        admit = partial(self._models.admit, reader.request)
        stored = Ledger(retriever.with_waiting(), review_id)
        worker = Worker(enlisting.worker, stored, reader, self._models.settings.read_parallel_calls, admit)
        task = asyncio.create_task(worker.run())
        self._runs[task] = _Run(review_id, retriever.api_key)
        task.add_done_callback(self._runs.pop)


def _changed(review: Review, changes: ReviewChanges) -> ReviewRequest:
    try:
        return ReviewRequest.model_validate(
            {"name": review.name}
            | review.request
            | changes.model_dump(mode="json", exclude_unset=True, exclude={"reread_doubtful"})
        )
    except ValidationError as error:
        raise invalid_fields(error.errors()) from error


async def _correct(retriever: AsyncClient, review_id: str, request: CorrectionRequest) -> ReviewRow:
    review = await retriever.get_review(review_id, key=request.key)
    asked = ExtractRequest.model_validate(review.request)
    field = next((each for each in asked.fields if each.name == request.field), None)
    if field is None or not review.rows:
        raise NotFoundError(
            f"The review has no cell {request.field!r} in a row {request.key!r}.", code="cell_not_found"
        )
    [row] = review.rows
    standing = row.cells.get(field.name)
    cell = persons_cell(field, request, standing)
    others = {name: each for name, each in row.cells.items() if name != field.name}
    read = standing.correction.read if standing and standing.correction else standing
    judged = cell or read
    violations, unchecked = apply_rules(parse_rules(asked), others | ({field.name: judged} if judged else {}))
    corrected = Corrected(
        **request.model_dump(include={"key", "field", "action", "note"}),
        revision=row.revision,
        cell=cell,
        violations=violations,
        unchecked_rules=unchecked,
    )
    return await Ledger(retriever, review_id).correct(corrected)
