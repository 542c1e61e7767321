"""What OCR found on the pages of each uploaded file. Every method blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, Engine, and_, delete, exists, insert, or_, select, tuple_

from dossier.retriever.catalog import database
from dossier.retriever.catalog.schema import documents, scans, state
from dossier.retriever.readers.ocr.scan import Scan

KEPT_UNFINISHED = timedelta(days=7)
"""How long the pages of an upload that never became a document wait for another try."""
_JSON = TypeAdapter(Scan)


@dataclass(frozen=True)
class FileScans:
    engine: Engine
    collection: str
    document_id: str
    file_sha256: str

    def load(self, recipe: str) -> dict[str, Scan]:
        return self._select(scans.c.recipe == recipe)

    def pages(self, numbers: Sequence[int]) -> dict[str, Scan]:
        """Of a file that is itself the PDF or the image."""
        return self._select(or_(*(scans.c.page.endswith(f":{number}") for number in numbers)))

    def save(self, recipe: str, page: str, scan: Scan) -> None:
        row = {"collection": self.collection, "document_id": self.document_id, "file_sha256": self.file_sha256}
        body = _JSON.dump_python(scan, mode="json")
        with database.writing(self.engine) as connection:
            # Two uploads of one file may come to the same page at once.
            connection.execute(select(state.c.id).with_for_update())
            connection.execute(delete(scans).where(self._own, scans.c.page == page))
            connection.execute(
                insert(scans).values(**row, page=page, recipe=recipe, read_at=datetime.now(UTC), body=body)
            )

    @property
    def _own(self) -> ColumnElement[bool]:
        name = scans.c.collection == self.collection, scans.c.document_id == self.document_id
        return and_(*name, scans.c.file_sha256 == self.file_sha256)

    def _select(self, condition: ColumnElement[bool]) -> dict[str, Scan]:
        with self.engine.connect() as connection:
            rows = connection.execute(select(scans.c.page, scans.c.body).where(self._own, condition))
            return {row.page: _JSON.validate_python(row.body) for row in rows}


def has_pages(connection: Connection, collection: str, document_id: str | None) -> bool:
    named = () if document_id is None else (scans.c.document_id == document_id,)
    return bool(connection.scalar(select(exists().where(scans.c.collection == collection, *named))))


def drop_orphans(connection: Connection, collection: str, ids: Sequence[str] | None = None) -> None:
    """After a write or a delete: the pages of those documents, or of the collection, that are of no stored file."""
    named = () if ids is None else (scans.c.document_id.in_(ids),)
    connection.execute(delete(scans).where(scans.c.collection == collection, *named, ~_stored()))


def drop_abandoned(engine: Engine) -> None:
    with database.writing(engine) as connection:
        connection.execute(delete(scans).where(scans.c.read_at < datetime.now(UTC) - KEPT_UNFINISHED, ~_stored()))


def _stored() -> ColumnElement[bool]:
    own = tuple_(documents.c.collection, documents.c.id, documents.c.file_sha256)
    return exists().where(own == tuple_(scans.c.collection, scans.c.document_id, scans.c.file_sha256))
