"""Gathers from the catalog all that showing a page takes. It blocks."""

from sqlalchemy import Connection, Engine, func, select

from dossier.api.errors import InvalidError, NotFoundError
from dossier.retriever.catalog import database
from dossier.retriever.catalog.catalog import require_document, require_version
from dossier.retriever.catalog.scans import FileScans
from dossier.retriever.catalog.schema import chunks, contents, files
from dossier.retriever.readers.jobs import ShowPage

_CONTEXT_CHARACTERS = 300
_SEARCHED_PAGES = 12


def page_source(
    engine: Engine, collection: str, document_id: str, version: str | None, page: int | None, span: range
) -> ShowPage:
    with database.reading(engine) as connection:
        row = require_document(connection, collection, document_id)
        require_version(document_id, row.version, version)
        data = connection.scalar(select(files.c.data).where(files.c.document_key == row.key))
        text = connection.execute(select(contents.c.text).where(contents.c.document_key == row.key)).scalar_one()
        near = sorted({*(_pages_near(connection, row.key, span) if span else ()), *([page] if page else ())}) or [1]
    if data is None:
        raise NotFoundError(f"{document_id!r} was sent as text, so it has no page to show.", code="no_page_image")
    if span.stop > len(text):
        raise InvalidError(f"`end` lies past the end of the text, which has {len(text):,} characters.")
    scans = FileScans(engine, collection, document_id, row.file_sha256).pages(near)
    before = text[max(span.start - _CONTEXT_CHARACTERS, 0) : span.start]
    after = text[span.stop : span.stop + _CONTEXT_CHARACTERS]
    return ShowPage(data, row.file_name, row.version, page, near, scans, before, text[span.start : span.stop], after)


def _pages_near(connection: Connection, key: int, span: range) -> range:
    """A chunk has the page on which its paragraph begins, so the span may run on to the next page that one has."""
    own = chunks.c.document_key == key
    touched = select(func.min(chunks.c.page), func.max(chunks.c.page))
    first, last = connection.execute(touched.where(own, chunks.c.end > span.start, chunks.c.start < span.stop)).one()
    if first is None:  # A running header.
        return range(1, 3)
    following = connection.scalar(select(func.min(chunks.c.page)).where(own, chunks.c.page > last))
    return range(first, first + _SEARCHED_PAGES)[: following and following - first + 1]
