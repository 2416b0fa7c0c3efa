"""Ops that combine tensors element by element."""

from numbers import Real
from typing import Annotated, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import Expr, IntImm, Opaque, PrimType, ShapeType, TensorType, Type, Var, scalar
from relaxscript.ir.arith import dims
from relaxscript.ops import domains, layout_rules
from relaxscript.ops.kinds import Kind, Tensor, instance, to_tensor
from relaxscript.ops.record import define, op
from relaxscript.ops.rules import broadcast, common_dtype, require_rank


def _to_operand(value: Any) -> Expr:
    return scalar.convert(value) if isinstance(value, Real) else to_tensor(value)


def _written(value: Expr) -> Any:
    """Here a bare integer reads as int32, so an int64 one states its dtype."""
    return (
        Opaque("T.int64", (value.value,)) if isinstance(value, IntImm) and value.dtype == "int64" else value
    )


def _operand_type(value: Expr) -> Any:
    return instance(TensorType | PrimType)(value.ty)


TensorOrScalar = Annotated[
    TensorType | PrimType,
    Kind("a tensor or a scalar", _to_operand, True, _operand_type, _written),
]


def promoted_dtype(x1: TensorType, x2: TensorType) -> str | None:
    """The dtype of arithmetic on two tensors: they must agree, except that bool goes with any."""
    if x1.dtype and x2.dtype and "bool" in (x1.dtype, x2.dtype):
        return x1.dtype
    return common_dtype(x1=x1, x2=x2)


def broadcast_type(dtype: str | None, **tensors: TensorType) -> TensorType:
    """The tensor that these broadcast to, with as much of its shape as can be known."""
    shapes = {name: ty.dims for name, ty in tensors.items() if ty.dims is not None}
    first, *others = tensors.values()
    shared = first.shape if all(ty.shape is first.shape for ty in others) else None
    shape = broadcast(**shapes) if len(shapes) == len(tensors) else shared
    ranks = [ty.ndim for ty in tensors.values()]
    return TensorType(shape, dtype, ndim=-1 if -1 in ranks else max(ranks))


def _as_tensor(ty: TensorType | PrimType) -> TensorType:
    """A scalar as rank 0, and a shape variable by its values where it has them."""
    if isinstance(ty, PrimType):
        return TensorType((), ty.dtype)
    held = ty.shape.ty if isinstance(ty.shape, Var) else None
    return (
        TensorType(held.values, ty.dtype) if isinstance(held, ShapeType) and held.values is not None else ty
    )


def _combined(x1: TensorType | PrimType, x2: TensorType | PrimType, dtype: str | None) -> Type:
    if dtype and isinstance(x1, PrimType) and isinstance(x2, PrimType):
        return PrimType(dtype)
    return broadcast_type(dtype, x1=_as_tensor(x1), x2=_as_tensor(x2))


def _arithmetic(x1: TensorOrScalar, x2: TensorOrScalar) -> Type:
    return _combined(x1, x2, promoted_dtype(_as_tensor(x1), _as_tensor(x2)))


def _comparison(x1: TensorOrScalar, x2: TensorOrScalar) -> Type:
    return _combined(x1, x2, "bool")


def _widen_literal(call: dict[str, Any]) -> None:
    """TVM prints an int64 scalar as a bare number, which by itself reads as int32."""
    for name, other in (("x1", "x2"), ("x2", "x1")):
        value = call[name]
        if isinstance(value, IntImm) and value.dtype == "int32" and call[other].ty.dtype == "int64":
            call[name] = IntImm(value.value, "int64")


def _define(name: str, summary: str, **options: Any) -> None:
    define(name, _arithmetic, summary, complete=_widen_literal, layout=layout_rules.BROADCASTING, **options)


def _define_comparison(name: str, summary: str) -> None:
    define(name, _comparison, summary, layout=layout_rules.BROADCASTING)


