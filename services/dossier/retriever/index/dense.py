"""Nearest vectors: from Chroma for a wide Scope, and by an exact scan for any other."""

from dataclasses import dataclass

import numpy as np

from dossier.retriever.catalog.records import Integers, Vectors
from dossier.retriever.index.selection import Selection, locate
from dossier.retriever.index.snapshot import Snapshot
from dossier.retriever.index.vector_index import VectorIndex

GATHERED_ROWS = 256
"""Scattered rows are copied this many at a time, which keeps the copy in the processor's cache."""
MOST_CANDIDATES = 5_000


@dataclass(frozen=True)
class DenseSearch:
    """Chroma gets no filters, since its filtered queries are far slower than a scan."""

    index: VectorIndex | None = None
    exact_scan_chunks: int = 0

    def nearest(
        self, snapshot: Snapshot, selection: Selection, vector: Vectors, limit: int, excluded: Integers
    ) -> list[int]:
        vector = np.asarray(vector, np.float32)
        rows = self._candidates(snapshot, selection, vector, limit + len(excluded))
        scores = _scores(snapshot.vectors, rows, vector)
        places, found = locate(rows, excluded)
        scores[places[found]] = -np.inf
        best = np.argpartition(-scores, limit)[:limit] if limit < len(rows) else np.arange(len(rows))
        best = best[np.lexsort((best, -scores[best]))]
        return [int(row) for row in rows[best[scores[best] > -np.inf]]]

    def _candidates(self, snapshot: Snapshot, selection: Selection, vector: Vectors, wanted: int) -> Integers:
        """Rows of the selection in ascending order, among which are the `wanted` nearest."""
        rows, live = selection.rows, np.count_nonzero(snapshot.alive)
        if self.index is None or not len(rows) or (len(rows) < live and len(rows) <= self.exact_scan_chunks):
            return rows
        asked = wanted if len(rows) == live else 2 * wanted * live // len(rows)
        if not 0 < asked <= MOST_CANDIDATES:
            return rows
        near, covered = self.index.nearest(snapshot, vector, int(asked))
        near = np.unique(near[selection.holds(near) & (near < covered)])
        # Too few means that the neighbourhood lies outside the Scope, or that the Scope is small.
        return rows if len(near) < wanted else np.concatenate([near, rows[rows.searchsorted(covered) :]])


def _scores(vectors: Vectors, rows: Integers, vector: Vectors) -> Vectors:
    if len(rows) and 5 * len(rows) > 2 * (rows[-1] - rows[0]):
        # Scoring the rows between as well costs less than picking these out.
        return np.asarray((vectors[rows[0] : rows[-1] + 1] @ vector)[rows - rows[0]], np.float32)
    scores = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), GATHERED_ROWS):
        part = slice(start, start + GATHERED_ROWS)
        scores[part] = vectors.take(rows[part], axis=0) @ vector
    return scores
