"""Conversions between real values and the small numbers that stand for them."""

from relaxscript.ir import TensorType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops import domains, layout_rules
from relaxscript.ops.kinds import DType, Int, Tensor
from relaxscript.ops.record import op
from relaxscript.ops.rules import normal_axis, require_dtype, require_rank, require_same

_REALS = ("float16", "float32")
_QUANTIZED = ("int8", "uint8", "int16", "uint16", "float8_e4m3fn", "float8_e5m2")
_ZERO_POINTS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float16")


def _converted(data: TensorType, scale: TensorType, zero_point: TensorType, axis: int, dtype: str) -> Type:
    require_dtype(*_REALS, scale=scale)
    require_dtype(*_ZERO_POINTS, zero_point=zero_point)
    if data.ndim > 0:
        normal_axis(axis, data.ndim)
    for name, ty in (("scale", scale), ("zero_point", zero_point)):
        if ty.dims and not all(dims.equal(size, 1) for size in ty.dims):
            require_rank(1, **{name: ty})
            if data.dims is not None:
                size = data.dims[axis] if data.dims else 1
                require_same(f"sizes along axis {axis}", **{"data": size, name: ty.dims[0]})
    return data.with_dtype(data.dtype and dtype)


@op("quantize", layout=layout_rules.SAME_AXES, domains=[domains.needs(domains.POSITIVE, 1)])
def quantize(
    data: Tensor, scale: Tensor, zero_point: Tensor, axis: Int = -1, out_dtype: DType = "int8"
) -> Type:
    """`round(data / scale) + zero_point` clipped to `out_dtype`, as a whole or by index of `axis`."""
    require_dtype(*_QUANTIZED, out_dtype=data.with_dtype(out_dtype))
    require_dtype(*_REALS, data=data)
    return _converted(data, scale, zero_point, axis, out_dtype)


@op("dequantize", layout=layout_rules.SAME_AXES, domains=[domains.needs(domains.POSITIVE, 1)])
def dequantize(
    data: Tensor, scale: Tensor, zero_point: Tensor, axis: Int = -1, out_dtype: DType = "float32"
) -> Type:
    """`(data - zero_point) * scale`, as a whole or by index of `axis`."""
    require_dtype(*_REALS, out_dtype=data.with_dtype(out_dtype))
    require_dtype(*_QUANTIZED, "int32", *_REALS, data=data)
    return _converted(data, scale, zero_point, axis, out_dtype)
