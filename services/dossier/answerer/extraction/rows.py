"""One row of an extraction: its documents are read whole, then its related ones, and each field becomes a cell."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from dossier.answerer import metrics
from dossier.answerer.checks.judge import Judge
from dossier.answerer.evidence.conversation import Conversation
from dossier.answerer.evidence.sources import passages
from dossier.answerer.evidence.whole_scope import WholeScope, WindowReader
from dossier.answerer.extraction.cells import Reading, decide
from dossier.answerer.extraction.estimate import count_windows, estimate_row
from dossier.answerer.extraction.grouping import RowDocuments
from dossier.answerer.extraction.our_role import find_role
from dossier.answerer.extraction.reading import SYSTEM, ContractReader, ExcerptReader, RelatedReader, task
from dossier.answerer.extraction.second_reading import read_again
from dossier.answerer.extraction.window import Window
from dossier.api.base import Notice
from dossier.api.errors import DossierError
from dossier.api.extract import Cell, ExtractRequest, Row
from dossier.api.retrieve import Result
from dossier.llm.metered import CeilingError, MeteredModel
from dossier.llm.reply import Tokens
from dossier.rules import AppliedRow, Playbook

_WINDOWS_PER_FIELD = 3
"""To write to a cache costs a quarter more, and to read it saves nine tenths. So it pays where the judge is called
for about one window in three."""


@dataclass(frozen=True)
class ReadCells:
    cells: dict[str, Cell]
    our_role: str | None = None
    warnings: Sequence[Notice] = ()


@dataclass(frozen=True)
class RowReader:
    """All the rows that it reads share one deadline and one token ceiling."""

    request: ExtractRequest
    playbook: Playbook
    scope: WholeScope
    metered: MeteredModel
    judge: Judge
    window_tokens: int

    async def read(self, row: RowDocuments) -> Row:
        read = await self.read_cells(row)
        return extracted_row(row, self.playbook.apply(read.cells, row.as_of), read.our_role)

    async def read_cells(self, row: RowDocuments, names: Collection[str] | None = None) -> ReadCells:
        """For the fields with these names, or all that a model reads. Whatever fails gives a cell that has `failed`."""
        fields = [field for field in self.request.read_fields if names is None or field.name in names]
        own = _own(row)
        excerpts = ExcerptReader(row, self.request, self.metered, self.judge, self._caches(row, len(fields)))
        us = await find_role(self.request.our_names or [], excerpts, own)
        if us.failure or not fields:
            cells = {field.name: Cell(status="error", detail=us.failure) for field in fields}
        else:
            cells = await self._cells(replace(excerpts, us=us.prompt).only(fields), own)
        for cell in cells.values():
            metrics.CELLS.labels(cell.status).inc()
        return ReadCells(cells, us.role, us.warnings)

    async def _cells(self, excerpts: ExcerptReader, own: Sequence[Result]) -> dict[str, Cell]:
        row, request, us = excerpts.row, excerpts.request, excerpts.us
        first = await self._readings(ContractReader(row, request, self.metered, self.judge, excerpts.cached, us), own)
        terms, unread = await read_again(excerpts, own, first, self.window_tokens)
        related: list[Reading] = []
        if row.related and any(reading.candidates for reading in first):
            # Few related documents change a field, so the judge is seldom called, and nothing is cached.
            reader = RelatedReader(row, request, self.metered, self.judge, False, us, terms=terms)
            related = await self._readings(reader, _later(row))
        cells = {each.name: decide(each, row, terms[each.name], unread[each.name], related) for each in request.fields}
        absent = [name for name, cell in cells.items() if cell.status == "absent"]
        if absent and (unproven := await self._unproven(row)):
            cells |= dict.fromkeys(absent, unproven)
        return cells

    def windows(self, row: RowDocuments) -> int:
        return count_windows(row.to_read.values(), self.window_tokens) or 1

    def estimate(self, row: RowDocuments, fields: int) -> tuple[Tokens, Tokens]:
        """For the answer model and for the judge."""
        judged, cached = self.judge.metered is not None, self._caches(row, fields)
        return estimate_row(row, self.request, fields, self.window_tokens, judged=judged, cached=cached)

    def _caches(self, row: RowDocuments, fields: int) -> bool:
        """Only the same model can read a window from the cache, and its judge sees only those that give a field."""
        judge = self.judge.metered
        is_shared = judge is not None and judge.model.shares_cache_with(self.metered.model)
        return is_shared and self.windows(row) <= _WINDOWS_PER_FIELD * fields

    async def _readings(self, reader: ContractReader, sources: Sequence[Result]) -> list[Reading]:
        documents, framing = reader.row.read, Conversation(self.metered, SYSTEM, reader.us).tokens(task(reader.request))
        try:
            return await WindowReader(self.metered, self.window_tokens).read(
                sources, framing, lambda window: reader.read(Window(window, documents))
            )
        except CeilingError as error:
            return [Reading({}, error.detail)]

    async def _unproven(self, row: RowDocuments) -> Cell | None:
        """What stands in place of `absent`, where what was read may no longer be what is stored."""
        try:
            if await self.scope.still_holds(row.read):
                return None
        except DossierError as error:
            detail = f"Nothing was found, but whether the document is still current is unknown. {error.detail}"
            return Cell(status="error", detail=detail)
        return Cell(status="not_found", detail="The document changed while it was read.")


def extracted_row(row: RowDocuments, applied: AppliedRow, our_role: str | None) -> Row:
    return Row(
        key=row.key,
        document_ids=[document.id for document in row.documents],
        amended_by=row.amended_by,
        related=[each.id for name, each in row.related.items() if name not in row.to_read],
        superseded_by=row.successor,
        our_role=our_role,
        cells=applied.cells,
        violations=applied.violations,
        unchecked_rules=applied.undecided,
    )


def _own(row: RowDocuments) -> list[Result]:
    """Without the changes of an amendment that was deleted while the Scope was being listed."""
    found = [passage for document in row.to_read.values() for passage in passages(document)]
    for passage in found:
        passage.changed_by, passage.upcoming = (
            [each for each in changes if (each.collection, each.document_id) in row.scope]
            for changes in (passage.changed_by, passage.upcoming)
        )
    return found


def _later(row: RowDocuments) -> list[Result]:
    """Without their own amendments' words, which are from documents that the row does not have."""
    return [
        passage.model_copy(update={"changed_by": [], "upcoming": [], "wordings": []})
        for name, document in row.related.items()
        for passage in passages(document)
        if passage.start < row.listed[name].end and row.listed[name].start < passage.end
    ]