_define(
    "add", "The sum of two tensors, with broadcasting.", domains=[domains.keeps_sign, domains.offsets_index]
)
_define("atan2", "The angle in radians of the point (`x2`, `x1`), with broadcasting.")
_define("bitwise_and", "The bits set in both tensors, with broadcasting.")
_define("bitwise_or", "The bits set in either tensor, with broadcasting.")
_define("bitwise_xor", "The bits set in just one of two tensors, with broadcasting.")
_define(
    "divide",
    "`x1` over `x2`, with broadcasting; integers round towards zero.",
    domains=[domains.keeps_sign, domains.needs(domains.POSITIVE, 1)],
)
_define(
    "floor_divide",
    "`x1` over `x2` rounded down, with broadcasting.",
    domains=[domains.needs(domains.POSITIVE, 1)],
)
_define(
    "floor_mod",
    "The remainder that has the sign of the divisor `x2`, with broadcasting.",
    domains=[domains.needs(domains.POSITIVE, 1)],
)
_define(
    "left_shift",
    "The bits of `x1` moved up by `x2` places, with broadcasting.",
    domains=[domains.needs(domains.SHIFT, 1)],
)
_define("log_add_exp", "`log(exp(x1) + exp(x2))`, with broadcasting.")
_define("logical_and", "Whether both elements are non-zero, in the dtype of `x1`, with broadcasting.")
_define("logical_or", "Whether either element is non-zero, in the dtype of `x1`, with broadcasting.")
_define("logical_xor", "Whether just one element is non-zero, in the dtype of `x1`, with broadcasting.")
_define(
    "maximum", "The larger of each pair of elements, with broadcasting.", domains=[domains.picks_from(0, 1)]
)
_define(
    "minimum", "The smaller of each pair of elements, with broadcasting.", domains=[domains.picks_from(0, 1)]
)
_define(
    "mod",
    "The remainder that has the sign of the dividend `x1`, with broadcasting.",
    domains=[domains.needs(domains.POSITIVE, 1)],
)
_define("multiply", "The product of each pair of elements, with broadcasting.", domains=[domains.keeps_sign])
_define(
    "power",
    "`x1` to the power of `x2`, with broadcasting.",
    domains=[domains.power_base, domains.whole_exponent],
)
_define(
    "right_shift",
    "The bits of `x1` moved down by `x2` places, keeping the sign, with broadcasting.",
    domains=[domains.needs(domains.SHIFT, 1)],
)
_define("subtract", "`x1` minus `x2`, with broadcasting.")

_define_comparison("equal", "Whether `x1 == x2` for each pair of elements, with broadcasting.")
_define_comparison("greater", "Whether `x1 > x2` for each pair of elements, with broadcasting.")
_define_comparison("greater_equal", "Whether `x1 >= x2` for each pair of elements, with broadcasting.")
_define_comparison("less", "Whether `x1 < x2` for each pair of elements, with broadcasting.")
_define_comparison("less_equal", "Whether `x1 <= x2` for each pair of elements, with broadcasting.")
_define_comparison("not_equal", "Whether `x1 != x2` for each pair of elements, with broadcasting.")


@op("ewise_fma", layout=layout_rules.BROADCASTING)
def ewise_fma(x1: Tensor, x2: Tensor, x3: Tensor) -> Type:
    """`x1 * x2 + x3` for tensors of one shape."""
    tensors = {"x1": x1, "x2": x2, "x3": x3}
    rank = next((ty.ndim for ty in tensors.values() if ty.ndim != -1), -1)
    require_rank(rank, **tensors)
    dtype = common_dtype(**tensors) if all(ty.dtype for ty in tensors.values()) else None
    if x1.dims is not None and x2.dims is not None and x3.dims is not None:
        for name, shape in (("x2", x2.dims), ("x3", x3.dims)):
            if not all(map(dims.equal, x1.dims, shape)):
                message = f"expected one shape, found {x1} for `x1` and {tensors[name]} for `{name}`"
                raise fault("shape-mismatch", message, blame=[name, "x1"])
        return x1.with_dtype(dtype)
    return TensorType(x1.shape if x1.shape is x2.shape is x3.shape else None, dtype, ndim=rank)
