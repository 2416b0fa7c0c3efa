"""The kernel that moves each element to the place that an index map gives."""

import math
from collections.abc import Callable, Mapping
from operator import methodcaller
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.index import offsets
from relaxscript.interpreter.kernels.registry import Array, planner
from relaxscript.interpreter.values import byte_size, require_room
from relaxscript.ir import IndexMap, PrimExpr, PrimOp, TensorType, scalar
from relaxscript.ir.arith import dims
from relaxscript.ops.rules import shape_text


def _evaluate(index: PrimExpr, grids: Mapping[Any, Array]) -> Any:
    if not isinstance(index, PrimOp):
        return dims.evaluate(index, grids)
    operands = [_evaluate(arg, grids) for arg in index.args]
    return operands[0] if index.op == "Cast" else scalar.BINARY[index.op](*operands)


@planner("layout_transform")
def layout_transform(
    x: TensorType, *, index_map: IndexMap, pad_value: PrimExpr | None, result: TensorType
) -> Callable[[Array], Array]:
    params, results = index_map.params, index_map.results
    if len(results) == len(params) and set(results) == set(params):
        return methodcaller("transpose", [params.index(index) for index in results])
    source: Any = x.dims
    target: Any = result.dims
    require_room(byte_size(target, "int64"), "the table of this index map")
    grids = dict(zip(params, np.indices(source, sparse=True), strict=True))
    places = offsets(target, [np.asarray(_evaluate(index, grids)) for index in results])
    count = math.prod(source)
    # Where each element of the result comes from. The gaps point past the end, at the padding.
    origins = np.full(math.prod(target), count)
    origins[np.broadcast_to(places, source).ravel()] = np.arange(count)
    if np.count_nonzero(origins < count) < count:
        message = f"the index map sends several elements of shape {shape_text(source)} to one place"
        raise fault("bad-argument", message)
    if len(origins) == count:
        return lambda array: array.take(origins).reshape(target)
    padding = 0 if pad_value is None else dims.evaluate(pad_value, {})
    return lambda array: np.append(array, np.array(padding, array.dtype)).take(origins).reshape(target)
