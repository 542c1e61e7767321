"""Where a passage stands in its document."""

from pydantic import Field

from dossier.api.base import Output


class TextSpan(Output):
    start: int = Field(description="In code points of the document's text.")
    end: int


class Recognition(Output):
    """How far a passage rests on OCR."""

    ocr: bool = Field(False, description="Its chunk was read from a picture of the page, whole or in part.")
    unsure: list[TextSpan] = Field([], description="Its words that OCR read with low confidence.")

    def unsure_in(self, start: int, end: int) -> list[TextSpan]:
        return [span for span in self.unsure if span.start < end and start < span.end]


class ChunkRef(Recognition):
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
