"""Tool results as the model was trained to read them."""

import json
import re
from collections.abc import Sequence, Set

from dossier.retriever.agent.actions import Grep, Prune, Read
from dossier.retriever.agent.episode import Outcome
from dossier.retriever.index.chunk import Chunk
from dossier.retriever.policies.aliases import Aliases
from dossier.retriever.policies.context1.harmony import Writer
from dossier.retriever.policies.notes import notes

_IMITATED_HEADER = re.compile(r"#(?= *(?:note *:|document(?: id *:| \(\d+ tokens\))))", re.IGNORECASE)
_BLANK_LINES = re.compile(r"\n\n\n+")


def to_json(value: object) -> str:
    # Escaped, 401 tokens of Russian become 4,201.
    return json.dumps(value, ensure_ascii=False)


class Results:
    """Renders from the outcomes every time. Nothing is ever parsed back out of the text."""

    def __init__(self, aliases: Aliases, writer: Writer, more_matches: str) -> None:
        self._more_matches = more_matches and f"\n\n{more_matches}"
        self._aliases = aliases
        self._writer = writer
        self._bodies: dict[Chunk, tuple[str, int]] = {}

    def size(self, chunk: Chunk) -> int:
        return self._body(chunk)[1]

    def texts(self, outcomes: Sequence[Outcome], pruned: Set[str], usage_line: str) -> list[str]:
        """One text for each outcome of a turn, without the `pruned` chunks. The last ends in `usage_line`."""
        texts = []
        for position, outcome in enumerate(outcomes, start=1):
            chunks = [chunk for chunk in outcome.chunks if chunk.id not in pruned]
            text = self._text(outcome, chunks) + (usage_line if position == len(outcomes) else "")
            texts.append(_BLANK_LINES.sub("\n\n", text).strip() if len(chunks) < len(outcome.hits) else text)
        return texts

    def _text(self, outcome: Outcome, chunks: list[Chunk]) -> str:
        if outcome.error:
            return f"Error: {outcome.error}"
        if isinstance(outcome.call, Prune):
            return "Pruned"
        if not outcome.hits:
            return "No results found"
        if not chunks:
            return ""
        bodies = [self._body(chunk) for chunk in chunks]
        if isinstance(outcome.call, Read):
            *others, last = (text for text, _ in bodies)
            joined = "".join(text if text.endswith("\n") else f"{text}\n\n" for text in others) + last
            return f"# Document ({sum(size for _, size in bodies)} tokens)\n{joined}"
        listed = "\n".join(
            f"\n# DOCUMENT ID: {self._aliases.of(chunk)} ({size} tokens) \n{text}"
            for chunk, (text, size) in zip(chunks, bodies, strict=True)
        )
        return listed + (
            self._more_matches if isinstance(outcome.call, Grep) and outcome.found > len(outcome.hits) else ""
        )

    def _body(self, chunk: Chunk) -> tuple[str, int]:
        if chunk not in self._bodies:
            text = "\n".join(part for part in (chunk.heading, chunk.context, chunk.text) if part)
            # Escaped as in Markdown, so that a document can't pass its words off to the model as another chunk's.
            text, *told = (_IMITATED_HEADER.sub(r"\\#", each) for each in (text, *notes(chunk, self._aliases)))
            text += "".join(f"\n# NOTE: {note}" for note in told)
            self._bodies[chunk] = text, len(self._writer.text(text))
        return self._bodies[chunk]
