"""How a reader gets its pages recognised.

In the service a reader is given the scans that are known. It notes the ones that it lacks and goes on without them,
and the file is read again once they are made, so that no worker is held for longer than one page takes.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property

from dossier.retriever.readers.ocr.scan import Scan
from dossier.retriever.readers.settings import IngestSettings


@dataclass(frozen=True)
class Need:
    """A page to recognise. `source` is a PDF or an image, which may be an attachment of the uploaded file."""

    key: str
    source: bytes
    number: int
    typed: bool
    """Whether the page's real text is to be read from the picture too."""

    def run(self, settings: IngestSettings) -> Scan:
        from dossier.retriever.readers.ocr.page import recognise  # The engine takes a second and 100 MB to import.

        return recognise(self.source, self.number, settings, typed=self.typed)


_given: ContextVar[tuple[Mapping[str, Scan], dict[str, Need]]] = ContextVar("scans")


@contextmanager
def deferred(known: Mapping[str, Scan]) -> Iterator[dict[str, Need]]:
    """Collects what the readers need beyond `known`. If there is any, what they return or raise counts for nothing."""
    needs: dict[str, Need] = {}
    token = _given.set((known, needs))
    try:
        yield needs
    finally:
        _given.reset(token)


class Scans:
    """Of the pages of one PDF or image."""

    def __init__(self, source: bytes, settings: IngestSettings) -> None:
        self._source = source
        self._settings = settings

    def of(self, number: int, *, typed: bool) -> Scan:
        need = Need(self.key(number, typed=typed), self._source, number, typed)
        if (given := _given.get(None)) is None:
            return need.run(self._settings)
        known, lacking = given
        if need.key not in known:
            lacking[need.key] = need
        return known.get(need.key, Scan())

    def key(self, number: int, *, typed: bool) -> str:
        return f"{self._digest}:{'all' if typed else 'beneath'}:{number}"

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self._source).hexdigest()[:32]
