"""The arrays that bound functions hold: read-only copies, of which equal ones are one array."""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from relaxscript.interpreter import values
from relaxscript.interpreter.kernels.registry import Array

# Elements that choose the one candidate with which an array is compared.
_SAMPLE = 64
# Elements that are compared at a time.
_BLOCK = 2**18


class Snapshots:
    """Functions of one module are often bound to the same weights, as `prefill` and `decode` are."""

    def __init__(self) -> None:
        self._held: WeakValueDictionary[Any, Array] = WeakValueDictionary()

    def take(self, value: Any, order: tuple[int, ...] | None = None) -> Any:
        """A value that nothing can change. `order` has an array's axes as they are to lie in memory.

        Objects other than arrays and tuples, such as a cache, are state, and stay what they are.
        """
        if type(value) is tuple:
            return tuple(map(self.take, value))
        if not isinstance(value, np.ndarray):
            return value
        if order:
            return self.take(value.transpose(order)).transpose(np.argsort(order))
        if value.size and 0 in value.strides and not value.flags.c_contiguous:
            once = value[tuple(slice(None if stride else 1) for stride in value.strides)]
            return np.broadcast_to(self._compact(once), value.shape)
        return self._compact(value)

    def _compact(self, array: Array) -> Array:
        if array.flags.c_contiguous and array.flags.aligned and type(values.owner(array)) is bytes:
            return array
        sample = array.flat[np.arange(0, array.size, array.size // _SAMPLE | 1)]
        key = array.shape, array.dtype, sample.tobytes()
        held = self._held.get(key)
        if held is None or not same_bits(held, array):
            values.require_room(array.nbytes)
            held = self._held[key] = array.copy()
            held.flags.writeable = False
        return held


def same_bits(a: Array, b: Array) -> bool:
    """For arrays of one shape and dtype."""
    if a.__array_interface__ == b.__array_interface__:
        return True
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    blocks = np.nditer([x.view(f"u{x.itemsize}") for x in (a, b)], flags, buffersize=_BLOCK)
    return all(np.array_equal(left, right) for left, right in blocks)
