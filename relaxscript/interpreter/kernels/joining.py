"""Kernels that join several tensors into one, or split one into several."""

from collections.abc import Callable
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.ir import TensorType


@kernel("concat")
def concat(tensors: tuple[Array, ...], *, axis: int | None) -> Array:
    return np.concatenate(tensors, axis)


@kernel("stack")
def stack(tensors: tuple[Array, ...], *, axis: int | None) -> Array:
    widened = (slice(None),) * ((axis or 0) % (tensors[0].ndim + 1)) + (None,)
    return np.concatenate([tensor[widened] for tensor in tensors], axis or 0)


@kernel("meshgrid")
def meshgrid(tensors: tuple[Array, ...], *, indexing: Any) -> tuple[Array, ...]:
    return tuple(np.meshgrid(*tensors, indexing=indexing or "ij", copy=False))


@planner("split")
def split(x: TensorType, *, indices_or_sections: int | tuple[int, ...], axis: int) -> Callable[[Array], Any]:
    shape: Any = x.dims
    if isinstance(indices_or_sections, int):
        size = -(-shape[axis] // indices_or_sections)
        cuts = [size * part for part in range(1, indices_or_sections)]
    else:
        cuts = [max(cut, 0) for cut in indices_or_sections]
    before = (slice(None),) * (axis % x.ndim)
    # Like the op, `itemgetter` gives a lone part as it is and several as a tuple.
    return itemgetter(*((*before, slice(start, stop)) for start, stop in pairwise([0, *cuts, None])))
