"""Pages of a review's rows, filtered and sorted."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Row, Select, and_, exists, select

from dossier.api.errors import InvalidError
from dossier.api.reviews import ANY_RULE, BY_SEVERITY, Review, ReviewRow, RowQuery
from dossier.retriever.catalog.review_schema import review_cells, review_rows, review_sources
from dossier.retriever.catalog.schema import documents
from dossier.retriever.reviews import cells
from dossier.retriever.reviews.record import Record
from dossier.text.words import word_search

Source = Row[*tuple[Any, ...]]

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
    stored, sources = cells.load(record, keys), sources_of(record, keys)
    return Review(
        **dict(record.summary()),
        request=record.row.request,
        rows=[_row(record, row, stored[row.key], sources[row.key]) for row in rows],
        matching=matching,
        next_cursor=query.next_cursor(matching),
    )


def sources_of(record: Record, keys: Collection[str]) -> dict[str, list[Source]]:
    """By row, in the order that they were planned in, with each document's `title` and `current` version."""
    query = (
        select(review_sources, documents.c.title, documents.c.version.label("current"))
        .outerjoin(documents, _ITS_DOCUMENT)
        .where(review_sources.c.review_id == record.id, review_sources.c.row_key.in_(keys))
        .order_by(review_sources.c.position)
    )
    sources = defaultdict(list)
    for source in record.connection.execute(query):
        sources[source.row_key].append(source)
    return sources


def _row(record: Record, row: Row[*tuple[Any, ...]], stored: cells.Cells, sources: list[Source]) -> ReviewRow:
    own = [source for source in sources if source.own]
    changed = any(source.version != source.current for source in sources)
    return ReviewRow(
        key=row.key,
        title=next((source for source in own if source.document_id == row.key), own[0]).title,
        collection=own[0].collection,
        document_ids=[source.document_id for source in own],
        pending=row.pending,
        changed=changed,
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
