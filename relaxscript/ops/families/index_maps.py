"""The op that moves each element to the place that an index map gives."""

from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, IndexMap, PrimExpr, PrimOp, TensorType, Type, dtypes, scalar
from relaxscript.ir.arith import dims
from relaxscript.ir.traversal import variables_in
from relaxscript.ops import domains
from relaxscript.ops.kinds import Kind, Tensor, instance
from relaxscript.ops.record import op
from relaxscript.ops.rules import is_opaque, known_dims, require_rank
from relaxscript.ops.traits import Sharing

Map = Annotated[IndexMap, Kind("an index map such as `lambda i, j: (j, i)`", instance(IndexMap))]
Padding = Annotated[PrimExpr, Kind("a scalar", instance(PrimExpr | Real))]
_Extents = Mapping[Any, Dim]


def _type_padding(stored: dict[str, Any]) -> None:
    """A plain number takes the tensor's dtype, if it is of that kind."""
    value, dtype = stored["pad_value"], stored["x"].ty.dtype
    if isinstance(value, Real):
        if dtype is None and not is_opaque(stored["x"].ty):
            message = "expected a known dtype for `x`, which a plain number as `pad_value` takes"
            raise fault("dtype-mismatch", message, blame=["x", "pad_value"])
        fits = dtypes.is_float(dtype) or (dtypes.is_integer(dtype) and isinstance(value, int))
        plain = scalar.convert(value, "int64", "float64")
        stored["pad_value"] = scalar.cast(plain, dtype) if fits else plain


def _is_fixed(index: PrimExpr, extents: _Extents) -> bool:
    return not any(var in extents for var in variables_in(index))


def _bounds(index: PrimExpr, extents: _Extents) -> tuple[Dim, Dim]:
    """The least and the greatest value of an index, where a remainder counts as using its whole range."""
    if index in extents:
        return 0, extents[index] - 1
    if _is_fixed(index, extents):
        return scalar.as_dim(index), scalar.as_dim(index)
    if isinstance(index, PrimOp):
        if index.op == "Cast":
            return _bounds(index.args[0], extents)
        if index.op in ("+", "-", "*"):
            (low, high), (other_low, other_high) = (_bounds(arg, extents) for arg in index.args)
            if index.op == "-":
                return low - other_high, high - other_low
            if index.op == "+":
                return low + other_low, high + other_high
            ends = low * other_low, high * other_high
            negated = any(isinstance(end, int) and end < 0 for end in (low, other_low))
            return (ends[1], ends[0]) if negated else ends
        if index.op in ("//", "%") and _is_fixed(index.args[1], extents):
            (low, high), divisor = _bounds(index.args[0], extents), scalar.as_dim(index.args[1])
            if not isinstance(divisor, int) or divisor > 0:
                return (low // divisor, high // divisor) if index.op == "//" else (0, divisor - 1)
    message = f"expected sums, products, and `//` or `%` by a positive size in the index map, found {index}"
    raise fault("bad-argument", message, blame=["index_map"])


def _extent(index: PrimExpr, extents: _Extents) -> Dim:
    low, high = _bounds(index, extents)
    if dims.differ(low, 0):
        message = f"expected indices that start at 0, found {index}, which starts at {dims.simplify(low)}"
        raise fault("bad-argument", message, blame=["index_map"])
    if isinstance(index, PrimOp) and index.op in ("*", "//") and _is_fixed(index.args[1], extents):
        inner, factor = _bounds(index.args[0], extents)[1] + 1, scalar.as_dim(index.args[1])
        if index.op == "*":  # A stride pads the last step too.
            return dims.simplify(inner * factor)
        if not isinstance(factor, int):  # Rounded up as dumps spell it, since no proof would match another.
            return dims.simplify((inner - inner % -factor) // factor)
    return dims.simplify(high + 1)


@op("layout_transform", complete=_type_padding, sharing=Sharing.STRIDED, domains=[domains.rearranges])
def layout_transform(x: Tensor, index_map: Map, pad_value: Padding | None = None) -> Type:
    """Each element moved to where the index map sends its index, and `pad_value` in the gaps."""
    if pad_value is not None and x.dtype not in (None, pad_value.dtype):
        message = f"expected a `pad_value` of dtype {x.dtype}, like `x`, found {pad_value.dtype}"
        raise fault("dtype-mismatch", message, blame=["pad_value", "x"])
    require_rank(len(index_map.params), x=x)
    source = known_dims(x)
    if source is None:
        return TensorType(None, x.dtype, ndim=len(index_map.results))
    extents = dict(zip(index_map.params, source, strict=True))
    return TensorType([_extent(index, extents) for index in index_map.results], x.dtype)
