"""Takes in an uploaded zip file as a folder: each file in it becomes a document."""

import asyncio
from pathlib import PurePosixPath
from typing import IO

from pydantic import TypeAdapter, ValidationError

from dossier.api.base import DocumentId
from dossier.api.documents import Metadata, RefusedFile, WriteResponse
from dossier.api.errors import InvalidError, RequestError, invalid_fields
from dossier.api.events import Emit, Event, ProgressEvent
from dossier.archives import Member, members
from dossier.retriever.ingestion.ingestion import Ingestion

_ID = TypeAdapter(DocumentId)


async def add_archive(
    ingestion: Ingestion, collection: str, archive_id: str, file: IO[bytes], metadata: Metadata, emit: Emit
) -> WriteResponse:
    """Each file is a write of its own, so one that is refused stops nothing, and sending it all again resumes."""
    files = await asyncio.to_thread(members, file, ingestion.settings.max_unpacked_mb)
    reply = WriteResponse(documents=[])

    def pass_on_ocr(event: Event) -> None:
        if isinstance(event, ProgressEvent) and event.stage == "ocr":
            emit(event)

    for done, member in enumerate(files):
        emit(ProgressEvent(stage="reading", done=done, total=len(files)))
        document_id = f"{archive_id}/{member.path}"
        try:
            reply.documents += (await _add(ingestion, collection, document_id, member, metadata, pass_on_ocr)).documents
        except RequestError as error:
            reply.refused.append(RefusedFile(id=document_id, code=error.code, message=error.detail))
    if not reply.documents:
        first = f" {reply.refused[0].message}" if reply.refused else ""
        raise InvalidError(f"{archive_id!r} holds no file that could be read.{first}", code="empty_file")
    return reply


async def _add(
    ingestion: Ingestion, collection: str, document_id: str, member: Member, metadata: Metadata, emit: Emit
) -> WriteResponse:
    try:
        _ID.validate_python(document_id)
    except ValidationError as error:
        raise invalid_fields(error.errors()) from error
    path = PurePosixPath(document_id)
    async with ingestion.room_for(path.name, member.size):
        data = await asyncio.to_thread(member.read)
        placed = {"folder": str(path.parent)} | metadata
        return await ingestion.add_file(collection, document_id, path.name, data, placed, emit)
