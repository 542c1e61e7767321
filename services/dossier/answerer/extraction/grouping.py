"""Which documents make one row."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from dossier.api.documents import Document
from dossier.api.extract import ExtractRequest


@dataclass(frozen=True)
class RowDocuments:
    key: str
    documents: Sequence[Document]
    as_of: date
    amendments: Sequence[Document] = ()
    """The other documents of the Scope that amend these."""

    @property
    def everything(self) -> list[Document]:
        return [*self.documents, *self.amendments]

    @property
    def fingerprint(self) -> list[object]:
        """As JSON. While it stays the same, so does all that the row is read from."""
        return [(document.collection, document.id, document.version) for document in self.everything]


def group(documents: Sequence[Document], request: ExtractRequest, as_of: date) -> list[RowDocuments]:
    """A row's key is the value of `group_by`, or else the id, after its collection where two collections have it."""
    uses = Counter(document.id for document in documents)
    rows: dict[str, list[Document]] = {}
    for document in documents:
        own = document.id if uses[document.id] == 1 else f"{document.collection}/{document.id}"
        rows.setdefault(shared_key(document, request.group_by) or own, []).append(document)
    return [RowDocuments(key, members, as_of) for key, members in rows.items()]


def shared_key(document: Document, group_by: str | None) -> str | None:
    value = document.metadata.get(group_by) if group_by else None
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
