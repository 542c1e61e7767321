"""Takes in an uploaded zip file as a folder: each file in it becomes a document."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO

from pydantic import ValidationError

from dossier.api.documents import IfExists, Metadata, NewDocument, RefusedFile, WriteResponse
from dossier.api.errors import InvalidError, NotFoundError, RequestError, invalid_fields
from dossier.api.events import Emit, Event, ProgressEvent
from dossier.archives import Member, members
from dossier.retriever.catalog.catalog import Catalog, Stored, already_exists
from dossier.retriever.ingestion.ingestion import Ingestion, numbered


async def add_archive(
    ingestion: Ingestion,
    collection: str,
    archive_id: str,
    file: IO[bytes],
    metadata: Metadata,
    if_exists: IfExists,
    remove: Callable[[str], Awaitable[None]],
    emit: Emit,
) -> WriteResponse:
    """Each file is a write of its own, so one that is refused stops nothing, and sending it all again resumes.

    The documents below `archive_id` are the zip's. Those that it still holds keep their metadata, and the rest go.
    """
    files = await asyncio.to_thread(members, file, ingestion.settings.max_unpacked_mb)
    archive_id, earlier = await asyncio.to_thread(_place, ingestion.catalog, collection, archive_id, if_exists)
    reply = WriteResponse(documents=[])

    def pass_on_ocr(event: Event) -> None:
        if isinstance(event, ProgressEvent) and event.stage == "ocr":
            emit(event)

    async def add(document_id: str, member: Member) -> WriteResponse:
        path, stored = PurePosixPath(document_id), earlier.get(document_id)
        kept = stored.overrides.as_sent(stored.metadata) if stored else {}
        placed = {"folder": str(path.parent)} | kept | metadata
        _check(document_id, placed)
        async with ingestion.room_for(path.name, member.size):
            data = await asyncio.to_thread(member.read)
            policy: IfExists = "replace" if if_exists == "replace" else "refuse"
            return await ingestion.add_file(collection, document_id, path.name, data, placed, pass_on_ocr, policy)

    named = {f"{archive_id}/{member.path}": member for member in files}
    for done, (document_id, member) in enumerate(named.items()):
        emit(ProgressEvent(stage="reading", done=done, total=len(files)))
        try:
            reply.documents += (await add(document_id, member)).documents
        except RequestError as error:
            reply.refused.append(RefusedFile(id=document_id, code=error.code, message=error.detail))
    if not reply.documents:
        first = f" {reply.refused[0].message}" if reply.refused else ""
        raise InvalidError(f"{archive_id!r} holds no file that could be read.{first}", code="empty_file")
    # A zip within it that can't be opened this time has not lost its files.
    unopened = tuple(f"{each.id}/" for each in reply.refused)
    reply.removed = sorted(name for name in earlier.keys() - named.keys() if not name.startswith(unopened))
    for document_id in reply.removed:
        with suppress(NotFoundError):
            await remove(document_id)
    return reply


def _place(catalog: Catalog, collection: str, archive_id: str, if_exists: IfExists) -> tuple[str, dict[str, Stored]]:
    """The id that the zip gets, and the documents that it replaces there."""
    ids = numbered(archive_id)
    while earlier := catalog.stored_below(collection, archive_id := next(ids)):
        if if_exists == "replace":
            break
        if if_exists == "refuse":
            raise already_exists(collection, archive_id)
    return archive_id, earlier


def _check(document_id: str, metadata: Metadata) -> None:
    try:
        NewDocument(id=document_id, text="unread", metadata=metadata)
    except ValidationError as error:
        raise invalid_fields(error.errors()) from error
