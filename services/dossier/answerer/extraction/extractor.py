"""`POST /extract`: every document of a Scope is read whole, one row at a time."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass

from dossier.answerer import metrics
from dossier.answerer.extraction.cells import decide, shown
from dossier.answerer.extraction.grouping import group, shared_key
from dossier.answerer.extraction.replies import SYSTEM, Verdicts, read_window, task
from dossier.answerer.extraction.rules import Rule, parse_rule
from dossier.answerer.extraction.window import Window
from dossier.answerer.model import AnswerModel
from dossier.answerer.passages import passages, prompt_size, scope_pages, unreadable, versions, windows
from dossier.answerer.privacy import is_local_only
from dossier.answerer.settings import AnswererSettings
from dossier.answerer.upstream import asking_retriever
from dossier.api.base import Notice
from dossier.api.documents import Document
from dossier.api.errors import DossierError, ForbiddenError, InvalidError, TooLargeError
from dossier.api.events import Emit, ProgressEvent, RowEvent
from dossier.api.extract import MOST_DOCUMENTS, MOST_TOKENS, Cell, ExtractRequest, ExtractResponse, Row, Violation
from dossier.api.scope import ScopeFields, ScopeTotals
from dossier.client import AsyncClient
from dossier.messages.metered import MeteredModel
from dossier.messages.model import Message, prompt_tokens


class Extractor:
    def __init__(self, retriever: AsyncClient, model: AnswerModel | None, settings: AnswererSettings) -> None:
        self._retriever = retriever
        self._model = model
        self._settings = settings

    async def extract(self, request: ExtractRequest, api_key: str | None, emit: Emit) -> ExtractResponse:
        clock = asyncio.get_running_loop().time
        started = clock()
        deadline = started + request.deadline_s
        rules = [parse_rule(text, request.fields) for text in request.rules]
        retriever, settings = self._retriever.with_key(api_key), self._settings
        documents: list[Document] = []
        # The retriever accepts this key for this Scope here, before any token is spent.
        async with asking_retriever(deadline), aclosing(scope_pages(retriever, request)) as pages:
            async for page in pages:
                model = self._admit(request, page.totals)
                documents += page.documents

        ceiling = min(settings.extract_max_total_tokens, request.max_total_tokens or settings.extract_max_total_tokens)
        metered = MeteredModel(model, ceiling, deadline, settings.read_parallel_calls)
        reader = _RowReader(request, rules, retriever, metered, settings.read_window_tokens)
        rows = await _read_rows(reader, group(documents, request.group_by), settings.read_parallel_calls, emit)
        usage = metered.usage.model_copy(update={"seconds": round(clock() - started, 3)})
        return ExtractResponse(rows=rows, model=model.name, usage=usage, warnings=_warnings(request, documents, rows))

    def _admit(self, request: ExtractRequest, totals: ScopeTotals) -> AnswerModel:
        if is_local_only(request, totals, self._settings):
            raise ForbiddenError(
                "A collection of this Scope is in DOSSIER_LOCAL_ONLY_COLLECTIONS, so its text can't go to the answer "
                "model, which extraction needs. Leave that collection out.",
                code="local_only",
            )
        if self._model is None:
            detail = "Extraction needs an answer model. Set DOSSIER_ANSWER_MODEL on the answerer."
            raise InvalidError(detail, code="no_answer_model")
        if totals.documents > MOST_DOCUMENTS or totals.tokens > MOST_TOKENS:
            raise TooLargeError(
                f"The Scope has {totals.documents} documents and {totals.tokens} tokens, and one request takes "
                f"{MOST_DOCUMENTS} and {MOST_TOKENS}. Narrow it, or use `dossier extract`, which sends it in parts."
            )
        return self._model


@dataclass(frozen=True)
class _RowReader:
    request: ExtractRequest
    rules: Sequence[Rule]
    retriever: AsyncClient
    metered: MeteredModel
    window_tokens: int

    async def read(self, key: str, documents: Sequence[Document]) -> Row:
        readings = await self._readings(documents)
        gap = next((notice.message for notice in unreadable(documents)), None)
        cells = self._cells(readings, gap)
        if any(cell.status == "absent" for cell in cells.values()) and (change := await self._change(documents)):
            cells = self._cells(readings, change)
        for cell in cells.values():
            metrics.CELLS.labels(cell.status).inc()
        verdicts = [(rule, rule.holds(cells)) for rule in self.rules]
        return Row(
            key=key,
            document_ids=[document.id for document in documents],
            cells=cells,
            violations=[_violation(rule, cells) for rule, holds in verdicts if holds is False],
            unchecked_rules=[rule.text for rule, holds in verdicts if holds is None],
        )

    async def _readings(self, documents: Sequence[Document]) -> list[Verdicts]:
        everything = [passage for document in documents for passage in passages(document)]
        cut = windows(everything, self.window_tokens)
        framing = prompt_tokens(SYSTEM, [Message("user", task(self.request))])
        if not self.metered.affords(needed := framing * len(cut) + sum(map(prompt_size, everything))):
            return [Verdicts({}, f"Reading it takes about {needed} tokens, which would pass the token ceiling.")]
        reads = (read_window(Window(sources, documents), self.request, self.metered) for sources in cut)
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(read) for read in reads]
        return [read.result() for read in running]

    def _cells(self, readings: Sequence[Verdicts], gap: str | None) -> dict[str, Cell]:
        return {
            field.name: decide(
                field,
                [finding for reading in readings for finding in reading.findings.get(field.name, ())],
                next((reading.failure for reading in readings if field.name not in reading.findings), None),
                gap,
            )
            for field in self.request.fields
        }

    async def _change(self, documents: Sequence[Document]) -> str | None:
        """Why what was read may no longer be what is stored."""
        if self.request.documents is not None:
            return None
        scope = ScopeFields(collections=self.request.collections, document_ids=[document.id for document in documents])
        try:
            async with asking_retriever(self.metered.deadline):
                now = [document async for page in scope_pages(self.retriever, scope) for document in page.documents]
        except DossierError as error:
            return f"Whether the document is still current could not be checked. {error.detail}"
        return None if versions(documents) <= versions(now) else "The document changed while it was read."


async def _read_rows(reader: _RowReader, groups: dict[str, list[Document]], at_once: int, emit: Emit) -> list[Row]:
    """A few at a time, so that a deadline or the ceiling leaves whole rows, not a part of each."""
    waiting, rows = iter(groups.items()), {}

    async def work() -> None:
        for key, documents in waiting:
            rows[key] = await reader.read(key, documents)
            emit(RowEvent(**dict(rows[key])))
            emit(ProgressEvent(stage="extracting", done=len(rows), total=len(groups)))

    emit(ProgressEvent(stage="extracting", done=0, total=len(groups)))
    async with asyncio.TaskGroup() as tasks:
        for _ in range(at_once):
            tasks.create_task(work())
    return [rows[key] for key in groups]


def _violation(rule: Rule, cells: dict[str, Cell]) -> Violation:
    values = (f"{name} is {shown(cells[name].value)}" for name in rule.fields if cells[name].value is not None)
    return Violation(rule=rule.text, message=f"It does not hold: {', '.join(values)}.")


def _warnings(request: ExtractRequest, documents: Sequence[Document], rows: Sequence[Row]) -> list[Notice]:
    warnings = unreadable(documents)
    if request.group_by and (loose := sum(not shared_key(document, request.group_by) for document in documents)):
        message = f"{loose} document(s) have no {request.group_by!r} in their metadata, and are keyed by their id."
        warnings.append(Notice(code="group_key_missing", message=message))
    if errors := [cell for row in rows for cell in row.cells.values() if cell.status == "error"]:
        warnings.append(Notice(code="cells_failed", message=f"{len(errors)} cell(s) failed. First: {errors[0].detail}"))
    return warnings
