"""The data directory, and the catalog opened under its lock."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Engine

from dossier.api.errors import ConflictError, NotFoundError, UnavailableError
from dossier.retriever.catalog import database, migrations
from dossier.retriever.catalog.settings import CorpusSettings


def index_folder(settings: CorpusSettings) -> Path:
    """All in it is derived from the catalog, and may be deleted while the retriever is stopped."""
    return settings.data_dir / "indexes"


def require_catalog(settings: CorpusSettings) -> None:
    """For commands that would otherwise report success on an empty catalog that they had just made."""
    if settings.database_url is None and not (settings.data_dir / database.CATALOG_FILE).is_file():
        raise NotFoundError(
            f"There is no catalog in {settings.data_dir}. Set DOSSIER_DATA_DIR or DOSSIER_DATABASE_URL as the "
            "retriever has it."
        )


@contextmanager
def open_catalog(settings: CorpusSettings) -> Iterator[Engine]:
    """The catalog, migrated, for a process that has the data directory to itself."""
    with ExitStack() as opened:
        try:
            # It holds every document, whatever the key.
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            opened.enter_context(FileLock(settings.data_dir / "lock", blocking=False, thread_local=False))
            index_folder(settings).mkdir(exist_ok=True)
        except Timeout:
            raise ConflictError(
                f"Another Dossier process is using the data directory {settings.data_dir}. "
                "Stop it, or give this one its own DOSSIER_DATA_DIR.",
                code="data_dir_in_use",
            ) from None
        except OSError as error:
            raise UnavailableError(
                f"The data directory {settings.data_dir} can't be used ({error.strerror}). "
                "Set DOSSIER_DATA_DIR to a folder that this user may write to.",
                code="data_dir_unusable",
            ) from error
        engine = database.connect(settings)
        opened.callback(engine.dispose)
        migrations.upgrade(engine)
        yield engine
