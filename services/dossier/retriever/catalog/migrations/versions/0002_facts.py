"""The second catalog."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    _add_facts()
    _add_reviews()
    op.add_column("traces", sa.Column("shared", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("traces", sa.Column("marks", sa.JSON))
    _add_scans()


def _add_facts() -> None:
    op.add_column("documents", sa.Column("overrides", sa.JSON))
    op.create_table(
        "facts",
        sa.Column("document_key", Key, sa.ForeignKey("documents.key", ondelete="CASCADE"), primary_key=True),
        sa.Column("reader", sa.Integer, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )


def _add_scans() -> None:
    name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.add_column("documents", sa.Column("ocr_pages", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("chunks", sa.Column("unsure", sa.JSON))
    op.create_table(
        "scans",
        *(sa.Column(key, name, primary_key=True) for key in ("collection", "document_id", "file_sha256", "page")),
        sa.Column("recipe", sa.Text, nullable=False),
        sa.Column("read_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )


def _add_reviews() -> None:
    name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

    def required(**types: Any) -> list[sa.Column[Any]]:
        return [sa.Column(column, kind, nullable=False) for column, kind in types.items()]

    def optional(**types: Any) -> list[sa.Column[Any]]:
        return [sa.Column(column, kind) for column, kind in types.items()]

    def of_review(key: str) -> list[Any]:
        review = sa.Column("review_id", name, sa.ForeignKey("reviews.id", ondelete="CASCADE"), primary_key=True)
        return [review, sa.Column(key, name, primary_key=True)]

    def of_row() -> list[Any]:
        row = ["review_rows.review_id", "review_rows.key"]
        columns = [sa.Column(column, name, primary_key=True) for column in ("review_id", "row_key")]
        return [*columns, sa.ForeignKeyConstraint(["review_id", "row_key"], row, ondelete="CASCADE")]

    op.create_table(
        "reviews",
        sa.Column("id", name, primary_key=True),
        *required(created_at=sa.DateTime(timezone=True), owner=sa.Text, name=sa.Text, collections=sa.JSON),
        *required(request=sa.JSON, runs=sa.Integer, planned=sa.Integer),
        *optional(model=sa.Text, detail=sa.Text),
    )
    op.create_table(
        "review_workers",
        *of_review("id"),
        *required(run=sa.Integer, dismissed=sa.Boolean, usage=sa.JSON),
        *optional(lease=sa.DateTime(timezone=True)),
    )
    op.create_table(
        "review_rows",
        *of_review("key"),
        *required(basis=sa.Text, run=sa.Integer, revision=sa.Integer, severity=sa.Integer),
        *required(listed=sa.Boolean, pending=sa.Boolean, failed=sa.Boolean),
        *optional(worker=name, warnings=sa.JSON, verdict=sa.JSON, violated=sa.Text),
        sa.Index("review_rows_to_do", "review_id", "pending", "failed", "key"),
        sa.Index("review_rows_by_worker", "review_id", "worker"),
    )
    op.create_table(
        "review_sources",
        *of_row(),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        *required(collection=name, document_id=name, version=sa.Text, own=sa.Boolean),
        sa.Index("review_sources_by_document", "collection", "document_id"),
    )
    op.create_table(
        "review_cells",
        *of_row(),
        sa.Column("field", name, primary_key=True),
        *optional(asked=sa.Text, read=sa.JSON, correction=sa.JSON, status=sa.Text, number=sa.Double, words=name),
    )
