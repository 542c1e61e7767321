"""Takes what was read from a document out of the reviews."""

from sqlalchemy import ColumnElement, Connection, delete, exists, select, update

from dossier.retriever.catalog.review_schema import review_cells, review_rows, review_sources, reviews


def erase_from_reviews(connection: Connection, collection: str, document_id: str | None) -> None:
    """For a document, or all of a collection. Call it inside the delete's transaction.

    A row goes with the last of its own documents. One that has others is read again, and keeps its corrections.
    """
    if document_id is None:
        whole = [row.id for row in connection.execute(select(reviews)) if row.collections == [collection]]
        connection.execute(delete(reviews).where(reviews.c.id.in_(whole)))
    touched = rows_touching(connection, collection, document_id)
    connection.execute(delete(review_sources).where(_naming(collection, document_id)))
    for review_id, key in touched:
        theirs = (review_sources.c.review_id == review_id) & (review_sources.c.row_key == key)
        if connection.scalar(select(exists().where(theirs, review_sources.c.own))):
            forget_readings(connection, review_id, key, basis="")
        else:
            connection.execute(
                delete(review_rows).where(review_rows.c.review_id == review_id, review_rows.c.key == key)
            )


def rows_touching(connection: Connection, collection: str, document_id: str | None) -> set[tuple[str, str]]:
    """Each one's review and key."""
    query = select(review_sources.c.review_id, review_sources.c.row_key).where(_naming(collection, document_id))
    return {(row.review_id, row.row_key) for row in connection.execute(query)}


def _naming(collection: str, document_id: str | None) -> ColumnElement[bool]:
    within = review_sources.c.collection == collection
    return within if document_id is None else within & (review_sources.c.document_id == document_id)


def forget_readings(connection: Connection, review_id: str, key: str, basis: str) -> None:
    """The row is to be read from other documents. A worker that is reading the earlier ones can't store it."""
    cells = (review_cells.c.review_id == review_id) & (review_cells.c.row_key == key)
    connection.execute(delete(review_cells).where(cells, review_cells.c.correction.is_(None)))
    connection.execute(update(review_cells).where(cells).values(read=None, asked=None))
    unread = {"pending": True, "worker": None, "warnings": None, "verdict": None, "violated": None, "severity": 0}
    connection.execute(
        update(review_rows)
        .where(review_rows.c.review_id == review_id, review_rows.c.key == key)
        .values(basis=basis, revision=review_rows.c.revision + 1, **unread)
    )
