"""Documents' metadata by key, so that a filter's condition is a look-up or a binary search."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from typing import Any

import numpy as np

from dossier.api.documents import Metadata
from dossier.retriever.catalog.records import Integers

Scale = Callable[[object], Any]
"""Gives what a value is compared by, or None for a value of another kind."""


class Column:
    """The values of one metadata key, numbered, and the documents that hold them.

    No list or tuple is made for a document: thousands would set off the garbage collector, which stops every thread.
    """

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._held, self._holders = array("q"), array("q")
        self._ordered: dict[Scale, tuple[list[Any], Integers]] = {}

    def add(self, value: object, place: int) -> None:
        self._held.append(self._numbers.setdefault(typed(value), len(self._numbers)))
        self._holders.append(place)

    def among(self, wanted: Set[object]) -> Integers:
        """`wanted` holds `typed` values."""
        return self._holding(np.array([self._numbers[value] for value in self._numbers.keys() & wanted], np.int64))

    def beyond(self, name: str, bound: Any, scale: Scale) -> Integers:
        if scale not in self._ordered:
            scaled = list(map(scale, self._numbers))
            order = sorted((number for number, size in enumerate(scaled) if size is not None), key=scaled.__getitem__)
            self._ordered[scale] = [scaled[number] for number in order], np.array(order, np.int64)
        sizes, numbers = self._ordered[scale]
        cut = (bisect_right if name in ("$gt", "$lte") else bisect_left)(sizes, bound)
        return self._holding(numbers[cut:] if name in ("$gt", "$gte") else numbers[:cut])

    def _holding(self, numbers: Integers) -> Integers:
        """The places of the documents that hold any of these values."""
        wanted = np.full(len(self._numbers), False)
        wanted[numbers] = True
        return np.asarray(self._holders, np.int64).compress(wanted[np.asarray(self._held)])


class MetadataTable:
    """Reads a key's column when it is first asked for, and keeps it. Any thread may ask."""

    def __init__(self, documents: Sequence[Metadata]) -> None:
        self._documents = documents
        self._columns: dict[str, Column] = {}

    def __len__(self) -> int:
        return len(self._documents)

    def columns(self, keys: Set[str]) -> dict[str, Column]:
        """That of a key which no document has is empty, and is not kept."""
        if unread := {key for key in keys if key not in self._columns}:
            read = defaultdict[str, Column](Column)
            for place, metadata in enumerate(self._documents):
                for key in metadata.keys() & unread:
                    value = metadata[key]
                    for each in value if isinstance(value, list) else (value,):
                        read[key].add(each, place)
            self._columns.update(read)
        return {key: self._columns.get(key) or Column() for key in keys}


def typed(value: object) -> object:
    """Python holds that True == 1, and JSON does not."""
    return (value,) if isinstance(value, bool) else value
