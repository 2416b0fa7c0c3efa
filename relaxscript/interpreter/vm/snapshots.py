"""The arrays that bound functions hold: read-only copies, of which equal ones are one array."""

from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from relaxscript.interpreter import copying, undefined
from relaxscript.interpreter.free_memory import free_memory
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.mappings import PrivateMapping, StoredFile, mapping_of
from relaxscript.interpreter.values import abstract_value, copied, same_bits
from relaxscript.ir import ANY

# The arrays of a mapped file of this many bytes stay in the file, unless they were written to.
LARGE_FILE = 2**28
# This share of the memory that was free is left to the calls.
_SPARE_MEMORY = 0.25
# Below this many bytes, it is not worth asking how much memory is free.
_SMALL = 2**20
# Elements that choose the one candidate with which an array is compared.
_SAMPLE = 64


class Snapshots:
    """Takes the snapshots of one `bind`, whose arrays are `inputs`.

    Those of `earlier` are shared, since functions such as `prefill` and `decode` have the same weights.
    """

    def __init__(self, earlier: "Snapshots | None" = None, inputs: tuple[Any, ...] = ()) -> None:
        self._held: WeakValueDictionary[Any, Array] = earlier._held if earlier else WeakValueDictionary()
        self._to_copy = sum(each.nbytes for each in undefined.arrays_in(inputs) if not _large_mapping(each))
        self._reserve: float | None = None
        # The files in which snapshots lie.
        self.files: set[StoredFile] = set()

    def have_room(self, size: int) -> bool:
        """Whether there is memory to spend on a faster form of a weight.

        Until copied, it takes twice its size.
        """
        if size < _SMALL:
            return True
        free = free_memory()
        if self._reserve is None:
            self._reserve = free * _SPARE_MEMORY + self._to_copy
        return free - 2 * size > self._reserve

    def take(self, value: Any, order: tuple[int, ...] | None = None) -> Any:
        """A value that nothing can change. `order` has an array's axes as they are to lie in memory.

        Objects other than arrays and tuples, such as a cache, are state, and stay what they are.
        """
        if type(value) is tuple:
            return tuple(map(self.take, value))
        if not isinstance(value, np.ndarray) or abstract_value(value) is ANY:
            return copied(value)
        if order:
            return self.take(value.transpose(order)).transpose(np.argsort(order))
        if value.size and 0 in value.strides and not value.flags.c_contiguous:
            once = value[tuple(slice(None if stride else 1) for stride in value.strides)]
            return np.broadcast_to(self._copy(once), value.shape)
        mapping = _large_mapping(value)
        if mapping and (value.flags.c_contiguous or not self.have_room(value.nbytes)):
            # The file may be gone, or another may have its name.
            with suppress(OSError, ValueError):
                if same_bits(stored := mapping.as_stored(value), value):
                    self.files.add(mapping.stored)
                    return stored
        return self._copy(value)

    def _copy(self, array: Array) -> Array:
        # A copy that changes the order is made first, since comparing across two orders is slower.
        copy = None if array.flags.c_contiguous else _in_order(array)
        array = array if copy is None else copy
        sample = array.flat[np.arange(0, array.size, array.size // _SAMPLE | 1)]
        key = array.shape, array.dtype, sample.tobytes()
        held = self._held.get(key)
        if held is None or not same_bits(held, array):
            held = _in_order(array) if copy is None else copy
            held.flags.writeable = False
            self._held[key] = held
        return held


def _in_order(array: Array) -> Array:
    """A contiguous copy."""
    # Check first, since the system would overcommit the memory and kill the process when it is used.
    if array.nbytes >= _SMALL and array.nbytes > free_memory():
        raise MemoryError
    return copying.copy(array)


def _large_mapping(array: Array) -> PrivateMapping | None:
    mapping = mapping_of(array)
    return mapping if mapping is not None and len(mapping) >= LARGE_FILE else None
