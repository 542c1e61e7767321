"""Temporary copies of a catalog. One that outlives its process holds text that no delete reaches, and must go."""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dossier.retriever.catalog.database import CATALOG_FILE

_PREFIX = "dossier-partial-"
_FIRST_RELEASE = "tmp" + "[a-z0-9_]" * 8


@contextmanager
def workspace(folder: Path) -> Iterator[Path]:
    """The path for a copy, in a new folder inside `folder` that is locked while it is in use."""
    with TemporaryDirectory(prefix=_PREFIX, dir=folder) as scratch, _locked(Path(scratch), fcntl.LOCK_EX):
        yield Path(scratch) / CATALOG_FILE


def remove_from_data_directory(folder: Path) -> None:
    _remove_abandoned([*folder.glob(f"{_PREFIX}*"), *folder.glob(_FIRST_RELEASE)])


def remove_from_backups(folder: Path) -> None:
    """From `folder` and those beside it, since each backup has a folder of its own."""
    _remove_abandoned(folder.resolve().parent.glob(f"*/{_PREFIX}*"))


def _remove_abandoned(candidates: Iterable[Path]) -> None:
    for candidate in candidates:
        with suppress(OSError), _locked(candidate, fcntl.LOCK_EX | fcntl.LOCK_NB):
            # An empty one may be about to be locked.
            names = [path.name for path in candidate.iterdir()]
            if names and all(name.startswith(CATALOG_FILE) for name in names):
                shutil.rmtree(candidate)


@contextmanager
def _locked(folder: Path, operation: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)
