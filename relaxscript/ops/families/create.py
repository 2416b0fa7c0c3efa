"""Ops that create tensors, such as `zeros` and `arange`, and the triangular masks."""

import math
from typing import Annotated, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, Expr, FloatImm, IntImm, PrimExpr, TensorType, Type, dtypes, scalar
from relaxscript.ir.arith import dims
from relaxscript.ops import layout_rules
from relaxscript.ops.kinds import DType, Kind, Scalar, Shape, Tensor, instance, to_expr
from relaxscript.ops.record import define, op
from relaxscript.ops.rules import require_rank, require_stated_rank, shaped


def _to_flag(value: Any) -> Expr:
    """Older releases print a flag as 0 or 1."""
    expr = to_expr(value)
    return scalar.cast(expr, "bool") if isinstance(expr, IntImm) else expr


Flag = Annotated[PrimExpr, Kind("True or False", _to_flag, True, instance(PrimExpr))]


def _size(name: str, size: Dim, least: int = 0) -> Dim:
    if isinstance(size, int) and size < least:
        message = f"expected a size of {least} or more in `{name}`, found {size}"
        raise fault("bad-argument", message, blame=[name])
    return size


def integer(name: str, value: PrimExpr) -> Dim:
    if not dtypes.is_integer(value.dtype):
        raise fault("dtype-mismatch", f"expected an integer for `{name}`, found {value.dtype}", blame=[name])
    return scalar.as_dim(value)


def _tensor(shape: Expr, dtype: str | None) -> Type:
    result = shaped(shape, dtype)
    for size in result.dims or ():
        _size("shape", size)
    return result


def _filled(shape: Shape, dtype: DType) -> Type:
    return _tensor(shape, dtype)


def _like(x: Tensor, dtype: DType | None = None) -> Type:
    return x.with_dtype(dtype or x.dtype)


def _triangle(x: Tensor, k: Scalar = 0) -> Type:  # type: ignore[assignment]
    if x.ndim in (0, 1):
        raise fault("rank-mismatch", f"expected rank 2 or more for `x`, found {x}", blame=["x"])
    integer("k", k)
    return x


define("zeros", _filled, "A tensor of zeros.")
define("ones", _filled, "A tensor of ones.")
define(
    "zeros_like",
    _like,
    "Zeros in the shape of `x`, and in its dtype unless one is given.",
    reads_only_type=True,
    layout=layout_rules.SAME_AXES,
)
define(
    "ones_like",
    _like,
    "Ones in the shape of `x`, and in its dtype unless one is given.",
    reads_only_type=True,
    layout=layout_rules.SAME_AXES,
)
define("tril", _triangle, "Each matrix with zeros above diagonal `k`, which counts up from the main one.")
define("triu", _triangle, "Each matrix with zeros below diagonal `k`, which counts up from the main one.")


@op("full")
def full(shape: Shape, fill_value: Tensor, dtype: DType | None = None) -> Type:
    """A tensor with one value throughout, in that value's dtype unless one is given."""
    require_stated_rank(0, fill_value=fill_value)
    return _tensor(shape, dtype or fill_value.dtype)


@op("full_like", reads_only_type=True, layout=layout_rules.SAME_AXES)
def full_like(x: Tensor, fill_value: Tensor, dtype: DType | None = None) -> Type:
    """One value throughout the shape of `x`, and in its dtype unless one is given."""
    require_stated_rank(0, fill_value=fill_value)
    return _like(x, dtype)


def _square_by_default(call: dict[str, Any]) -> None:
    call["m"] = call["m"] or call["n"]


@op("eye", complete=_square_by_default)
def eye(n: Scalar, m: Scalar | None = None, k: Scalar = 0, dtype: DType = "float32") -> Type:  # type: ignore[assignment]
    """A matrix of `n` rows and `m` columns with ones on diagonal `k` and zeros elsewhere."""
    integer("k", k)
    return TensorType((_size("n", integer("n", n)), _size("m", integer("m", m or n))), dtype)


@op("eye_like", reads_only_type=True)
def eye_like(x: Tensor, k: Scalar = 0, dtype: DType | None = None) -> Type:  # type: ignore[assignment]
    """A matrix in the shape of `x` with ones on diagonal `k` and zeros elsewhere."""
    require_rank(2, x=x)
    integer("k", k)
    return _like(x, dtype)


def _complete_range(call: dict[str, Any]) -> None:
    if call["end"] is None:
        call["start"], call["end"] = IntImm(0, "int64"), call["start"]
    whole = all(dtypes.is_integer(call[name].dtype) for name in ("start", "end", "step"))
    call["dtype"] = call["dtype"] or ("int64" if whole else "float32")


def _range_length(start: PrimExpr, end: PrimExpr, step: PrimExpr) -> Dim:
    if all(dtypes.is_integer(value.dtype) for value in (start, end, step)):
        first, last, stride = map(scalar.as_dim, (start, end, step))
        if isinstance(stride, int) and stride < 0:
            return dims.ceil_divide(first - last, -stride)
        return dims.ceil_divide(last - first, stride)
    a, b, c = (getattr(value, "value", None) for value in (start, end, step))
    if a is None or b is None or c is None:
        steps = scalar.cast(end - start, "float32") / step
        return scalar.cast(scalar.make("ceil", (steps,), steps.dtype), "int64")
    count: float = (b - a) / c
    if not math.isfinite(count):
        message = f"expected a finite range, found {a} to {b} in steps of {c}"
        raise fault("bad-argument", message, blame=["start", "end", "step"])
    return math.ceil(count)


@op("arange", complete=_complete_range)
def arange(start: Scalar, end: Scalar | None = None, step: Scalar = 1, dtype: DType | None = None) -> Type:  # type: ignore[assignment]
    """The numbers from `start` up to but without `end`, in steps; with no `end`, from zero to `start`."""
    if isinstance(step, IntImm | FloatImm) and step.value == 0:
        raise fault("bad-argument", "expected a non-zero `step`, found 0", blame=["step"])
    length = _range_length(start, end, step) if end else _range_length(IntImm(0, "int64"), start, step)
    return TensorType((max(length, 0) if isinstance(length, int) else length,), dtype)


@op("hamming_window")
def hamming_window(window_size: Scalar, periodic: Flag, alpha: Scalar, beta: Scalar, dtype: DType) -> Type:
    """`alpha - beta * cos(t)` over one turn, whose last point is left out if it is `periodic`."""
    if dtypes.is_integer(dtype):
        raise fault("dtype-mismatch", f"expected a float dtype, found {dtype}", blame=["dtype"])
    return TensorType((_size("window_size", integer("window_size", window_size), least=1),), dtype)
