"""What a person has set on a document. It outlasts every upload, until they reset it."""

from dataclasses import replace
from typing import Any, Self, get_args

from pydantic import BaseModel, ValidationError

from dossier.api.base import Day
from dossier.api.documents import DocumentPatch, Metadata, NewLink, NewParty
from dossier.api.errors import invalid_fields
from dossier.api.facts import Party, Settable
from dossier.retriever.amendments.facts import Facts


class Overrides(BaseModel, frozen=True):
    """Only the fields that were set count: a date that was set to null is not one that was left alone."""

    metadata: Metadata = {}
    """A null removes the uploaded key."""
    uploaded: Metadata = {}
    """The metadata as it was last sent, kept while `metadata` is set."""
    parties: list[NewParty] = []
    effective_date: Day | None = None
    links: list[NewLink] | None = None

    @classmethod
    def from_json(cls, body: Any) -> "Overrides":
        return NO_OVERRIDES if body is None else cls.model_validate(body)

    def to_json(self) -> Any:
        return self.model_dump(mode="json", exclude_unset=True) or None

    @property
    def names(self) -> list[Settable]:
        return [name for name in get_args(Settable) if name in self.model_fields_set]

    def as_sent(self, current: Metadata) -> Metadata:
        return self.uploaded if self.metadata else current

    def with_upload(self, uploaded: Metadata) -> Self:
        return self.model_copy(update={"uploaded": uploaded}) if self.metadata else self

    def merge(self, uploaded: Metadata) -> Metadata:
        removed = {key for key, value in self.metadata.items() if value is None}
        return {key: value for key, value in (uploaded | self.metadata).items() if key not in removed}

    def patched(self, patch: DocumentPatch, uploaded: Metadata) -> "Overrides":
        kept = {name: getattr(self, name) for name in self.names if name not in patch.reset}
        values = kept | {name: getattr(patch, name) for name in get_args(Settable) if name in patch.model_fields_set}
        values.pop("metadata", None)
        if metadata := kept.get("metadata", {}) | patch.metadata:
            values |= {"metadata": metadata, "uploaded": uploaded}
        result = Overrides(**values)
        try:
            DocumentPatch(metadata=uploaded | metadata)  # Many small patches must stay within the limits too.
        except ValidationError as error:
            raise invalid_fields(error.errors()) from error
        return result

    def over(self, facts: Facts) -> Facts:
        if "parties" in self.model_fields_set:
            facts = replace(facts, parties=tuple(Party(**dict(party)) for party in self.parties), others=())
        if "effective_date" in self.model_fields_set:
            day = self.effective_date
            facts = replace(facts, effective_date=day, dates=(day, *facts.dates) if day else facts.dates)
        return facts


NO_OVERRIDES = Overrides()
