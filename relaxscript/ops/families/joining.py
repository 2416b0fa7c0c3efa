"""Ops that join several tensors into one, or split one into several."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

from relaxscript import limits
from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, TensorType, TupleType, Type, VDevice
from relaxscript.ir.arith import dims
from relaxscript.ir.text import Names
from relaxscript.ops import domains, layout_rules
from relaxscript.ops.families.slicing import clamped_length
from relaxscript.ops.kinds import Int, Kind, Tensor, Tensors, choice, sequence, to_int
from relaxscript.ops.record import op
from relaxscript.ops.rules import (
    known_dims,
    normal_axis,
    require_at_least,
    require_known_rank,
    require_rank,
    with_plain_shape,
)
from relaxscript.ops.traits import Sharing


def _to_sections(value: Any) -> int | tuple[int, ...]:
    return sequence(to_int)(value) if isinstance(value, tuple | list) else to_int(value)


Sections = Annotated[int | tuple[int, ...], Kind("a count or a list of integers", _to_sections)]


def _common(what: str, code: str, values: Sequence[Any], unknown: Any) -> Any:
    """The rank or dtype that the tensors agree on, ignoring those for which it is unknown."""
    if not values:
        raise fault("bad-argument", "expected at least one tensor, found an empty tuple", blame=["tensors"])
    known = [(at, value) for at, value in enumerate(values) if value != unknown]
    for at, value in known[1:]:
        if value != known[0][1]:
            message = (
                f"expected one {what}, found {known[0][1]} in tensor {known[0][0]} and {value} in tensor {at}"
            )
            raise fault(code, message, blame=["tensors"])
    return known[0][1] if known else unknown


def _dtype(tensors: Sequence[TensorType]) -> str | None:
    names = [tensor.dtype for tensor in tensors]
    dtype: str | None = _common("dtype", "dtype-mismatch", names, None)
    return dtype if all(names) else None


def _rank(tensors: Sequence[TensorType]) -> int:
    return int(_common("rank", "rank-mismatch", [tensor.ndim for tensor in tensors], -1))


def _device(tensors: Sequence[TensorType]) -> VDevice | None:
    """Tensors from several devices may be joined, and the result is then on none."""
    devices = {Names().vdevice(tensor.vdevice): tensor.vdevice for tensor in tensors if tensor.vdevice}
    return devices.popitem()[1] if len(devices) == 1 else None


def _shared_dims(tensors: Sequence[TensorType], but: int | None = None) -> list[Dim] | None:
    """The first tensor's dimensions, if all are known to have them at every axis but one."""
    shapes = [(at, shape) for at, shape in enumerate(map(known_dims, tensors)) if shape is not None]
    certain = all(tensor.dims is not None for tensor in tensors)
    for axis, sizes in enumerate(zip(*(shape for _, shape in shapes), strict=True)):
        if axis == but:
            continue
        # Compared with a number where there is one, as that proves the most.
        model = next((at for at, size in enumerate(sizes) if isinstance(size, int)), 0)
        for (at, _), size in zip(shapes, sizes, strict=True):
            gap = dims.difference(size, sizes[model])
            if gap:
                message = (
                    f"expected one size at axis {axis}, found {sizes[model]} in tensor {shapes[model][0]}"
                    f" and {size} in tensor {at}"
                )
                raise fault("shape-mismatch", message, blame=["tensors"])
            certain &= gap == 0
    return list(shapes[0][1]) if certain else None


@op("concat", places=False, layout=layout_rules.SAME_AXES, domains=[domains.rearranges])
def concat(tensors: Tensors, axis: Int | None = 0) -> Type:
    """Tensors joined end to end along an axis, which may be None for tensors of rank 1."""
    dtype, rank = _dtype(tensors), _rank(tensors)
    if axis is None:
        for tensor in tensors:
            require_rank(1, tensors=tensor)
        rank = 1
    along = normal_axis(axis or 0, rank) if rank != -1 else None
    if len(tensors) == 1:
        return tensors[0]
    shape = _shared_dims(tensors, along)
    if shape and along is not None:
        shape[along] = dims.total(tensor.dims[along] for tensor in tensors if tensor.dims)
    return TensorType(shape, dtype, _device(tensors), rank)


@op("stack", places=False, domains=[domains.rearranges])
def stack(tensors: Tensors, axis: Int | None = 0) -> Type:
    """Tensors of one shape side by side along a new axis."""
    dtype, rank = _dtype(tensors), _rank(tensors)
    require_known_rank(tensors=tensors[0])
    if rank == -1:
        return TensorType(None, dtype, _device(tensors))
    along = normal_axis(axis or 0, rank + 1)
    each = _shared_dims(tensors) if len(tensors) > 1 else known_dims(tensors[0])
    shape = None if each is None else (*each[:along], len(tensors), *each[along:])
    return TensorType(shape, dtype, _device(tensors), rank + 1)


@op("meshgrid", places=False, sharing=Sharing.STRIDED)
def meshgrid(tensors: Tensors, indexing: Annotated[str, choice("ij", "xy")] | None = "ij") -> Type:
    """A grid for each vector, which holds it along its own axis; "xy" swaps the first two axes."""
    _dtype(tensors)
    for tensor in tensors:
        require_known_rank(tensors=tensor)
        require_rank(1, tensors=tensor)
    dtype = next((tensor.dtype for tensor in tensors if tensor.dtype), None)
    shape = [tensor.dims[0] for tensor in tensors if tensor.dims and tensor.dtype]
    if indexing == "xy":
        shape[:2] = shape[1::-1]
    grid = TensorType(shape if len(shape) == len(tensors) else None, dtype, _device(tensors), len(tensors))
    return TupleType([grid] * len(tensors))


@op("split", sharing=Sharing.STRIDED, layout=layout_rules.SAME_AXES, domains=[domains.rearranges])
def split(x: Tensor, indices_or_sections: Sections, axis: Int = 0) -> Type:
    """The parts along an axis: so many, of which the last may be shorter, or cut at these indices."""
    cuts = indices_or_sections
    count = cuts if isinstance(cuts, int) else len(cuts) + 1
    require_at_least(1, indices_or_sections=count)
    if count > limits.TYPE_NODES:
        raise limits.exceeded("the number of parts", limits.TYPE_NODES)
    if x.ndim != -1:
        axis = normal_axis(axis, x.ndim)
    if count == 1:
        return x
    if x.dims is None:
        return TupleType([with_plain_shape(x)] * count)
    sizes = _equal_parts(x.dims[axis], cuts) if isinstance(cuts, int) else _cut_parts(x.dims[axis], cuts)
    types = {size: TensorType((*x.dims[:axis], size, *x.dims[axis + 1 :]), x.dtype) for size in set(sizes)}
    return TupleType([types[size] for size in sizes])


def _equal_parts(extent: Dim, count: int) -> list[Dim]:
    size = dims.ceil_divide(extent, count)
    last = dims.simplify(extent - size * (count - 1))
    if isinstance(last, int) and last < 0:
        message = f"cannot split {extent} into {count} parts: {count - 1} of size {size} are already more"
        raise fault("shape-mismatch", message, blame=["indices_or_sections", "x"])
    return [size] * (count - 1) + [last]


def _cut_parts(extent: Dim, cuts: tuple[int, ...]) -> list[Dim]:
    bounds = [0, *(max(cut, 0) for cut in cuts)]
    sizes = [
        dims.maximum(clamped_length(start, stop, extent), 0) if start else clamped_length(0, stop, extent)
        for start, stop in pairwise(bounds)
    ]
    return [*sizes, clamped_length(bounds[-1], extent, extent)]
