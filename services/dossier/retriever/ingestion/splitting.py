"""Finds a document's chunks and facts. That is long work in Python, which the search models would wait for."""

from dataclasses import dataclass, replace
from functools import lru_cache

from tokenizers import Tokenizer

from dossier.retriever.facts.reading import read_facts
from dossier.retriever.facts.record import Facts
from dossier.retriever.readers.chunker import Chunker, Span
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.structure import Reading
from dossier.retriever.readers.text import read_text
from dossier.retriever.readers.workers import SPARE_READERS, WorkerPool
from dossier.web.threads import python_threads

IN_PROCESS_CHARACTERS = 20_000
"""A text this short is split in less time than a worker takes to start."""


@dataclass(frozen=True)
class Parts:
    reading: Reading
    """Without its outline, which is of no more use, and slow to bring back from a worker."""
    spans: list[Span]
    facts: Facts


class Splitter:
    def __init__(self, tokenizer: Tokenizer, window: int, settings: IngestSettings) -> None:
        self._chunker = Chunker(tokenizer, window, settings)
        self._tokenizer = tokenizer.to_str()
        self._window = window
        self._threads = python_threads("split")
        self._workers = WorkerPool(settings, "split_text", 1, SPARE_READERS)

    async def split(self, document_id: str, source: str | Reading, title: str | None) -> Parts:
        """Cancelling it ends the work."""
        if len(source if isinstance(source, str) else source.text) <= IN_PROCESS_CHARACTERS:
            return await self._threads.run(lambda: _split(self._chunker, source, title))
        return await self._workers.run(_Split(source, title, self._tokenizer, self._window), document_id)

    def close(self) -> None:
        self._workers.close()


@dataclass(frozen=True)
class _Split:
    source: str | Reading
    title: str | None
    tokenizer: str
    window: int

    def run(self, settings: IngestSettings) -> Parts:
        return _split(_chunker(self.tokenizer, self.window, settings.chunk_characters), self.source, self.title)


@lru_cache(1)
def _chunker(tokenizer: str, window: int, characters: int) -> Chunker:
    return Chunker(Tokenizer.from_str(tokenizer), window, IngestSettings.model_construct(chunk_characters=characters))


def _split(chunker: Chunker, source: str | Reading, title: str | None) -> Parts:
    reading = read_text(source) if isinstance(source, str) else source
    return Parts(replace(reading, outline=()), chunker.split(reading, title), read_facts(reading))
