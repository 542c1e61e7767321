"""A backup's checksum. It covers whatever tables the file has, and is kept in one more, so it can't be left behind."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Engine

from dossier.retriever.catalog import database

_TABLE = "backup_checksum"


def add(path: Path) -> None:
    with closing(_open(path)) as backup, backup:
        backup.execute(f"DROP TABLE IF EXISTS {_TABLE}")
        backup.execute(f"CREATE TABLE {_TABLE} (sha256 BLOB NOT NULL)")
        backup.execute(f"INSERT INTO {_TABLE} VALUES (?)", [_digest(backup)])


def is_intact(path: Path) -> bool:
    """A backup of the first release has no checksum, and passes."""
    try:
        with closing(_open(path)) as backup:
            if not backup.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [_TABLE]).fetchone():
                return True
            return backup.execute(f"SELECT sha256 FROM {_TABLE}").fetchall() == [(_digest(backup),)]
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return False


def drop(engine: Engine) -> None:
    """A backup that is opened as a data directory is about to change."""
    if database.is_embedded(engine):
        with database.writing(engine) as connection:
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {_TABLE}")


def _open(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path)
    connection.text_factory = bytes
    return connection


def _digest(backup: sqlite3.Connection) -> bytes:
    digest = hashlib.sha256()
    tables = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name != ? ORDER BY name"
    for name, definition in backup.execute(tables, [_TABLE]).fetchall():
        digest.update(definition)
        for row in backup.execute(f'SELECT * FROM "{name.decode()}" NOT INDEXED'):
            for value in row:
                data = value if isinstance(value, bytes) else repr(value).encode()
                digest.update(b"%d:" % len(data))
                digest.update(data)
    return digest.digest()
