"""Keeps the snapshot level with the catalog's log."""

import logging
import threading
import time
import uuid
from pathlib import Path

import numpy as np
from sqlalchemy import Connection, Engine

from dossier.api.errors import UnavailableError
from dossier.retriever.catalog import changelog, database
from dossier.retriever.catalog.changelog import Delta, Head
from dossier.retriever.catalog.identity import EmbedderIdentity
from dossier.retriever.index import metrics
from dossier.retriever.index.builder import SnapshotBuilder
from dossier.retriever.index.snapshot import Snapshot

logger = logging.getLogger(__name__)

TOLERATED_DEAD_ROWS = 10_000


class Follower:
    """Making one loads the whole catalog. Methods block, and any thread may call them."""

    snapshot: Snapshot

    def __init__(self, engine: Engine, embedder: EmbedderIdentity, folder: Path) -> None:
        self._engine = engine
        self._embedder = embedder
        self._folder = folder
        self._lock = threading.Lock()
        self._failed = False
        self._builder: SnapshotBuilder | None = None
        self._follow()

    def catch_up(self) -> Snapshot:
        """A snapshot with every write that was committed before the call."""
        try:
            head = changelog.peek(self._engine)
            self._embedder.check(head)
            if head.sequence != self.snapshot.sequence:
                with self._lock:
                    self._follow()
        except Exception as error:
            self._failed = True
            if isinstance(error, OSError):
                raise UnavailableError(
                    f"The indexes can't follow the catalog ({error}). Free space in DOSSIER_DATA_DIR and try again.",
                    code="index_unavailable",
                ) from error
            raise
        self._failed = False
        return self.snapshot

    def acknowledged(self) -> Snapshot:
        """A snapshot with every write that any retriever acknowledged before the call."""
        # An embedded catalog has one writer, which catches up before it acknowledges. So no query waits for a write.
        return self.snapshot if database.is_embedded(self._engine) and not self._failed else self.catch_up()

    def recover(self) -> None:
        """Try again after a failure, and raise if that fails too."""
        if self._failed:
            self.catch_up()

    def _follow(self) -> None:
        with database.reading(self._engine) as connection:
            head = changelog.head(connection)
            self._embedder.check(head)
            if self._builder is None or self._must_reload(head):
                self._load(connection, head)
            elif head.sequence != self.snapshot.sequence:
                delta = changelog.since(connection, head, self.snapshot.sequence, self.snapshot.next_key)
                self._apply(self._builder, delta)

    def _apply(self, builder: SnapshotBuilder, delta: Delta) -> None:
        self._builder = None  # One that fails halfway is dropped, and the next call loads a new one.
        self.snapshot = builder.apply(delta)
        self._builder = builder
        metrics.CHUNKS.set(int(np.count_nonzero(self.snapshot.alive)))
        metrics.DOCUMENTS.set(sum(len(held.entries) for held in self.snapshot.collections.values()))

    def _must_reload(self, head: Head) -> bool:
        """Where the log no longer leads on from here, or most of the memory is held by removed chunks."""
        live = int(np.count_nonzero(self.snapshot.alive))
        wasteful = len(self.snapshot.alive) - live > max(live, TOLERATED_DEAD_ROWS)
        return wasteful or not 0 <= head.sequence - self.snapshot.sequence <= changelog.KEPT_WRITES

    def _load(self, connection: Connection, head: Head) -> None:
        started, chunks = time.monotonic(), changelog.count_chunks(connection)
        builder = SnapshotBuilder(self._embedder.dimensions, self._folder, chunks, uuid.uuid4().hex)
        self._apply(builder, changelog.everything(connection, head))
        logger.info("Loaded %d chunks from the catalog in %.1f s", chunks, time.monotonic() - started)
