"""Which documents make one row."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from dossier.api.base import Notice
from dossier.api.documents import Document
from dossier.api.extract import ExtractRequest
from dossier.api.facts import AMENDMENT_HIDDEN, LINK_UNRESOLVED
from dossier.api.ledger import group_key

_Name = tuple[str | None, str]
_FACTS = {"links", "effective_date", "superseded_by", "family", "warnings"}


@dataclass(frozen=True)
class RowDocuments:
    key: str
    documents: Sequence[Document]
    as_of: date
    amendments: Sequence[Document] = ()
    """The other documents of the Scope that amend these, or their amendments, whenever they take effect."""

    @property
    def everything(self) -> list[Document]:
        return [*self.documents, *self.amendments]

    @property
    def to_read(self) -> list[Document]:
        """Without the amendments and versions that take effect after `as_of`, unless the row is only of such."""
        if all(map(self._is_yet_to_come, self.documents)):
            return list(self.documents)
        return [document for document in self.everything if not self._is_yet_to_come(document)]

    @property
    def amended_by(self) -> list[str]:
        return [document.id for document in self.to_read if document in self.amendments]

    @property
    def successor(self) -> str | None:
        """The later version of its documents, where that is not one of them."""
        successors = (document.superseded_by.document_id for document in self.documents if document.superseded_by)
        return next((name for name in successors if all(name != document.id for document in self.documents)), None)

    @property
    def hidden(self) -> list[Notice]:
        """The warnings that something may change its documents, and is outside the Scope or not linked for sure."""
        return [
            warning
            for document in self.to_read
            for warning in document.warnings
            if warning.code == AMENDMENT_HIDDEN
            or (warning.code == LINK_UNRESOLVED and all(link.document_id for link in document.links))
        ]

    @property
    def fingerprint(self) -> list[object]:
        """As JSON. While it stays the same, so does all that the row is read from."""
        versions = [(document.collection, document.id, document.version) for document in self.to_read]
        related = (each for each in self.to_read if each.family_id or self.hidden)
        return [*versions, *(each.model_dump_json(include=_FACTS) for each in related)]

    def _is_yet_to_come(self, document: Document) -> bool:
        changes_another = any(link.kind in ("amends", "supersedes") for link in document.links)
        return changes_another and (document.effective_date or date.min) > self.as_of


def group(documents: Sequence[Document], request: ExtractRequest, as_of: date) -> list[RowDocuments]:
    """A row's key is the value of `group_by`, or else an id, after its collection where two collections have it."""
    names = [family(document) if request.by_family else (document.collection, document.id) for document in documents]
    uses = Counter(name for _, name in set(names))
    rows: dict[str, list[Document]] = {}
    amending: dict[_Name, list[Document]] = defaultdict(list)
    for document, (collection, name) in zip(documents, names, strict=True):
        own = name if uses[name] == 1 else f"{collection}/{name}"
        rows.setdefault(shared_key(document, request.group_by) or own, []).append(document)
        for link in document.links:
            if link.kind == "amends" and link.document_id:
                amending[collection, link.document_id].append(document)
    return [RowDocuments(key, members, as_of, _amendments(members, amending)) for key, members in rows.items()]


def family(document: Document) -> _Name:
    return document.collection, document.family_id or document.id


def shared_key(document: Document, group_by: str | None) -> str | None:
    return group_key(document.metadata.get(group_by)) if group_by else None


def _amendments(members: Sequence[Document], amending: dict[_Name, list[Document]]) -> list[Document]:
    found, seen = list(members), {(document.collection, document.id) for document in members}
    for document in found:
        for other in amending[document.collection, document.id]:
            if (other.collection, other.id) not in seen:
                seen.add((other.collection, other.id))
                found.append(other)
    return sorted(found[len(members) :], key=lambda document: document.effective_date or date.max)
