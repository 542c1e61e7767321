"""One row of an extraction: its documents are read whole, and each field's findings become a cell."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dossier.answerer import metrics
from dossier.answerer.checks.claims import CHECKING
from dossier.answerer.checks.judge import Judge
from dossier.answerer.evidence.sources import passages, unreadable
from dossier.answerer.evidence.whole_scope import WholeScope, WindowReader
from dossier.answerer.extraction.cells import decide
from dossier.answerer.extraction.grouping import RowDocuments
from dossier.answerer.extraction.history import with_history
from dossier.answerer.extraction.in_force import Timeline
from dossier.answerer.extraction.replies import SYSTEM, Verdicts, read_window, task
from dossier.answerer.extraction.rules import Rule, judge
from dossier.answerer.extraction.window import Window
from dossier.api.errors import DossierError
from dossier.api.extract import Cell, ExtractRequest, Row
from dossier.api.retrieve import Result
from dossier.messages.metered import CeilingError, MeteredModel
from dossier.messages.model import Message, prompt_tokens


@dataclass(frozen=True)
class RowReader:
    """All the rows that it reads share one deadline and one token ceiling."""

    request: ExtractRequest
    rules: Sequence[Rule]
    scope: WholeScope
    metered: MeteredModel
    judge: Judge
    window_tokens: int

    async def read(self, row: RowDocuments) -> Row:
        return checked_row(row, await self.cells(row), self.rules)

    async def cells(self, row: RowDocuments, names: Collection[str] | None = None) -> dict[str, Cell]:
        """For the fields with these names, or for all. Whatever fails gives a cell with the status `error`."""
        fields = [field for field in self.request.fields if names is None or field.name in names]
        request = self.request.model_copy(update={"fields": fields})
        sources = [passage for document in row.to_read for passage in passages(document)]
        readings = await self._readings(row, sources, request)
        cells = await CHECKING.run(
            lambda: {each.name: _cell(Timeline(each, row, sources), readings) for each in fields}
        )
        absent = [name for name, cell in cells.items() if cell.status == "absent"]
        if absent and (unproven := await self._unproven(row)):
            cells |= dict.fromkeys(absent, unproven)
        for cell in cells.values():
            metrics.CELLS.labels(cell.status).inc()
        return cells

    async def _readings(self, row: RowDocuments, sources: Sequence[Result], request: ExtractRequest) -> list[Verdicts]:
        try:
            return await WindowReader(self.metered, self.window_tokens).read(
                sources,
                prompt_tokens(SYSTEM, [Message("user", task(request))]),
                lambda window: read_window(Window(window, row.everything), row, request, self.metered, self.judge),
            )
        except CeilingError as error:
            return [Verdicts({}, error.detail)]

    async def _unproven(self, row: RowDocuments) -> Cell | None:
        """What stands in place of `absent`, where what was read may no longer be what is stored."""
        try:
            if await self.scope.still_holds(row.everything):
                return None
        except DossierError as error:
            detail = f"Nothing was found, but whether the document is still current is unknown. {error.detail}"
            return Cell(status="error", detail=detail)
        return Cell(status="not_found", detail="The document changed while it was read.")


def checked_row(row: RowDocuments, cells: dict[str, Cell], rules: Sequence[Rule]) -> Row:
    """The row of these cells, with what the rules make of them."""
    violations, unchecked = judge(rules, cells)
    return Row(
        key=row.key,
        document_ids=[document.id for document in row.documents],
        amended_by=row.amended_by,
        superseded_by=row.successor,
        cells=cells,
        violations=violations,
        unchecked_rules=unchecked,
    )


def _cell(timeline: Timeline, readings: Sequence[Verdicts]) -> Cell:
    name = timeline.wanted.name
    terms = timeline.settle([finding for reading in readings for finding in reading.findings.get(name, ())])
    failure = next((reading.failure for reading in readings if name not in reading.findings), None)
    gap = next((notice.message for notice in unreadable(timeline.row.to_read)), None)
    return with_history(decide(timeline.wanted, terms.current, failure, gap), terms, timeline.row)
