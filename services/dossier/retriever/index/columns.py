"""Arrays that only grow. A view that was handed out stays valid and unchanged, so readers need no lock."""

import logging
import tempfile
import weakref
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

logger = logging.getLogger(__name__)


class MemoryColumn:
    def __init__(self, dtype: DTypeLike, *shape: int) -> None:
        self._array = np.empty((0, *shape), dtype)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, values: NDArray[Any]) -> None:
        end = self._length + len(values)
        if end > len(self._array):
            grown = np.empty((2 * end, *self._array.shape[1:]), self._array.dtype)
            grown[: self._length] = self.view()
            self._array = grown
        self._array[self._length : end] = values
        self._length = end

    def view(self) -> NDArray[Any]:
        return self._array[: self._length]


class FileColumn:
    """Mapped from a file without a name, so the system can page it out, and nothing is left after a crash.

    Where the disk is full it moves to memory, since the write that it follows has been committed.
    """

    def __init__(self, folder: Path, dtype: DTypeLike, *shape: int) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._memory: MemoryColumn | None = None
        self._view = np.empty((0, *shape), dtype)
        self._length = 0

    def append(self, values: NDArray[Any]) -> None:
        if self._memory is None:
            try:
                self._write(values.astype(self._view.dtype).tobytes())
            except OSError as error:
                logger.warning("Vectors are kept in memory, as %s can't be written to (%s)", self._folder, error)
                memory = MemoryColumn(self._view.dtype, *self._view.shape[1:])
                memory.append(self.view())
                self._memory = memory
        if self._memory is not None:
            self._memory.append(values)
        self._length += len(values)

    def view(self) -> NDArray[Any]:
        if self._memory is not None:
            return self._memory.view()
        if self._file and self._length > len(self._view):
            shape = (self._length, *self._view.shape[1:])
            self._view = np.asarray(np.memmap(self._file, self._view.dtype, "r", shape=shape))
        return self._view

    def _write(self, data: bytes) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        while data:
            data = data[self._file.write(data) :]
