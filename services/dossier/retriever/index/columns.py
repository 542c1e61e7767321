"""Arrays that only grow. A view that was handed out stays valid and unchanged, so readers need no lock."""

import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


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
    """Mapped from a file without a name, so the system can page it out, and nothing is left after a crash."""

    def __init__(self, folder: Path, dtype: DTypeLike, *shape: int) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._view = np.empty((0, *shape), dtype)
        self._length = 0

    def append(self, values: NDArray[Any]) -> None:
        self._file.write(values.astype(self._view.dtype).tobytes())
        self._length += len(values)

    def view(self) -> NDArray[Any]:
        if self._length > len(self._view):
            self._file.flush()
            shape = (self._length, *self._view.shape[1:])
            self._view = np.asarray(np.memmap(self._file, self._view.dtype, "r", shape=shape))
        return self._view
