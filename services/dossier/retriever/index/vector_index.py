"""Copies vectors to Chroma in the background, and asks it for neighbours.

No write and no start waits for the copy: it reports how far it has got, and the rows after that are scanned exactly.
"""

import logging
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from chromadb.api.models.Collection import Collection
from numpy.typing import NDArray

from dossier.api.health import DependencyState
from dossier.retriever.catalog.records import Integers, Vectors
from dossier.retriever.index import metrics
from dossier.retriever.index.chroma import UNREACHABLE, Chroma
from dossier.retriever.index.snapshot import Snapshot

logger = logging.getLogger(__name__)

BATCH = 64
"""Chroma answers no query during a write, and embedded it holds the interpreter's lock as well."""
LISTED_IDS = 5_000
POLL_S = 0.5
LONGEST_PAUSE_S = 60
"""Between rebuilds that keep failing, as on a full disk."""
_UNREACHABLE = (
    "The Chroma server at DOSSIER_CHROMA_URL can't be reached, so searches scan every vector, which is slower. "
    "Start it; the retriever reconnects by itself."
)


@dataclass(frozen=True)
class _Copy:
    """`held` marks the rows of `lineage` that Chroma has. It has every live row before `covered`."""

    collection: Collection
    lineage: str
    held: NDArray[np.bool_]
    covered: int = 0


class VectorIndex:
    def __init__(self, chroma: Chroma, latest: Callable[[], Snapshot]) -> None:
        self._chroma = chroma
        self._latest = latest
        self._copy: _Copy | None = None
        self._unreachable = False
        self._fault: Exception | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="vector-index", daemon=True)
        self._thread.start()

    def nearest(self, snapshot: Snapshot, vector: Vectors, limit: int) -> tuple[Integers, int]:
        """Rows near `vector`, and the row from which Chroma may lack some."""
        copy = self._copy
        try:
            if copy is not None and copy.lineage == snapshot.lineage and copy.covered and not self._unreachable:
                ids = copy.collection.query(vector[None], n_results=limit, include=[])["ids"][0]
                return snapshot.rows_of(map(_key, ids)), copy.covered
        except Exception as error:  # Chroma raises bare Exceptions.
            if isinstance(error, UNREACHABLE):
                self._unreachable = True
            if (now := self._copy) and copy and now.collection is copy.collection:  # Or else it is being mended.
                self._fault = error
        return np.empty(0, np.int64), 0

    def backlog(self) -> int:
        """The live chunks that Chroma does not have yet."""
        snapshot, copy = self._latest(), self._copy
        covered = copy.covered if copy is not None and copy.lineage == snapshot.lineage else 0
        return int(np.count_nonzero(snapshot.alive[covered:]))

    def state(self) -> DependencyState:
        if self._unreachable:
            return DependencyState(ok=False, required=False, detail=_UNREACHABLE)
        backlog = self.backlog()
        detail = f"{backlog} chunks are still being indexed" if backlog else None
        return DependencyState(ok=True, required=False, detail=detail)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._copy = None
        self._chroma.close(sound=self._fault is None)

    def _run(self) -> None:
        pause = POLL_S
        while not self._stopping.is_set():
            try:
                if self._fault is not None:
                    fault, self._fault = self._fault, None
                    raise fault
                self._level(self._latest())
                pause = POLL_S
            except Exception as error:
                self._recover(error)
                pause = POLL_S if self._unreachable else min(2 * pause, LONGEST_PAUSE_S)
            metrics.VECTOR_BACKLOG.set(self.backlog())
            self._stopping.wait(pause)

    def _recover(self, error: Exception) -> None:
        self._copy = None
        if isinstance(error, UNREACHABLE):
            if not self._unreachable:
                logger.warning("Chroma can't be reached: %r", error)
            self._unreachable = True
            return
        self._unreachable = False
        logger.warning("The vector index failed, and is built again: %r", error)
        metrics.VECTOR_REBUILDS.inc()
        try:
            self._chroma.discard()
        except Exception as failure:
            logger.warning("The vector index could not be dropped: %r", failure)

    def _level(self, snapshot: Snapshot) -> None:
        copy = self._copy
        if copy is not None and copy.lineage != snapshot.lineage:
            # The snapshot has shed its removed rows. Chroma gives back their space only by starting afresh.
            self._copy = copy = None
            self._chroma.discard()
        if copy is None:
            copy = self._reconcile(snapshot)
        elif self._chroma.served and copy.collection.count() != np.count_nonzero(copy.held):
            # Also how a server that has gone, or has come back with less, is noticed between queries.
            copy = self._reconcile(snapshot)
        self._unreachable = False
        held = np.pad(copy.held, (0, len(snapshot.alive) - len(copy.held)))
        copy = replace(copy, held=held)

        for rows in self._batches(np.flatnonzero(held & ~snapshot.alive)):
            copy.collection.delete(_ids(snapshot, rows))
            held[rows] = False
        for rows in self._batches(np.flatnonzero(snapshot.alive & ~held)):
            self._copy = replace(copy, covered=int(rows[0]))
            copy.collection.add(_ids(snapshot, rows), snapshot.vectors[rows])
            held[rows] = True
        missing = np.flatnonzero(snapshot.alive & ~held)
        self._copy = replace(copy, covered=int(missing[0]) if len(missing) else len(held))

    def _reconcile(self, snapshot: Snapshot) -> _Copy:
        """Learn what Chroma holds, and remove what the catalog does not."""
        self._copy = None
        collection = self._chroma.open()
        listed: set[str] = set()
        while page := collection.get(include=[], limit=LISTED_IDS, offset=len(listed))["ids"]:
            listed.update(page)
        ids = _ids(snapshot, np.arange(len(snapshot.keys)))
        held = np.array([each in listed for each in ids], np.bool_)
        if listed and not held.any():
            # As after a reindex, which may also have changed the width that a collection is fixed to.
            self._chroma.discard()
            return _Copy(self._chroma.open(), snapshot.lineage, held)
        strays = list(listed.difference(ids))
        for start in range(0, len(strays), BATCH):
            collection.delete(strays[start : start + BATCH])
        return _Copy(collection, snapshot.lineage, held)

    def _batches(self, rows: Integers) -> Iterator[Integers]:
        """Rests after each batch for half as long as it took, to let queries in, and ends at shutdown."""
        for start in range(0, len(rows), BATCH):
            started = time.monotonic()
            yield rows[start : start + BATCH]
            metrics.VECTOR_BACKLOG.set(self.backlog())
            if self._stopping.wait((time.monotonic() - started) / 2):
                return


def _ids(snapshot: Snapshot, rows: Integers) -> list[str]:
    """With a checksum of the vector, since a restored catalog may give a key to another chunk."""
    return [f"{snapshot.keys[row]}-{zlib.crc32(snapshot.vectors[row].data):x}" for row in rows]


def _key(chroma_id: str) -> int:
    return int(chroma_id.partition("-")[0])
