"""Adds to chunks and documents what their families say of them, for one Scope on one day."""

from dataclasses import replace

from dossier.api.base import Notice
from dossier.api.documents import Document, DocumentSummary
from dossier.api.facts import Change, Clause
from dossier.retriever.amendments.family import Family
from dossier.retriever.amendments.member import Member
from dossier.retriever.amendments.terms import Terms
from dossier.retriever.catalog.records import chunk_key
from dossier.retriever.index.chunk import Chunk
from dossier.retriever.index.selection import Criteria, Entry
from dossier.retriever.index.snapshot import Snapshot


class Relations:
    def __init__(self, snapshot: Snapshot, criteria: Criteria) -> None:
        self.snapshot = snapshot
        self._criteria = criteria
        self._terms: dict[Family, Terms] = {}

    def terms(self, entry: Entry) -> Terms | None:
        """None for a document that has no link, and is named by none."""
        family = self.snapshot.collections[entry.label.collection].families.get(entry.id)
        if family is None:
            return None
        if family not in self._terms:
            self._terms[family] = Terms(family, self._criteria.day, self._admits, self._criteria.as_of is None)
        return self._terms[family]

    def chunk(self, entry: Entry, index: int) -> Chunk:
        chunk = self.snapshot.chunk(entry, index)
        if (terms := self.terms(entry)) is None:
            return chunk
        made, coming = terms.changes(entry, chunk.start, chunk.end)
        return replace(
            chunk,
            family_id=terms.family_id,
            changed_by=made,
            upcoming=coming,
            superseded_by=terms.successor(entry),
            changing=[self._first_chunk(change) for change in made],
        )

    def chunks_over(self, collection: str | None, document_id: str, start: int, end: int) -> list[Chunk]:
        """For a document that `terms` has shown."""
        entry = self.snapshot.entry(collection, document_id)
        return [self.chunk(entry, index) for index in entry.chunks_over(start, end)] if entry else []

    def warnings(self, entry: Entry) -> list[Notice]:
        terms = self.terms(entry)
        return [*terms.unresolved(entry), *terms.doubts(entry)] if terms else []

    def describe(self, collection: str | None, document: Document | DocumentSummary) -> bool:
        """Fills in all that the catalog's row does not hold. False where the snapshot has another version, or none."""
        entry = self.snapshot.entry(collection, document.id)
        chunks = len(document.chunks) if isinstance(document, Document) else document.chunks
        if entry is None or (entry.label.version, len(entry.spans)) != (document.version, chunks):
            return False
        document.parties, document.effective_date = list(entry.facts.parties), entry.facts.effective_date
        document.set_by_person = [*entry.label.overrides.names]
        if terms := self.terms(entry):
            document.links, document.family_id = terms.links(entry), terms.family_id
            document.superseded_by = terms.successor(entry)
        if isinstance(document, DocumentSummary) and entry.label.overrides.metadata:
            document.sent_metadata = entry.label.overrides.uploaded
        if isinstance(document, Document):
            document.clauses = [Clause(**clause._asdict()) for clause in entry.facts.clauses]
            document.family = terms.relatives(entry) if terms else []
            for chunk, outline in zip(document.chunks, entry.outlines, strict=True):
                chunk.outline = [Clause.model_validate(clause) for clause in outline]
                chunk.clauses = list(dict.fromkeys(clause.number for clause in outline))
                chunk.changed_by, chunk.upcoming = terms.changes(entry, chunk.start, chunk.end) if terms else ([], [])
        document.warnings = document.warnings + self.warnings(entry)
        return True

    def _first_chunk(self, change: Change) -> Chunk:
        author = self.snapshot.collections[change.collection].entries[change.document_id]
        return self.snapshot.chunk(author, chunk_key(change.chunk_id) - author.key)

    def _admits(self, member: Member) -> bool:
        return self._criteria.admits(member.id, member.label.metadata)
