"""Brings a catalog's tables up to this release."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, Engine, func, select

from dossier.api.errors import ConflictError
from dossier.retriever.catalog import database

FOLDER = Path(__file__).parent
ADVISORY_LOCK = 0x646F7373


def upgrade(engine: Engine) -> None:
    """All in one transaction, and by one retriever at a time."""
    with database.writing(engine) as connection:
        if not database.is_embedded(engine):
            connection.execute(select(func.pg_advisory_xact_lock(ADVISORY_LOCK)))
        if not is_current(connection):
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
            command.upgrade(config, "head")


def is_current(connection: Connection) -> bool:
    """False for an older or empty catalog. A newer one is refused."""
    scripts = ScriptDirectory(FOLDER)
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is not None and revision not in {script.revision for script in scripts.walk_revisions()}:
        raise ConflictError(
            f"The catalog was written by a newer release of Dossier (schema {revision}; this one knows "
            f"{scripts.get_current_head()}). Upgrade Dossier, or restore a backup that this release made.",
            code="catalog_too_new",
        )
    return revision == scripts.get_current_head()
