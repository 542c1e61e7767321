"""`POST /extract`: every document of a Scope is read whole, one row at a time."""

import asyncio
from collections.abc import Sequence
from functools import partial

from dossier.answerer.checks.judge import Judge
from dossier.answerer.evidence.sources import unreadable
from dossier.answerer.evidence.whole_scope import WholeScope
from dossier.answerer.extraction.grouping import RowDocuments, group, shared_key
from dossier.answerer.extraction.rows import RowReader
from dossier.answerer.extraction.rules import parse_rules
from dossier.answerer.model import AnswerModel
from dossier.answerer.privacy import is_local_only
from dossier.answerer.settings import AnswererSettings
from dossier.api.base import Notice
from dossier.api.errors import ForbiddenError, InvalidError, TooLargeError
from dossier.api.events import Emit, ProgressEvent, RowEvent
from dossier.api.extract import MOST_DOCUMENTS, MOST_TOKENS, ExtractRequest, ExtractResponse, Row
from dossier.api.scope import ScopeTotals
from dossier.client import AsyncClient
from dossier.messages.metered import MeteredModel
from dossier.messages.model import MessagesModel


class Extractor:
    def __init__(
        self, retriever: AsyncClient, model: AnswerModel | None, judge: MessagesModel | None, settings: AnswererSettings
    ) -> None:
        self._retriever = retriever
        self._model = model
        self._judge = judge
        self._settings = settings

    async def extract(self, request: ExtractRequest, api_key: str | None, emit: Emit) -> ExtractResponse:
        clock = asyncio.get_running_loop().time
        started = clock()
        listed = await self._list_rows(request, api_key)
        reader = self.row_reader(
            request, api_key, started + request.deadline_s, self._settings.extract_max_total_tokens
        )
        rows = await _read_rows(reader, listed, self._settings.read_parallel_calls, emit)
        usage = reader.metered.usage.model_copy(update={"seconds": round(clock() - started, 3)})
        warnings = _warnings(request, listed, rows)
        return ExtractResponse(rows=rows, model=reader.metered.model.name, usage=usage, warnings=warnings)

    async def _list_rows(self, request: ExtractRequest, api_key: str | None) -> list[RowDocuments]:
        """It spends no token. The retriever accepts this key for this Scope here, or the request is refused."""
        parse_rules(request)
        deadline = asyncio.get_running_loop().time() + request.deadline_s
        scope = WholeScope(self._retriever.with_key(api_key), request, deadline)
        contents = await scope.fetch(admit=partial(self._admit_at_once, request))
        return group(contents.documents, request, contents.as_of)

    def row_reader(self, request: ExtractRequest, api_key: str | None, deadline: float, most_tokens: int) -> RowReader:
        """`deadline` is on the event loop's clock."""
        settings = self._settings
        ceiling = min(most_tokens, request.max_total_tokens or most_tokens)
        retriever = self._retriever.with_key(api_key)
        metered = MeteredModel(self._required_model(), ceiling, deadline, settings.read_parallel_calls)
        return RowReader(
            request,
            parse_rules(request),
            WholeScope(retriever, request, deadline),
            metered,
            Judge(metered.beside(self._judge) if self._judge else None),
            settings.read_window_tokens,
        )

    def _required_model(self) -> AnswerModel:
        if self._model is None:
            detail = "Extraction needs an answer model. Set DOSSIER_ANSWER_MODEL on the answerer."
            raise InvalidError(detail, code="no_answer_model")
        return self._model

    def admit(self, request: ExtractRequest, totals: ScopeTotals) -> None:
        if is_local_only(request, totals, self._settings):
            raise ForbiddenError(
                "A collection of this Scope is in DOSSIER_LOCAL_ONLY_COLLECTIONS, so its text can't go to the answer "
                "model, which extraction needs. Leave that collection out.",
                code="local_only",
            )
        self._required_model()

    def _admit_at_once(self, request: ExtractRequest, totals: ScopeTotals) -> None:
        self.admit(request, totals)
        if totals.documents > MOST_DOCUMENTS or totals.tokens > MOST_TOKENS:
            raise TooLargeError(
                f"The Scope has {totals.documents} documents and {totals.tokens} tokens, and one request takes "
                f"{MOST_DOCUMENTS} and {MOST_TOKENS}. Narrow it, or make it a review, which has no such limit."
            )


async def _read_rows(reader: RowReader, listed: Sequence[RowDocuments], at_once: int, emit: Emit) -> list[Row]:
    """A few at a time, so that a deadline or the ceiling leaves whole rows, not a part of each."""
    waiting, rows = iter(listed), {}

    async def work() -> None:
        for row in waiting:
            rows[row.key] = await reader.read(row)
            emit(RowEvent(**dict(rows[row.key])))
            emit(ProgressEvent(stage="extracting", done=len(rows), total=len(listed)))

    emit(ProgressEvent(stage="extracting", done=0, total=len(listed)))
    async with asyncio.TaskGroup() as tasks:
        for _ in range(at_once):
            tasks.create_task(work())
    return [rows[row.key] for row in listed]


def _warnings(request: ExtractRequest, listed: Sequence[RowDocuments], rows: Sequence[Row]) -> list[Notice]:
    documents = [document for row in listed for document in row.documents]
    warnings = [*unreadable(documents), *{each.message: each for row in listed for each in row.warnings}.values()]
    if request.group_by and (loose := sum(not shared_key(document, request.group_by) for document in documents)):
        message = f"{loose} document(s) have no {request.group_by!r} in their metadata, and are keyed by their id."
        warnings.append(Notice(code="group_key_missing", message=message))
    if errors := [cell for row in rows for cell in row.cells.values() if cell.failed]:
        warnings.append(Notice(code="cells_failed", message=f"{len(errors)} cell(s) failed. First: {errors[0].detail}"))
    return warnings
