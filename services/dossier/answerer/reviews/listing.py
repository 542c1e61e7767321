"""The rows that a review's Scope has now."""

from collections.abc import Iterator, Sequence
from datetime import date

from dossier.answerer.evidence.sources import unreadable
from dossier.answerer.extraction.grouping import RowDocuments, group
from dossier.api.documents import Document
from dossier.api.extract import ExtractRequest
from dossier.api.ledger import ROWS_PER_CALL, PlannedRow, RowSource, row_key
from dossier.api.scope import ScopeRequest
from dossier.client import AsyncClient, apages

_PAGE_DOCUMENTS = 200


async def list_rows(retriever: AsyncClient, request: ExtractRequest) -> list[RowDocuments]:
    """Without the documents' text."""
    documents: list[Document] = []
    async for page in apages(
        retriever.scope, ScopeRequest(**request.scope_fields(), limit=_PAGE_DOCUMENTS, text=False)
    ):
        documents += page.documents
    return group(documents, request, page.as_of or date.today())


def plans(rows: Sequence[RowDocuments]) -> Iterator[list[PlannedRow]]:
    """In parts of a call's size. With no rows, one empty part."""
    for start in range(0, len(rows) or 1, ROWS_PER_CALL):
        yield list(map(_planned, rows[start : start + ROWS_PER_CALL]))


def _planned(row: RowDocuments) -> PlannedRow:
    sources = [
        RowSource(collection=each.collection or "", id=each.id, version=each.version, own=index < len(row.documents))
        for index, each in enumerate(row.needed)
    ]
    return PlannedRow(key=row_key(row.key), sources=sources, unreadable=bool(unreadable(row.read)))
