"""A document, as far as its family needs to know it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from dossier.api.chunks import ChunkRef
from dossier.api.facts import LinkKind
from dossier.retriever.amendments.facts import Facts
from dossier.retriever.catalog.records import Label, chunk_id
from dossier.retriever.readers.chunker import Span


@dataclass(frozen=True, slots=True, eq=False)
class Member:
    """Its chunks have the keys from `key` up."""

    key: int
    label: Label
    spans: Sequence[Span]
    facts: Facts
    """With what a person set in place of what was read."""
    text: Callable[[], str]

    @property
    def id(self) -> str:
        return self.label.id

    @property
    def kinds(self) -> set[LinkKind]:
        links = self.label.overrides.links
        return {each.kind for each in (self.facts.mentions if links is None else links)}

    def is_later_change(self, day: date) -> bool:
        """Whether it amends or supersedes something, and none of it had taken effect by `day`."""
        own = self.facts.effective_date
        if own is None or own <= day or not self.kinds - {"belongs_to"}:
            return False
        return all((each.effective_date or own) > day for each in self.facts.instructions)

    def chunks_over(self, start: int, end: int) -> range:
        first = bisect_right(self.spans, start, key=lambda span: span.end)
        return range(first, bisect_left(self.spans, end, key=lambda span: span.start))

    def place(self, start: int, end: int) -> ChunkRef:
        """That span of its text, with the chunk where it begins."""
        indexes = self.chunks_over(start, end)
        label, span = self.label, self.spans[indexes[0]]
        scanned = [self.spans[index].recognition() for index in indexes]
        return ChunkRef(
            chunk_id=chunk_id(label.version, self.key + indexes[0]),
            collection=label.collection,
            document_id=label.id,
            version=label.version,
            title=label.title,
            section=span.section,
            page=span.page,
            start=start,
            end=end,
            ocr=any(each["ocr"] for each in scanned),
            unsure=[word for each in scanned for word in each["unsure"] if start < word.end and word.start < end],
        )
