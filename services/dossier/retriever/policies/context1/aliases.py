"""The short ids that the model sees: `<document number>_<chunk index>`."""

from collections import defaultdict
from collections.abc import Iterable

from dossier.retriever.index.chunk import Chunk

Shown = dict[str, list[Chunk]]
"""What each id stands for: one chunk, or those that were seen of a document."""


class Aliases:
    def __init__(self) -> None:
        self._numbers: dict[tuple[str | None, str, str], int] = {}

    def of(self, chunk: Chunk) -> str:
        return f"{self._number(chunk)}_{chunk.index}"

    def shown(self, seen: Iterable[Chunk]) -> Shown:
        """The only ids that mean anything, so that a guessed one can't reach what the tools never returned."""
        shown: Shown = defaultdict(list)
        for chunk in seen:
            shown[self.of(chunk)].append(chunk)
            shown[str(self._number(chunk))].append(chunk)
        return dict(shown)

    def _number(self, chunk: Chunk) -> int:
        # A document replaced during the episode gets a new number, as its chunk indexes start again.
        return self._numbers.setdefault((*chunk.document, chunk.version), len(self._numbers) + 1)
