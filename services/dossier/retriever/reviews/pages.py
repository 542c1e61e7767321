"""Pages of a review's rows, filtered and sorted."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, and_, exists, select

from dossier.api.errors import InvalidError
from dossier.api.reviews import ANY_RULE, BY_SEVERITY, Review, ReviewRow, RowQuery
from dossier.retriever.catalog.review_schema import review_cells, review_rows, review_sources
from dossier.retriever.catalog.schema import documents
from dossier.retriever.reviews import cells
from dossier.retriever.reviews.freshness import Source, StoredRow, sources_of, why_row_outdated
from dossier.retriever.reviews.record import Record
from dossier.text.words import word_search

_ITS_DOCUMENT = and_(
    documents.c.collection == review_sources.c.collection, documents.c.id == review_sources.c.document_id
)


def page(record: Record, query: RowQuery) -> Review:
    for name in {query.field, query.sort} - {None, BY_SEVERITY, *record.asked}:
        raise InvalidError(f"The review has no field {name!r}. Its fields are: {', '.join(record.asked)}.")
    wanted = and_(record.listed, *_filters(record, query))
    found = record.connection.scalars(_sorted(select(review_rows.c.key).where(wanted), query)).all()
    if query.search:
        found = _search(record, found, query.search)
    matching, keys = len(found), found[query.offset : query.offset + query.limit]
    on_page = select(review_rows).where(record.listed, review_rows.c.key.in_(keys))
    rows = record.connection.execute(_sorted(on_page, query)).all()
    stored, sources, titles = cells.load(record, keys), sources_of(record, keys), _titles(record, keys)
    return Review(
        **dict(record.summary()),
        request=record.row.request,
        rows=[_row(record, row, stored[row.key], sources[row.key], titles) for row in rows],
        matching=matching,
        next_cursor=query.next_cursor(matching),
    )


def _titles(record: Record, keys: Collection[str]) -> dict[tuple[str, str], str | None]:
    query = select(documents.c.collection, documents.c.id, documents.c.title).where(
        _ITS_DOCUMENT, review_sources.c.review_id == record.id, review_sources.c.row_key.in_(keys), review_sources.c.own
    )
    return {(row.collection, row.id): row.title for row in record.connection.execute(query)}


def _row(
    record: Record,
    row: StoredRow,
    stored: cells.Cells,
    sources: list[Source],
    titles: Mapping[tuple[str, str], str | None],
) -> ReviewRow:
    own = [source for source in sources if source.own]
    first = next((source for source in own if source.document_id == row.key), own[0])
    outdated = why_row_outdated(record, row, sources)
    changed = bool(outdated)
    return ReviewRow(
        key=row.key,
        title=titles.get((first.collection, first.document_id)),
        collection=own[0].collection,
        document_ids=[source.document_id for source in own],
        pending=row.pending,
        changed=changed,
        outdated=outdated,
        cells=cells.shown(stored, record.asked, None if changed else row.basis),
        **(row.verdict or {}),
        warnings=row.warnings or [],
        revision=row.revision,
    )


def _search(record: Record, keys: Sequence[str], search: str) -> list[str]:
    """By a row's key and its documents' titles. SQL's LIKE knows no accents, and SQLite's only the case of ASCII."""
    titled = select(review_sources.c.row_key, documents.c.title).join(documents, _ITS_DOCUMENT)
    titles = defaultdict(list)
    for key, title in record.connection.execute(titled.where(review_sources.c.review_id == record.id)):
        titles[key].append(title or "")
    is_sought = word_search(search)
    return [key for key in keys if is_sought("\n".join([key, *titles[key]]))]


def _in_row(table: FromClause) -> ColumnElement[bool]:
    return and_(table.c.review_id == review_rows.c.review_id, table.c.row_key == review_rows.c.key)


def _filters(record: Record, query: RowQuery) -> list[ColumnElement[bool]]:
    filters = []
    if query.key is not None:
        filters.append(review_rows.c.key == query.key)
    if query.status:
        cell = review_cells.alias()
        named = cell.c.field.in_([query.field] if query.field else record.asked)
        filters.append(exists().where(_in_row(cell), named, cell.c.status == query.status))
    if query.violation == ANY_RULE:
        filters.append(review_rows.c.severity > 0)
    elif query.violation:
        name = f"{cells.RULE_SEPARATOR}{query.violation}{cells.RULE_SEPARATOR}"
        filters.append(review_rows.c.violated.contains(name, autoescape=True))
    return filters


def _sorted(rows: Select[*tuple[Any, ...]], query: RowQuery) -> Select[*tuple[Any, ...]]:
    """Rows with no value come last, in either direction."""
    columns = [review_rows.c.severity if query.sort == BY_SEVERITY else review_rows.c.key]
    if query.sort and query.sort != BY_SEVERITY:
        rows = rows.outerjoin(review_cells, _in_row(review_cells) & (review_cells.c.field == query.sort))
        columns = [review_cells.c.number, review_cells.c.words]
    directed = (column.desc() if query.descending else column.asc() for column in columns)
    return rows.order_by(*(column.nulls_last() for column in directed), review_rows.c.key)
