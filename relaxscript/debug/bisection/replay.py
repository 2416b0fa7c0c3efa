"""Calls of kernels, recorded in one stage and replayed on those of later stages.

A model calls each kernel once per layer, so one call of each shape is much less work than the model.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from relaxscript.debug.tolerance import Tolerance, compare
from relaxscript.interpreter import events, undefined
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.tir import Kernel
from relaxscript.interpreter.vm.functions import LoopNest
from relaxscript.ir import Module, dtypes, tir


class _Snapshot(NamedTuple):
    values: Array
    # Which elements are undefined, as a mask or for all at once.
    holes: Array | bool

    @classmethod
    def of(cls, array: Array) -> "_Snapshot":
        holes = undefined.holes_in(array)
        return cls(array.copy(), holes is not None if holes is None or holes.mask is None else holes.mask)

    def restored(self) -> Array:
        array = self.values.copy()
        if self.holes is not False:
            mask = None if self.holes is True else self.holes
            undefined.mark(array, undefined.new_memory()._replace(mask=mask))
        return array

    @property
    def is_telling(self) -> bool:
        """Whether it holds a value that a wrong kernel is unlikely to produce by chance."""
        values = self.values[~np.broadcast_to(self.holes, self.values.shape)]
        return bool((np.isfinite(values) if dtypes.is_float(values.dtype.name) else values == values).any())


class _Call(NamedTuple):
    before: list[Any]
    outputs: int
    # The arguments that the kernel may write, by position, as it left them.
    after: dict[int, _Snapshot]
    result: Any


class Recording:
    def __init__(self) -> None:
        self.calls: dict[str, list[_Call]] = defaultdict(list)
        self._seen: set[Any] = set()

    @contextmanager
    def of_run(self) -> Iterator[None]:
        """Keep the first call of each kernel with each set of shapes, scalars and small integer tensors."""
        self._seen.clear()
        token = events.interceptor.set(self._call)
        try:
            yield
        finally:
            events.interceptor.reset(token)

    def _call(self, kernel: LoopNest, args: Sequence[Any], outputs: int) -> Any:
        key = kernel.function.name, *map(_kind_of_argument, args)
        if key in self._seen:
            return kernel.compiled.call(args, outputs)
        before = [_Snapshot.of(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        result = kernel.compiled.call(args, outputs)
        written = {*kernel.written, *range(len(args) - outputs, len(args))}
        after = {i: _Snapshot.of(args[i]) for i in written if isinstance(args[i], np.ndarray)}
        if result is not None or any(snapshot.is_telling for snapshot in after.values()):
            self._seen.add(key)
            self.calls[kernel.function.name].append(_Call(before, outputs, after, result))
        return result

    def is_repeated_by(self, module: Module, name: str, tolerance: Tolerance) -> bool:
        """Whether a module's kernel leaves its arguments as the recorded one did. It may raise `Error`."""
        function = module[name]
        assert isinstance(function, tir.PrimFunc)
        kernel = Kernel(function, module)
        for call in self.calls[name]:
            args = [arg.restored() if isinstance(arg, _Snapshot) else arg for arg in call.before]
            with np.errstate(all="ignore"):
                if kernel.call(args, call.outputs) != call.result:
                    return False
            for position, before in enumerate(call.before):
                expected = call.after.get(position, before)
                if isinstance(expected, _Snapshot) and not _matches(args[position], expected, tolerance):
                    return False
        return True


def _kind_of_argument(arg: Any) -> Any:
    if not isinstance(arg, np.ndarray):
        return arg if isinstance(arg, int | float) else None
    # Such a tensor may hold lengths or offsets, which decide the path through the kernel.
    steers = arg.dtype.kind in "iub" and arg.size <= 1024
    return arg.shape, arg.dtype, arg.tobytes() if steers else None


def _matches(array: Array, expected: _Snapshot, tolerance: Tolerance) -> bool:
    found, wanted = _Snapshot.of(array), expected.values
    if np.any(np.logical_and(found.holes, np.logical_not(expected.holes))):
        return False
    if expected.holes is not False:
        defined = ~np.broadcast_to(expected.holes, array.shape)
        array, wanted = array[defined], wanted[defined]
    return np.array_equal(array, wanted) or not compare({"": array}, {"": wanted}, tolerance)[0].problem
