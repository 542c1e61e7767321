"""The rows that a review's Scope has now, and what reading them would take."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date

from dossier.answerer.extraction.grouping import RowDocuments, family, group
from dossier.answerer.extraction.replies import SYSTEM, task
from dossier.api.documents import Document
from dossier.api.extract import ExtractRequest
from dossier.api.ledger import ROWS_PER_CALL, PlannedRow, RowSource, row_key
from dossier.api.scope import ScopeRequest
from dossier.client import AsyncClient, apages
from dossier.messages.model import Message, prompt_tokens

_PAGE_DOCUMENTS = 200
_MARKUP = 1.3
"""Each passage goes to the model in a tag, with its title and section."""
_REPLY_TOKENS_PER_FIELD = 50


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
    kin: dict[object, list[Document]] = defaultdict(list)
    for document in (each for row in rows for each in row.documents):
        # Another's order form changes nothing in a row, and a master agreement may have thousands.
        if document.family_id and all(link.kind != "belongs_to" for link in document.links):
            kin[family(document)].append(document)
    for start in range(0, len(rows) or 1, ROWS_PER_CALL):
        yield [_planned(row, kin) for row in rows[start : start + ROWS_PER_CALL]]


def windows(row: RowDocuments, window_tokens: int) -> int:
    return math.ceil(_prompt_size(row) / window_tokens) or 1


def tokens_to_read(
    rows: Sequence[RowDocuments], unread: Mapping[str, Sequence[str]], request: ExtractRequest, window_tokens: int
) -> tuple[int, int]:
    """Input and output."""
    framing = prompt_tokens(SYSTEM, [Message("user", task(request))])
    asked = [(row, windows(row, window_tokens), len(fields)) for row in rows if (fields := unread[row_key(row.key)])]
    return (
        sum(_prompt_size(row) + calls * framing for row, calls, _ in asked),
        sum(calls * fields * _REPLY_TOKENS_PER_FIELD for _, calls, fields in asked),
    )


def _prompt_size(row: RowDocuments) -> int:
    return round(_MARKUP * sum(document.tokens for document in row.to_read))


def _planned(row: RowDocuments, kin: Mapping[object, Sequence[Document]]) -> PlannedRow:
    relatives = (each for name in set(map(family, row.documents)) for each in kin.get(name, ()))
    named = {(each.collection or "", each.id): each for each in (*row.everything, *relatives)}
    sources = [
        RowSource(collection=collection, id=name, version=each.version, own=index < len(row.documents))
        for index, ((collection, name), each) in enumerate(named.items())
    ]
    return PlannedRow(key=row_key(row.key), sources=sources)
