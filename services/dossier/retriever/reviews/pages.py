"""A page of a review's rows, whole: with quotes, computed cells, violations, and whether each is still true."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import and_, select

from dossier.api.reviews import Review, ReviewRow, RowQuery
from dossier.retriever.catalog.review_schema import review_rows, review_sources
from dossier.retriever.catalog.schema import documents
from dossier.retriever.reviews import cells
from dossier.retriever.reviews.freshness import Source, StoredRow, sources_of, why_row_outdated
from dossier.retriever.reviews.grid import Grid
from dossier.retriever.reviews.record import Record
from dossier.rules import Playbook
from dossier.text.words import word_search

_ITS_DOCUMENT = and_(
    documents.c.collection == review_sources.c.collection, documents.c.id == review_sources.c.document_id
)


def page(record: Record, grid: Grid, query: RowQuery) -> Review:
    keys, undecided = grid.select(query, _search(record, query.search) if query.search else None)
    return Review(
        **dict(record.summary()),
        **grid.counts(),
        request=record.row.request,
        today=record.criteria.day,
        rows=rows(record, grid.playbook, keys[query.offset : query.offset + query.limit]),
        matching=len(keys),
        where_undecided=undecided,
        keys=keys if query.with_keys else None,
        next_cursor=query.next_cursor(len(keys)),
    )


def rows(record: Record, playbook: Playbook, keys: Sequence[str]) -> list[ReviewRow]:
    query = select(review_rows).where(record.listed, review_rows.c.key.in_(keys))
    by_key = {row.key: row for row in record.connection.execute(query)}
    stored, sources = cells.load(record.connection, record.id, keys), sources_of(record, keys)
    titles = _titles(record, keys)
    return [_row(record, playbook, by_key[key], stored[key], sources[key], titles) for key in keys]


def _titles(record: Record, keys: Collection[str]) -> dict[tuple[str, str], str | None]:
    query = select(documents.c.collection, documents.c.id, documents.c.title).where(
        _ITS_DOCUMENT, review_sources.c.review_id == record.id, review_sources.c.row_key.in_(keys), review_sources.c.own
    )
    return {(row.collection, row.id): row.title for row in record.connection.execute(query)}


def _row(
    record: Record,
    playbook: Playbook,
    row: StoredRow,
    stored: cells.Cells,
    sources: list[Source],
    titles: Mapping[tuple[str, str], str | None],
) -> ReviewRow:
    own = [source for source in sources if source.own]
    first = next((source for source in own if source.document_id == row.key), own[0])
    outdated = why_row_outdated(record, row, sources)
    shown = {
        name: cell
        for name, question in record.questions.items()
        if name in stored and (cell := stored[name].shown(question, row.basis, row_outdated=bool(outdated)))
    }
    applied = playbook.apply(shown, record.criteria.day)
    for field in record.request.fields:
        if field.formula and field.name in applied.cells:
            given = dict(applied.cells[field.name]) | {"inputs": playbook.inputs(field.name)}
            shown[field.name] = cells.review_cell(field, given)
    return ReviewRow(
        key=row.key,
        title=titles.get((first.collection, first.document_id)),
        collection=own[0].collection,
        document_ids=[source.document_id for source in own],
        our_role=row.our_role,
        pending=row.pending,
        changed=bool(outdated),
        outdated=outdated,
        cells={field.name: shown[field.name] for field in record.request.fields if field.name in shown},
        violations=applied.violations,
        unchecked_rules=applied.undecided,
        warnings=row.warnings or [],
        revision=row.revision,
    )


def _search(record: Record, search: str) -> set[str]:
    """By a row's key and its documents' titles. SQL's LIKE knows no accents, and SQLite's only the case of ASCII."""
    titled = select(review_sources.c.row_key, documents.c.title).join(documents, _ITS_DOCUMENT)
    titles = defaultdict(list)
    for key, title in record.connection.execute(titled.where(review_sources.c.review_id == record.id)):
        titles[key].append(title or "")
    is_sought = word_search(search)
    return {key for key, its in titles.items() if is_sought("\n".join([key, *its]))}
