"""The data directory, and the catalog opened under its lock."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Engine

from dossier.api.errors import ConflictError, NotFoundError, UnavailableError
from dossier.api.health import DependencyState
from dossier.retriever.catalog import checksum, database, migrations, workspaces
from dossier.retriever.catalog.settings import CorpusSettings
from dossier.retriever.readers.settings import MEGABYTE

LEAST_FREE_MB = 64


def index_folder(settings: CorpusSettings) -> Path:
    """All in it is derived from the catalog, and may be deleted while the retriever is stopped."""
    return settings.data_dir / "indexes"


def disk_state(settings: CorpusSettings) -> DependencyState:
    """Not required, since searches go on without room."""
    free = shutil.disk_usage(settings.data_dir).free // MEGABYTE
    if free >= LEAST_FREE_MB:
        return DependencyState(ok=True, required=False)
    detail = f"DOSSIER_DATA_DIR has {free} MB free. Searches go on, but writes and traces may fail. Free some space."
    return DependencyState(ok=False, required=False, detail=detail)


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
            workspaces.remove_from_data_directory(settings.data_dir)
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
        checksum.drop(engine)
        yield engine
