"""How a writer's work ended."""

from dataclasses import dataclass

from dossier.api.retrieve import Result


@dataclass(frozen=True)
class Ending:
    chunks_read: int
    missing: str | None = None
    finished: bool = True
    exhaustive: bool = False
    """Every chunk of the Scope was read, and none of them held what is missing."""
    uncovered: bool = False
    """The question is about every document, and not all of them were read."""
    extractive: bool = False
    nearest: tuple[Result, ...] = ()
    """What the search found, where none of it bears on the question."""
