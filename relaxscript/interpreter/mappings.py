"""Weight files that are mapped into memory."""

import mmap
import os
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from weakref import finalize

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter import values
from relaxscript.interpreter.kernels.registry import Array


class PrivateMapping(mmap.mmap):
    """A page that is written becomes the process's own, so the file never changes."""

    path: Path

    def __new__(cls, path: Path, size: int) -> Self:
        with path.open("rb") as file:
            mapping = super().__new__(cls, file.fileno(), size, access=mmap.ACCESS_COPY)
        mapping.path = path.absolute()
        return mapping

    @cached_property
    def stored(self) -> "StoredFile":
        return StoredFile(self.path, len(self))

    def as_stored(self, array: Array) -> Array:
        """A read-only view of the place in the file that an array of this mapping came from."""
        start = array.ctypes.data - np.frombuffer(self, np.uint8).ctypes.data
        return np.ndarray(array.shape, array.dtype, self.stored.mapping, start, array.strides)


class StoredFile:
    """A second mapping, which shares the system's pages with the first and shows none of the writes to it."""

    def __init__(self, path: Path, size: int) -> None:
        # The descriptor follows this file, even if another takes its name.
        self._path, self._descriptor = path, os.open(path, os.O_RDONLY)
        finalize(self, os.close, self._descriptor)
        self._version = self._current_version()
        self.mapping = mmap.mmap(self._descriptor, size, access=mmap.ACCESS_READ)

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def require_unchanged(self) -> None:
        if self._current_version() != self._version:
            message = f"{self._path} was overwritten after its weights were bound"
            raise fault("unreadable-file", message, help="load the weights and bind them again")


def mapping_of(array: Array) -> PrivateMapping | None:
    owner: Any = values.owner(array)
    owner = owner.obj if isinstance(owner, memoryview) else owner
    return owner if isinstance(owner, PrivateMapping) else None
