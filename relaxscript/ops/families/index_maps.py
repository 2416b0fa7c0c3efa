"""The op that moves each element to the place that an index map gives."""

from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, IndexMap, IntImm, PrimExpr, PrimOp, TensorType, Type, dtypes, scalar
from relaxscript.ir.arith import dims
from relaxscript.ir.arith.ranges import Interval, combine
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


def _interval(index: PrimExpr, extents: _Extents) -> Interval:
    """The range of an index expression. `i % n` is taken to reach all values below `n`."""
    if index in extents:
        return Interval(IntImm(0, "int64"), scalar.convert(extents[index] - 1, "int64"))
    if _is_fixed(index, extents):
        return Interval(index, index)
    found = None
    if isinstance(index, PrimOp) and index.op in ("Cast", "+", "-", "*", "//", "%"):
        a, b = _interval(index.args[0], extents), _interval(index.args[-1], extents)
        if index.op == "Cast":
            found = a
        elif index.op == "*" and not (a.is_point or b.is_point):
            found = Interval(a.low * b.low, a.high * b.high)
        elif index.op != "//" or not isinstance(b.low, IntImm) or b.low.value > 0:
            found = combine(index, [None if index.op == "%" else a, b])
    if found:
        return found
    message = f"expected sums, products, and `//` or `%` by a positive size in the index map, found {index}"
    raise fault("bad-argument", message, blame=["index_map"])


def _extent(index: PrimExpr, extents: _Extents) -> Dim:
    low, high = map(scalar.as_dim, _interval(index, extents))
    if dims.differ(low, 0):
        message = f"expected indices that start at 0, found {index}, which starts at {dims.simplify(low)}"
        raise fault("bad-argument", message, blame=["index_map"])
    if isinstance(index, PrimOp) and index.op in ("*", "//") and _is_fixed(index.args[1], extents):
        inner = scalar.as_dim(_interval(index.args[0], extents).high + 1)
        factor = scalar.as_dim(index.args[1])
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
