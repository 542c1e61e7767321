"""Reads a file, and on the way has its scanned pages recognised one by one, storing each as it is done."""

import asyncio
from collections.abc import Sequence

from sqlalchemy import Engine

from dossier.api.events import Emit, ProgressEvent
from dossier.retriever.catalog.records import File, digest
from dossier.retriever.catalog.scans import FileScans
from dossier.retriever.readers.ocr.needs import Need
from dossier.retriever.readers.ocr.scan import OCR_VERSION, Scan
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.structure import Reading
from dossier.retriever.readers.workers import ReaderPool


def ocr_recipe(settings: IngestSettings) -> str:
    """The same picture gives the same words for as long as this stays the same."""
    return digest(OCR_VERSION, sorted(settings.ocr_languages), settings.ocr_model and settings.ocr_model.name)


class FileReader:
    def __init__(self, engine: Engine, readers: ReaderPool, settings: IngestSettings) -> None:
        self._engine = engine
        self.readers = readers
        self._recipe = ocr_recipe(settings)
        self._at_once = settings.ocr_workers

    async def read(self, collection: str, document_id: str, file: File, emit: Emit) -> Reading:
        """Raises a 413, 415 or 422 that names the cause."""
        store = FileScans(self._engine, collection, document_id, file.sha256)
        scans: dict[str, Scan] = {}
        while isinstance(reply := await self.readers.read(file.data, file.name, scans), list):
            scans |= await asyncio.to_thread(store.load, self._recipe)
            await self._recognise(reply, file.name, scans, store, emit)
        return reply

    async def _recognise(
        self, needs: Sequence[Need], name: str, scans: dict[str, Scan], store: FileScans, emit: Emit
    ) -> None:
        """Adds to `scans`. Only a few pages wait for a worker at once, so another file's page is never far behind."""
        lacking = [need for need in needs if need.key not in scans]
        queue, done = iter(lacking), len(needs) - len(lacking)
        emit(ProgressEvent(stage="ocr", done=done, total=len(needs)))

        async def work() -> None:
            nonlocal done
            for need in queue:
                scans[need.key] = await self.readers.recognise(need, name)
                await asyncio.to_thread(store.save, self._recipe, need.key, scans[need.key])
                done += 1
                emit(ProgressEvent(stage="ocr", done=done, total=len(needs)))

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self._at_once):
                    group.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
