"""The functions of TVM's runtime that its lowered ops call with `T.call_packed`: those that sort."""

from collections.abc import Callable
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter import undefined
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.kernels.sorting import order


def _positions(data: Array, axis: int, ascending: bool, count: int | None = None) -> Array:
    return order(data.swapaxes(axis, -1), not ascending, stop=count).swapaxes(axis, -1)


def _sort(data: Array, out: Array, axis: int, ascending: bool) -> None:
    out[...] = np.take_along_axis(data, _positions(data, axis, ascending), axis)


def _argsort(data: Array, out: Array, axis: int, ascending: bool) -> None:
    out[...] = _positions(data, axis, ascending)


def _argsort_valid(data: Array, counts: Array, out: Array, axis: int, ascending: bool) -> None:
    """Only the first so many of each row are sorted. The others keep their places."""
    rows, places = np.moveaxis(data, axis, -1), np.moveaxis(out, axis, -1)
    places[...] = np.arange(rows.shape[-1])
    for row, count in zip(np.ndindex(rows.shape[:-1]), counts.flat, strict=True):
        places[row][: max(count, 0)] = order(rows[row][: max(count, 0)], not ascending)


def _topk(data: Array, *rest: Any) -> None:
    *outs, k, axis, wanted, ascending = rest
    positions = _positions(data, axis, ascending, k if k > 0 else None)
    if wanted != "indices":
        outs[0][...] = np.take_along_axis(data, positions, axis)
    if wanted != "values":
        outs[-1][...] = positions


_FUNCTIONS: dict[str, Callable[..., None]] = {
    "tvm.contrib.sort.sort": _sort,
    "tvm.contrib.sort.argsort": _argsort,
    "tvm.contrib.sort.argsort_nms": _argsort_valid,
    "tvm.contrib.sort.topk": _topk,
}


def packed_function(name: Any, texts: dict[int, str]) -> Callable[..., None]:
    """The function of that name, with its string arguments filled in. `texts` has them by position."""
    if not isinstance(name, str) or name not in _FUNCTIONS:
        raise fault("cannot-run", f"T.call_packed cannot run {name!r}, which needs TVM's runtime")

    def call(*values: Any) -> None:
        undefined.pass_to_host(values, repr(name))
        args = list(values)
        for position, text in texts.items():
            args.insert(position, text)
        try:
            _FUNCTIONS[name](*args)
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            raise fault("bad-argument", f"these arguments do not fit {name!r}: {error}") from None

    return call
