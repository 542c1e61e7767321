"""The collection under test: what it holds, and adding what it lacks."""

from collections.abc import Callable, Iterable

from dossier.api.base import Notice
from dossier.api.documents import DocumentSummary, NewDocument
from dossier.api.errors import InvalidError, NotFoundError, TooLargeError, UnsupportedError
from dossier.api.events import Emit, ProgressEvent, discard
from dossier.client import AsyncClient, apages
from dossier.evaluation.dataset import File

# Small enough that progress moves, and that an interruption loses little.
_BATCH_CHARACTERS = 100_000
_BATCH_DOCUMENTS = 200
_PAGE = 1_000


async def list_documents(client: AsyncClient, collection: str) -> dict[str, DocumentSummary]:
    listed = apages(client.list_documents, collection, limit=_PAGE)
    return {document.id: document async for page in listed for document in page.documents}


async def add_missing(
    client: AsyncClient, collection: str, read: Callable[[], Iterable[NewDocument | File]], emit: Emit
) -> list[Notice]:
    """Store the documents whose ids the collection lacks; none is replaced. Returns a notice for each refused file."""
    try:
        present = set(await list_documents(client, collection))
    except NotFoundError:
        present = set()
    total = sum(document.id not in present for document in read())
    if not total:
        return []
    emit(ProgressEvent(stage="ingesting", done=0, total=total))
    notices: list[Notice] = []
    batch: list[NewDocument] = []
    for done, document in enumerate((document for document in read() if document.id not in present), 1):
        if isinstance(document, File):
            notices += await _upload(client, collection, document)
        else:
            batch.append(document)
            room = len(batch) < _BATCH_DOCUMENTS and sum(len(each.text) for each in batch) < _BATCH_CHARACTERS
            if room and done < total:
                continue
            # Streamed, so that heartbeats keep a proxy from closing a slow write.
            await client.add_documents(collection, batch, on_event=discard)
            batch = []
        emit(ProgressEvent(stage="ingesting", done=done, total=total))
    return notices


async def _upload(client: AsyncClient, collection: str, file: File) -> list[Notice]:
    try:
        with file.path.open("rb") as content:
            await client.upload_file(
                collection,
                file.path.name,
                content,
                document_id=file.id,
                metadata=file.metadata,
                on_event=discard,
            )
    except (InvalidError, TooLargeError, UnsupportedError) as error:
        return [Notice(code="file_refused", message=f"{file.id}: {error.detail}")]
    return []
