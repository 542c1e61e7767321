"""Finds a collection's documents by what is known of them, without their text."""

from collections.abc import Set

from pydantic_core import from_json

from dossier.api.documents import SOURCE_KEY, LibraryQuery
from dossier.api.errors import InvalidError
from dossier.api.scope import ScopeFields
from dossier.retriever.index.relations import Relations
from dossier.retriever.index.selection import Criteria, Entry
from dossier.text.words import word_search


def criteria_of(collection: str, query: LibraryQuery) -> Criteria:
    try:
        where = from_json(query.where) if query.where else None
        return Criteria.of(ScopeFields(collections=[collection], where=where))
    except ValueError as error:
        raise InvalidError('`where` must be a JSON object, such as {"year": 2026}.', code="invalid_filter") from error


def find(relations: Relations, criteria: Criteria, query: LibraryQuery, read_with_warnings: Set[str]) -> list[str]:
    """Their ids, in order."""
    snapshot = relations.snapshot
    selection = snapshot.select(criteria)
    if not query.model_dump(exclude_defaults=True, exclude={"limit", "cursor", "where"}):
        return [name for _, name in selection.names]
    is_sought = word_search(query.search or "")
    [collection] = criteria.collections
    family = snapshot.collections[collection].graph.family(query.family) if query.family else None

    def matches(entry: Entry) -> bool:
        if query.family and entry.id != query.family and not (family and entry.id in family.members):
            return False
        if query.dated_from or query.dated_to:
            day = entry.facts.effective_date
            if day is None or not (query.dated_from or day) <= day <= (query.dated_to or day):
                return False
        if query.search and not is_sought(_known_words(entry)):
            return False
        return not query.warnings or entry.id in read_with_warnings or bool(relations.doubts(entry))

    return sorted(entry.id for entry in selection.entries if matches(entry))


def _known_words(entry: Entry) -> str:
    label = entry.label
    parties = (party.name for party in entry.facts.parties)
    values = (str(value) for key, value in label.metadata.items() if key != SOURCE_KEY)
    return "\n".join([label.id, label.title or "", *parties, *values])
