import math

import ml_dtypes
import numpy as np
import pytest
from support.operands import FLOATS, sample, types_in
from support.ops import assert_close, infer, refuse, run_op

import relaxscript as rx


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.exp(nm)", 'R.Tensor((n, m), "float32")'),
        ("R.exp(untyped)", "R.Tensor((2, 3))"),
        ("R.abs(i)", 'R.Tensor((2, 3), "int32")'),
        ("R.isnan(shaped)", 'R.Tensor(s, "bool")'),
        ("R.logical_not(f)", 'R.Tensor((2, 3), "float32")'),
        ("R.clip(i, p, 1.5)", 'R.Tensor((2, 3), "int32")'),
        ('R.astype(nm, "int8")', 'R.Tensor((n, m), "int8")'),
        ("R.wrap_param(h)", 'R.Tensor((2, 3), "float32")'),
    ],
)
def test_type(call, expected):
    assert infer(call, **types_in(call)) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.exp(i)", "expected a float dtype for `x`, found int32"),
        ("R.abs(p)", "expected a tensor for `x`"),
        ("R.clip(f, scalar, 1)", "expected a scalar for `min`"),
        ('R.astype(f, "flaot32")', "did you mean `float32`?"),
    ],
)
def test_refusal(call, message):
    refuse(call, message, **types_in(call))


ON_FLOATS = {
    **{
        name: getattr(math, name) for name in ("acos", "asin", "asinh", "atan", "atanh", "cos", "cosh", "erf")
    },
    **{name: getattr(math, name) for name in ("exp", "log", "sin", "sinh", "sqrt", "tan", "tanh")},
    "acosh": math.acosh,
    "rsqrt": lambda x: x**-0.5,
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
}
ON_ANY = {
    **{name: getattr(math, name) for name in ("ceil", "floor", "trunc", "isnan", "isinf", "isfinite")},
    "abs": abs,
    "round": round,
    "negative": lambda x: -x,
    "square": lambda x: x * x,
    "sign": lambda x: (x > 0) - (x < 0),
    "logical_not": lambda x: not x,
}
SHAPES = [(3, 5), (), (0, 2)]


def each(function, x):
    return np.reshape([function(value) for value in x.astype(float).ravel().tolist()], x.shape)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ON_FLOATS)
def test_float_values(name, dtype):
    for shape in SHAPES:
        x = sample(shape, dtype, *((1, 3) if name == "acosh" else (0.1, 0.9)))
        assert_close(run_op(f"R.{name}(x)", x=x), each(ON_FLOATS[name], x))


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, np.int64])
@pytest.mark.parametrize("name", ON_ANY)
def test_values_in_any_dtype(name, dtype):
    for shape in SHAPES:
        x = sample(shape, dtype)
        assert_close(run_op(f"R.{name}(x)", x=x), each(ON_ANY[name], x))


@pytest.mark.parametrize(
    ("call", "x", "expected"),
    [
        ("R.round(x)", np.float32([0.5, 1.5, 2.5, -0.5]), [0, 2, 2, 0]),
        ("R.floor(x)", np.int64([2**62 + 1]), [2**62 + 1]),
        ("R.bitwise_not(x)", np.uint8([0, 254]), [255, 1]),
        ("R.bitwise_not(x)", np.array([True, False]), [False, True]),
        ("R.negative(x)", np.array([True, False]), [True, False]),
        ("R.isnan(x)", np.float16([np.nan, np.inf]), [True, False]),
        ("R.isinf(x)", np.float16([np.nan, -np.inf]), [False, True]),
        ("R.sigmoid(x)", np.float32([-np.inf, -200, 200, np.nan]), [0, 0, 1, np.nan]),
        ("R.erf(x)", np.float32([-np.inf, 1e30, np.nan]), [-1, 1, np.nan]),
        ("R.clip(x, -1, 2.5)", np.float16([-3, 0, 3, np.nan]), [-1, 0, 2.5, np.nan]),
        ("R.clip(x, -1, 300)", np.array([-8, 7], ml_dtypes.int4), [-1, 7]),
        ("R.clip(x, 2, 1)", np.float32([0, 3]), [2, 2]),
        ("R.clip(x, 0, 1)", np.array(7, np.int32), 1),
        ('R.clip(x, -1000, float("inf"))', np.int8([-128, 127]), [-128, 127]),
        ('R.clip(x, 1.5, float("inf"))', np.int64([0, 2**63 - 1]), [1, 2**63 - 1]),
        ('R.astype(x, "int32")', np.float32([1.9, -1.9]), [1, -1]),
        ('R.astype(x, "bool")', np.array(0.5, FLOATS[-1]), True),
        ('R.astype(x, "float8_e4m3fn")', np.array([1.5, -2], FLOATS[-1]), [1.5, -2]),
        ("R.wrap_param(x)", np.int8([1, 2]), [1, 2]),
    ],
)
def test_edge_values(call, x, expected):
    assert_close(run_op(call, x=x), expected)


def test_float32_erf_is_right_to_rounding():
    x = np.concatenate([np.linspace(-7, 7, 70_001), np.logspace(-30, 38, 500)]).astype(np.float32)
    np.testing.assert_allclose(run_op("R.erf(x)", x=x), each(math.erf, x), rtol=4e-7)


def test_float64_erf_is_right_to_rounding():
    x = np.concatenate([np.linspace(-7, 7, 70_001), np.logspace(-300, 300, 500), [np.nan, -np.inf]])
    np.testing.assert_allclose(run_op("R.erf(x)", x=x), each(math.erf, x), rtol=5e-16)


def test_floats_have_no_bitwise_ops():
    with pytest.raises(
        rx.Error, match=r":3:\d+: dtype-mismatch: .*expected integers or bools, found float32"
    ):
        run_op("R.bitwise_not(x)", x=sample(2))
