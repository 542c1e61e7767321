"""What is kept of each document. Links are not: they depend on its neighbours, and are derived from this."""

from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter

from dossier.api.facts import ChangeAction, LinkKind, Party

FACTS_VERSION = 1
"""Raised when the same text would give other facts. Stored documents are then read again at the next start."""


class NumberedClause(NamedTuple):
    number: str
    caption: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Instruction:
    """What an amendment says to do to one clause. Its span includes the new wording."""

    clause: str | None
    action: ChangeAction
    start: int
    end: int
    old: str | None = None
    new: str | None = None
    term: str | None = None
    """The defined term whose definition it changes."""
    subject: str | None = None
    """The caption that it gives the clause, or the words that stand in place of a number: "the Term"."""
    document: str | None = None
    """What it calls the document that has the clause."""
    amendment: int | None = None
    """The number of an earlier amendment, where the clause is that one's and not the contract's."""
    effective_date: date | None = None
    """Where it has one of its own."""
    presumed: bool = False
    """Only a heading suggests it, so it holds only if the clause has the same one."""


@dataclass(frozen=True, slots=True)
class Mention:
    """How a document describes one that it amends, supersedes or belongs to."""

    kind: LinkKind
    title: str | None
    dates: tuple[date, ...]
    start: int
    end: int
    nicknames: tuple[str, ...] = ()
    edition: str | None = None
    """A year or a version number, for an earlier version of the document itself. Empty for all earlier ones."""


@dataclass(frozen=True, slots=True)
class Facts:
    fingerprint: str
    """Of its letters and digits, so that copies in two formats have the same."""
    clauses: tuple[NumberedClause, ...] = ()
    titles: tuple[str, ...] = ()
    edition: str | None = None
    """Its version number."""
    ordinal: int | None = None
    """2 for a second amendment."""
    parties: tuple[Party, ...] = ()
    others: tuple[str, ...] = ()
    """Other companies that its opening names, such as a party's former self."""
    effective_date: date | None = None
    until: date | None = None
    dates: tuple[date, ...] = ()
    """All that it could be cited by: when it was made, signed and took effect."""
    mentions: tuple[Mention, ...] = ()
    instructions: tuple[Instruction, ...] = ()

    def to_json(self) -> Any:
        return _JSON.dump_python(self, mode="json", exclude_defaults=True)

    @classmethod
    def from_json(cls, body: Any) -> Self:
        facts: Self = _JSON.validate_python(body)
        return facts


_JSON: TypeAdapter[Any] = TypeAdapter(Facts)
