"""Where a passage stands in its document."""

from pydantic import Field

from dossier.api.base import Output


class ChunkRef(Output):
    """Where a chunk stands, without its text."""

    chunk_id: str
    collection: str | None = Field(description="Null for a document sent inline.")
    document_id: str
    version: str
    title: str | None = None
    section: str | None = None
    page: int | None = None
    start: int = Field(description="In code points of the document's text.")
    end: int
