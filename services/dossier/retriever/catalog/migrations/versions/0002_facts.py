"""The second catalog."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    _add_facts()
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
