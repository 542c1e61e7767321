"""Stored documents as the API returns them: the catalog's rows, with what the snapshot knows of them."""

from bisect import bisect_right
from collections.abc import Sequence

from dossier.api.documents import Document, DocumentList, DocumentSummary, LibraryQuery, WrittenDocument
from dossier.retriever.amendments.terms import unresolved
from dossier.retriever.catalog.catalog import Catalog
from dossier.retriever.catalog.paging import read_cursor, write_cursor
from dossier.retriever.index import library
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

    def outline(self, collection: str, document_id: str) -> Document | None:
        """Without its text, chunks, tables and clauses."""
        for summary in self._summaries(collection, [document_id]):
            known = {name: value for name, value in summary if name in Document.model_fields}
            document = Document(**known | {"collection": collection, "text": "", "chunks": []})
            if entry := self._relations.snapshot.entry(collection, document_id):
                self._relations.add_relatives(entry, document)
            return document
        return None

    def page(self, collection: str, query: LibraryQuery, recipes: Sequence[str]) -> DocumentList:
        _, after = read_cursor(query.cursor)
        self._relations.snapshot.require([collection])
        warned = self._catalog.read_with_warnings(collection) if query.warnings else set()
        ids = library.find(self._relations, library.criteria_of(collection, query), query, warned)
        start = bisect_right(ids, after)
        shown = ids[start : start + query.limit]
        cursor = write_cursor((collection, shown[-1])) if start + query.limit < len(ids) else None
        return DocumentList(
            documents=self._summaries(collection, shown, recipes), matching=len(ids), next_cursor=cursor
        )

    def warn_of_links(self, collection: str, written: Sequence[WrittenDocument]) -> None:
        snapshot = self._relations.snapshot
        for each in written:
            if entry := snapshot.entry(collection, each.id):
                links = snapshot.collections[collection].graph.links(each.id)
                each.warnings = [*each.warnings, *unresolved(entry, links)]

    def _summaries(self, collection: str, ids: Sequence[str], recipes: Sequence[str] = ()) -> list[DocumentSummary]:
        while not self._describe(collection, found := self._catalog.summaries(collection, ids, recipes)):
            self._catch_up()
        return found

    def _describe(self, collection: str, documents: Sequence[Document | DocumentSummary]) -> bool:
        return all(self._relations.describe(collection, document) for document in documents)

    def _catch_up(self) -> None:
        self._relations = Relations(self._follower.catch_up(), self._criteria)
