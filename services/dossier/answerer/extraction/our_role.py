"""Which party of a contract we are, by our company's names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dossier.answerer import prompts
from dossier.answerer.evidence.tags import element
from dossier.answerer.extraction.cells import decide, gathered, missed
from dossier.answerer.extraction.grouping import RowDocuments
from dossier.answerer.extraction.in_force import settle
from dossier.answerer.extraction.reading import ExcerptReader
from dossier.answerer.extraction.window import Window
from dossier.api.base import Notice
from dossier.api.extract import OUR_ROLE_UNKNOWN, ExtractField, ExtractRequest
from dossier.api.retrieve import Result
from dossier.text.words import unaccented

_OPENING_PASSAGES = 2
_NAMING_PASSAGES = 3
"""Beside the opening, where a signature block or a novation may name us."""


@dataclass(frozen=True)
class OurRole:
    names: Sequence[str]
    role: str | None = None
    """What the contract calls us. None where we are no party, or that can't be told."""
    failure: str | None = None
    """Why the model could not be asked."""

    @property
    def prompt(self) -> str:
        if not self.names:
            return ""
        wording = prompts.WORDING["our_role" if self.role else "our_role_unknown"]
        return f"{element('we', '; '.join(self.names), called=self.role)}\n{wording}"

    @property
    def warnings(self) -> list[Notice]:
        message = "We are not a party, or which one we are can't be told. Fields that depend on that were not read."
        return (
            [Notice(code=OUR_ROLE_UNKNOWN, message=message)] if self.names and not (self.role or self.failure) else []
        )


def listed_role(names: Sequence[str], row: RowDocuments) -> str | None:
    """Where exactly one of its documents' `parties` has one of the names, letter for letter."""
    ours = set(map(_letters, names))
    parties = (party for document in row.documents for party in document.parties)
    found = [party for party in parties if not ours.isdisjoint(map(_letters, (party.name, *party.aliases)))]
    if len({_letters(party.name) for party in found}) != 1:
        return None
    return " / ".join(dict.fromkeys(party.role for party in found if party.role)) or found[0].name


async def find_role(names: Sequence[str], reader: ExcerptReader, passages: Sequence[Result]) -> OurRole:
    """Where the listed parties don't settle it, the model points and the judge checks, as for any text field."""
    row = reader.row
    if not names or (listed := listed_role(names, row)):
        return OurRole(names, listed if names else None)
    description = prompts.WORDING["our_role_field"].format(names="; ".join(names))
    field = ExtractField.model_construct(name="our_role", type="text", description=description)
    # Without the instructions, which may name a role to assume.
    reader = replace(reader, request=ExtractRequest.model_construct(fields=[field]))
    readings = [await reader.read(Window(dict(enumerate(_naming(names, passages), 1)), row.read))]
    terms = settle(gathered(field, readings), row)
    cell = decide(field, row, terms, missed(field, readings), [])
    if cell.failed:
        return OurRole(names, failure=f"Which party we are could not be read. {cell.detail}")
    is_sure = cell.status == "found" and all(each.verdict.support != "doubtful" for each in terms.current)
    return OurRole(names, " ".join(str(cell.value).split()) if is_sure else None)


def _naming(names: Sequence[str], passages: Sequence[Result]) -> list[Result]:
    """The opening, and the first passages that hold the most words of any one name."""
    wanted = [words for name in names if (words := set(_letters(name).split()))]

    def share(passage: Result) -> float:
        held = set(_letters(passage.text).split())
        return max((len(words & held) / len(words) for words in wanted), default=0)

    later = sorted(filter(share, passages[_OPENING_PASSAGES:]), key=share, reverse=True)
    return [*passages[:_OPENING_PASSAGES], *later[:_NAMING_PASSAGES]]


def _letters(name: str) -> str:
    return " ".join(re.findall(r"\w+", unaccented(name).replace(".", "")))
