"""The third catalog: when each document, trace and row of a review was made, as a place in the change log.

Earlier data has only times. Those become negative sequence numbers, which keep their order and precede every write.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_END_OF_TIME = datetime.max.replace(tzinfo=UTC)
_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.add_column("documents", sa.Column("revised", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("traces", sa.Column("sequence", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("traces", sa.Column("part_of", name))
    op.create_index("traces_by_whole", "traces", ["part_of"])
    op.add_column("review_rows", sa.Column("sequence", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("review_rows", sa.Column("day", sa.Date))
    op.add_column("review_sources", sa.Column("former", sa.Boolean, nullable=False, server_default=sa.false()))
    _number("documents", "key", "updated_at", "revised")
    _number("traces", "id", "created_at", "sequence")
    _date_review_rows()


def _number(table: str, key: str, time: str, sequence: str) -> None:
    rows = op.get_bind().execute(sa.text(f"SELECT {key}, {time} FROM {table}").columns(**{time: _TIME}))
    values = [{"name": row[0], "sequence": _sequence(row[1])} for row in rows]
    _update(f"UPDATE {table} SET {sequence} = :sequence WHERE {key} = :name", values)


def _date_review_rows() -> None:
    """A review last ran no earlier than it was made, or than any unedited document that it read was stored."""
    connection = op.get_bind()
    made = connection.execute(sa.text("SELECT id, created_at FROM reviews").columns(created_at=_TIME))
    ran = {row.id: row.created_at for row in made}
    stored = sa.text(
        "SELECT s.review_id, max(d.updated_at) AS latest FROM review_sources s JOIN documents d"
        " ON (d.collection, d.id, d.version) = (s.collection, s.document_id, s.version)"
        " WHERE d.overrides IS NULL GROUP BY s.review_id"
    )
    for review_id, latest in connection.execute(stored.columns(latest=_TIME)):
        ran[review_id] = max(ran[review_id], latest)
    values = [
        {"name": name, "sequence": _sequence(time), "day": _in_utc(time).astimezone().date()}
        for name, time in ran.items()
    ]
    day = sa.bindparam("day", type_=sa.Date)
    _update("UPDATE review_rows SET sequence = :sequence, day = :day WHERE review_id = :name", values, day)


def _update(statement: str, values: list[dict[str, Any]], *typed: sa.BindParameter[Any]) -> None:
    if values:
        op.get_bind().execute(sa.text(statement).bindparams(*typed), values)


def _sequence(time: datetime) -> int:
    return (_in_utc(time) - _END_OF_TIME) // timedelta(microseconds=1)


def _in_utc(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)
