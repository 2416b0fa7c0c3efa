"""Conversions between real values and the small numbers that stand for them."""

from relaxscript.diagnostics import fault
from relaxscript.ir import TensorType, Type, dims
from relaxscript.ops.kinds import DType, Int, Tensor
from relaxscript.ops.record import op
from relaxscript.ops.rules import normal_axis, require_rank, require_same

_REALS = ("float16", "float32")
_QUANTIZED = ("int8", "uint8", "int16", "uint16", "float8_e4m3fn", "float8_e5m2")
_ZERO_POINTS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float16")


def _require_dtype(name: str, dtype: str | None, allowed: tuple[str, ...]) -> None:
    if dtype and dtype not in allowed:
        message = f"expected {', '.join(allowed[:-1])} or {allowed[-1]} for `{name}`, found {dtype}"
        raise fault("dtype-mismatch", message, blame=[name])


def _converted(data: TensorType, scale: TensorType, zero_point: TensorType, axis: int, dtype: str) -> Type:
    _require_dtype("scale", scale.dtype, _REALS)
    _require_dtype("zero_point", zero_point.dtype, _ZERO_POINTS)
    if data.ndim > 0:
        normal_axis(axis, data.ndim)
    for name, ty in (("scale", scale), ("zero_point", zero_point)):
        if ty.dims and not all(dims.equal(size, 1) for size in ty.dims):
            require_rank(1, **{name: ty})
            if data.dims is not None:
                size = data.dims[axis] if data.dims else 1
                require_same(f"sizes along axis {axis}", **{"data": size, name: ty.dims[0]})
    return data.with_dtype(data.dtype and dtype)


@op("quantize")
def quantize(
    data: Tensor, scale: Tensor, zero_point: Tensor, axis: Int = -1, out_dtype: DType = "int8"
) -> Type:
    """`round(data / scale) + zero_point` clipped to `out_dtype`, as a whole or by index of `axis`."""
    _require_dtype("out_dtype", out_dtype, _QUANTIZED)
    _require_dtype("data", data.dtype, _REALS)
    return _converted(data, scale, zero_point, axis, out_dtype)


@op("dequantize")
def dequantize(
    data: Tensor, scale: Tensor, zero_point: Tensor, axis: Int = -1, out_dtype: DType = "float32"
) -> Type:
    """`(data - zero_point) * scale`, as a whole or by index of `axis`."""
    _require_dtype("out_dtype", out_dtype, _REALS)
    _require_dtype("data", data.dtype, (*_QUANTIZED, "int32", *_REALS))
    return _converted(data, scale, zero_point, axis, out_dtype)
