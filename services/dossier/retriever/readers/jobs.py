"""What a worker process can be asked for. Each job imports what it needs, so that the server imports none of it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from dossier.api.errors import DossierError, TooLargeError
from dossier.api.pages import PageImage
from dossier.retriever.readers.faults import check_pages
from dossier.retriever.readers.ocr.needs import Need, deferred
from dossier.retriever.readers.ocr.scan import Scan
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.structure import Reading

_OCR_NICENESS = 10
T_co = TypeVar("T_co", covariant=True)


class Job(Protocol[T_co]):
    def run(self, settings: IngestSettings) -> T_co: ...


@dataclass(frozen=True)
class ReadFile:
    data: bytes
    name: str
    scans: Mapping[str, Scan]

    def run(self, settings: IngestSettings) -> Reading | list[Need]:
        from dossier.retriever.readers.files import read_file

        with deferred(self.scans) as needs:
            try:
                reading = read_file(self.data, self.name, settings)
            except DossierError as error:
                if not needs or isinstance(error, TooLargeError):
                    raise
        check_pages(len(needs), settings)
        return list(needs.values()) or reading


@dataclass(frozen=True)
class Recognise:
    need: Need

    def run(self, settings: IngestSettings) -> Scan:
        # OCR keeps a core busy for minutes, and must give it up to any search.
        os.nice(max(_OCR_NICENESS - os.nice(0), 0))
        return self.need.run(settings)


@dataclass(frozen=True)
class ShowPage:
    data: bytes
    name: str
    version: str
    page: int | None
    """None for the first page on which the span is found."""
    near: Sequence[int]
    """The pages on which to look for the span, in order, and `page`."""
    scans: Mapping[str, Scan]
    before: str
    span: str
    after: str
    """The text around the span tells which of several like passages it is."""

    def run(self, settings: IngestSettings) -> PageImage:
        from dossier.retriever.readers.page_images import show

        return show(self, settings)
