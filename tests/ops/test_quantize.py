import numpy as np
import pytest
from support.operands import types_in
from support.ops import assert_close, infer, refuse, run_op


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.quantize(nm, scalar, byte)", 'R.Tensor((n, m), "int8")'),
        ('R.quantize(f, row, byte, out_dtype="float8_e5m2")', 'R.Tensor((2, 3), "float8_e5m2")'),
        ("R.quantize(f, opaque, opaque)", 'R.Tensor((2, 3), "int8")'),
        ("R.quantize(untyped, scalar, byte)", "R.Tensor((2, 3))"),
        ('R.dequantize(i, scalar, byte, 0, "float16")', 'R.Tensor((2, 3), "float16")'),
    ],
)
def test_type(call, expected):
    assert infer(call, **types_in(call)) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.quantize(i, scalar, byte)", "expected float16 or float32 for `data`, found int32"),
        ("R.quantize(f, byte, byte)", "expected float16 or float32 for `scale`, found int8"),
        ("R.quantize(f, scalar, scalar)", "for `zero_point`, found float32"),
        ('R.quantize(f, scalar, byte, out_dtype="int32")', "for `out_dtype`, found int32"),
        (
            "R.quantize(f, row, byte, 0)",
            "expected equal sizes along axis 0, found 2 in `data` and 3 in `scale`",
        ),
        ("R.dequantize(i, scalar, byte, 2)", "expected an axis from -2 to 1"),
        ("R.dequantize(long, scalar, byte)", "for `data`, found int64"),
    ],
)
def test_refusal(call, message):
    refuse(call, message, **types_in(call))


@pytest.mark.parametrize(
    ("call", "x", "scale", "zero", "expected"),
    [
        ("quantize(x, s, z)", np.float32([1, 3, 5, 1000, -1000]), 2, 1, [1, 3, 3, 127, -128]),
        ('quantize(x, s, z, 0, "uint8")', np.float16([[4, -8], [4, 8]]), [2, 4], [1, 10], [[3, 0], [11, 12]]),
        ('quantize(x, s, z, out_dtype="float8_e4m3fn")', np.float32([1, 1e6]), [2], [0], [0.5, 448]),
        ("quantize(x, s, z)", np.array(6, np.float32), 2, 0, 3),
        ("quantize(x, s, z)", np.float32([]), 2, 0, []),
        ("dequantize(x, s, z)", np.int8([[-128, 127]]), [0.5, 2], [1, -1], [[-64.5, 256]]),
        ("dequantize(x, s, z)", np.array(3, np.uint8), 0.5, 5, -1),
        ('dequantize(x, s, z, out_dtype="float16")', np.int32([3, 2**30]), 1, 0, [3, 65504]),
        ("dequantize(x, s, z)", np.int8([]), 2, 0, []),
    ],
)
def test_values(call, x, scale, zero, expected):
    assert_close(run_op(f"R.{call}", x=x, s=np.array(scale, np.float32), z=np.array(zero, np.int8)), expected)
