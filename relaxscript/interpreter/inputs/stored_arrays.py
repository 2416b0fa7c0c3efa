"""Turning ranges of a file's bytes into arrays, in no more memory than the arrays take."""

import errno
import math
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from relaxscript import limits
from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter.free_memory import free_memory
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.mappings import PrivateMapping
from relaxscript.ir import dtypes, tensor_records
from relaxscript.ir.constants import numpy_dtype

# A smaller file is read, which holds no descriptor open and leaves the file free to be rewritten.
MAPPED_BYTES = 2**22
_PIECE_ELEMENTS = 2**20


class Stored(NamedTuple):
    """Where and how a file holds a tensor, by its own account."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int
    nbytes: int
    # `bfloat16` is the upper half of each float32. `packed` is TVM's layout of dtypes narrower than a byte.
    encoding: Literal["raw", "bfloat16", "packed"] = "raw"


def unreadable(path: Path, reason: str, help: str | None = None) -> Error:
    return fault("unreadable-file", f"cannot read {path}: {reason}", help=help)


@contextmanager
def reading(path: Path, name: str | None = None) -> Iterator[None]:
    """Turns any failure into an error that names the file and the tensor."""
    try:
        yield
    except Error:
        raise
    except Exception as error:  # Each library has exceptions of its own for a damaged file.
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            what = f"`{name}` in {path}" if name else path
            raise fault("out-of-memory", f"there is not enough memory for {what}") from None
        hint, reason = None, getattr(error, "strerror", None)
        if getattr(error, "errno", None) == errno.EMFILE:
            hint = "each mapped shard is an open file: raise `ulimit -n`"
        elif "pickle" in str(error):
            reason = "it holds Python objects, and pickles are never loaded"
        elif not reason:
            reason = f"it is damaged or cut short ({str(error)[:100] or type(error).__name__})"
        raise unreadable(path, f"`{name}`: {reason}" if name else str(reason), hint) from None


def size_of(path: Path) -> int:
    """The size of a regular file. Opening anything else, such as a pipe, could wait for ever."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise unreadable(path, "it is not a regular file")
    return status.st_size


class DataFile:
    """A file and the tensors in it, which are checked against its size before any is read."""

    def __init__(self, path: Path, tensors: Sequence[Stored]) -> None:
        self.path, self.tensors, self.size = path, tensors, size_of(path)
        previous = None
        for tensor in sorted(tensors, key=lambda tensor: (tensor.offset, tensor.nbytes)):
            self._check(tensor)
            if tensor.nbytes:
                is_tied = previous and previous[1:] == tensor[1:]
                if previous and not is_tied and tensor.offset < previous.offset + previous.nbytes:
                    raise unreadable(path, f"`{tensor.name}` overlaps `{previous.name}`")
                previous = tensor
        self._arrays: dict[tuple[Any, ...], Array] = {}

    def _check(self, tensor: Stored) -> None:
        if len(tensor.shape) > limits.RANK:
            raise limits.exceeded(f"the rank of `{tensor.name}` in {self.path}", limits.RANK)
        if (end := tensor.offset + tensor.nbytes) > self.size:
            reason = f"`{tensor.name}` ends at byte {end:,}, but the file has {self.size:,}"
            raise unreadable(self.path, reason, "the file was cut short: copy or download it again")
        if width := _stored_width(tensor):
            needed = math.prod(tensor.shape) * width
            if needed != tensor.nbytes:
                described = f"`{tensor.name}` of shape {tensor.shape} and dtype {tensor.dtype}"
                raise unreadable(self.path, f"{described} needs {needed:,} bytes, but has {tensor.nbytes:,}")

    @cached_property
    def _mapping(self) -> PrivateMapping | None:
        """A file is mapped whole or not at all, since a mapping beside copies would take twice the room.

        NumPy copies a misaligned operand for every product, so such a tensor is better copied once.
        """
        if self.size < MAPPED_BYTES or any(
            tensor.encoding != "raw" or tensor.offset % (_stored_width(tensor) or 1)
            for tensor in self.tensors
            if tensor.nbytes
        ):
            return None
        return PrivateMapping(self.path, self.size)

    def array(self, tensor: Stored) -> Array:
        """Tensors that share their bytes are one array."""
        if tensor[1:] not in self._arrays:
            with reading(self.path, tensor.name):
                self._arrays[tensor[1:]] = self._read(tensor).reshape(tensor.shape)
        return self._arrays[tensor[1:]]

    def _read(self, tensor: Stored) -> Array:
        try:
            dtype, count = numpy_dtype(tensor.dtype), math.prod(tensor.shape)
        except Error:
            dtype = None
        if dtype is None or not _stored_width(tensor):
            message = f"`{tensor.name}` in {self.path} has the dtype {tensor.dtype}, which no array can hold"
            raise fault("unsupported-dtype", message)
        if count and self._mapping is not None:
            return np.frombuffer(self._mapping, dtype, count, tensor.offset)
        # Check first, since the system would overcommit the memory and kill the process when it is used.
        if (size := count * dtype.itemsize) >= MAPPED_BYTES and size > free_memory():
            raise MemoryError
        with self.path.open("rb") as file:
            file.seek(tensor.offset)
            if tensor.encoding == "raw":
                return np.fromfile(file, np.uint8, tensor.nbytes).view(dtype)
            if tensor.encoding == "packed":
                unpacked = tensor_records.unpack(file.read(count), dtypes.info(tensor.dtype).bits)
                return np.frombuffer(unpacked, dtype).copy()
            words = np.empty(count, np.uint32)
            for start in range(0, count, _PIECE_ELEMENTS):
                piece = words[start : start + _PIECE_ELEMENTS]
                np.left_shift(np.frombuffer(file.read(2 * piece.size), "<u2"), 16, out=piece, dtype=np.uint32)
            return words.view(dtype)


def _stored_width(tensor: Stored) -> int | None:
    """The bytes that an element takes in the file, if its dtype is known."""
    known = dtypes.lookup(tensor.dtype)
    return known and (2 if tensor.encoding == "bfloat16" else (known.bits + 7) // 8 * abs(known.lanes))
