"""The second catalog."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    _add_facts()


def _add_facts() -> None:
    op.add_column("documents", sa.Column("overrides", sa.JSON))
    op.create_table(
        "facts",
        sa.Column("document_key", Key, sa.ForeignKey("documents.key", ondelete="CASCADE"), primary_key=True),
        sa.Column("reader", sa.Integer, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
