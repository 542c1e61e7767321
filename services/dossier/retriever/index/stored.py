"""Stored documents as the API returns them: the catalog's rows, with what the snapshot knows of them."""

from collections.abc import Sequence

from dossier.api.documents import Document, DocumentSummary, WrittenDocument
from dossier.retriever.catalog.catalog import Catalog
from dossier.retriever.index.follower import Follower
from dossier.retriever.index.relations import Relations
from dossier.retriever.index.selection import Criteria


class StoredDocuments:
    """For one request. Methods block, and read again where a write has come between the snapshot and the row."""

    def __init__(self, catalog: Catalog, follower: Follower, criteria: Criteria) -> None:
        self._catalog = catalog
        self._follower = follower
        self._criteria = criteria
        self._relations = Relations(follower.acknowledged(), criteria)

    def document(self, collection: str, document_id: str) -> Document:
        while not self._describe(collection, [document := self._catalog.document(collection, document_id)]):
            self._catch_up()
        return document

    def summaries(self, collection: str, after: str, limit: int, recipes: Sequence[str]) -> list[DocumentSummary]:
        while not self._describe(collection, found := self._catalog.summaries(collection, after, limit, recipes)):
            self._catch_up()
        return found

    def warn_of_links(self, collection: str, written: Sequence[WrittenDocument]) -> None:
        for each in written:
            if (entry := self._relations.snapshot.entry(collection, each.id)) and (
                terms := self._relations.terms(entry)
            ):
                each.warnings = [*each.warnings, *terms.unresolved(entry)]

    def _describe(self, collection: str, documents: Sequence[Document | DocumentSummary]) -> bool:
        return all(self._relations.describe(collection, document) for document in documents)

    def _catch_up(self) -> None:
        self._relations = Relations(self._follower.catch_up(), self._criteria)
