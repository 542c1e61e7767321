"""A review as a file."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO

from dossier.answerer.sheets.delimited import ValuesCsv
from dossier.answerer.sheets.workbook import Workbook
from dossier.api.extract import ExtractRequest
from dossier.api.reviews import ExportFormat
from dossier.client import AsyncClient, apages

MEDIA_TYPES = {"xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "csv": "text/csv"}

_PAGE_ROWS = 200
_PIECE_BYTES = 1 << 16


async def export(retriever: AsyncClient, review_id: str, kind: ExportFormat) -> tuple[str, Iterator[bytes]]:
    """The review's name and the file's pieces. It is written whole first, so that a failure is never a short file."""
    review = await retriever.get_review(review_id, limit=0)
    with ExitStack() as opened:
        file = opened.enter_context(TemporaryFile())
        sheets = (Workbook if kind == "xlsx" else ValuesCsv)(file, ExtractRequest.model_validate(review.request).fields)
        try:
            async for page in apages(retriever.with_waiting().get_review, review_id, limit=_PAGE_ROWS):
                await asyncio.to_thread(sheets.add, page.rows)
        finally:  # which also removes the workbook's own temporary files
            await asyncio.to_thread(sheets.close)
        opened.pop_all()
    return review.name, _pieces(file)


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while piece := file.read(_PIECE_BYTES):
            yield piece
