"""The first catalog."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Time = sa.DateTime(timezone=True)


def _document_key(*, primary_key: bool) -> sa.Column[int]:
    owner = sa.ForeignKey("documents.key", ondelete="CASCADE")
    return sa.Column("document_key", Key, owner, primary_key=primary_key, nullable=False)


def upgrade() -> None:
    state = op.create_table(
        "state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("next_key", sa.BigInteger, nullable=False),
        sa.Column("embedder", sa.Text),
        sa.Column("embedder_source", sa.Text),
        sa.Column("reindexing", sa.Boolean, nullable=False),
    )
    op.bulk_insert(state, [{"id": 1, "sequence": 0, "next_key": 1, "reindexing": False}])
    op.create_table(
        "collections", sa.Column("name", Name, primary_key=True), sa.Column("created_at", Time, nullable=False)
    )
    op.create_table(
        "documents",
        sa.Column("key", Key, primary_key=True, autoincrement=False),
        sa.Column("collection", Name, sa.ForeignKey("collections.name", ondelete="CASCADE"), nullable=False),
        sa.Column("id", Name, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("version", "source", "content", "recipe")),
        *(sa.Column(name, sa.Text) for name in ("title", "indexed_title", "file_name", "file_sha256")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("chunks", "tokens")),
        sa.Column("updated_at", Time, nullable=False),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("metadata", "warnings")),
        sa.UniqueConstraint("collection", "id", name="documents_by_name"),
    )
    op.create_table(
        "contents",
        _document_key(primary_key=True),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("tables", sa.JSON, nullable=False),
    )
    op.create_table("files", _document_key(primary_key=True), sa.Column("data", sa.LargeBinary, nullable=False))
    op.create_table(
        "chunks",
        sa.Column("key", Key, primary_key=True, autoincrement=False),
        _document_key(primary_key=False),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("start", "end", "tokens")),
        sa.Column("page", sa.Integer),
        *(sa.Column(name, sa.Text) for name in ("section", "context")),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("embedding", sa.LargeBinary, nullable=False),
    )
    op.create_index("chunks_by_document", "chunks", ["document_key"])
    op.create_table(
        "changes",
        sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("document_key", sa.BigInteger, primary_key=True, autoincrement=False),
    )
    op.create_table(
        "traces",
        sa.Column("id", Name, primary_key=True),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("collections", "summary", "body")),
        sa.Column("answer", sa.JSON),
    )
    op.create_index("traces_by_time", "traces", ["created_at"])
    op.create_table(
        "trace_documents",
        sa.Column("trace_id", Name, sa.ForeignKey("traces.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("collection", Name, primary_key=True),
        sa.Column("document_id", Name, primary_key=True),
    )
    op.create_index("trace_documents_by_document", "trace_documents", ["collection", "document_id"])
