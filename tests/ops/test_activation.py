import math

import numpy as np
import pytest
from support.operands import FLOATS, sample, types_in
from support.ops import assert_close, infer, refuse, run_op

import relaxscript as rx


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.nn.relu(i)", 'R.Tensor((2, 3), "int32")'),
        ("R.nn.relu6(nm)", 'R.Tensor((n, m), "float32")'),
        ("R.nn.softmax(unranked, 7)", 'R.Tensor(dtype="float32")'),
        ("R.nn.prelu(shaped, row)", 'R.Tensor(s, "float32")'),
        ("R.nn.dropout(h, 0.1)", 'R.Tuple(R.Tensor((2, 3), "float16"), R.Tensor((2, 3), "float16"))'),
    ],
)
def test_type(call, expected):
    assert infer(call, **types_in(call)) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.nn.gelu(i)", "expected a float dtype for `data`, found int32"),
        ("R.nn.leakyrelu(i)", "expected a float dtype for `data`, found int32"),
        ("R.nn.softmax(i)", "expected a float dtype for `data`, found int32"),
        ("R.nn.log_softmax(f, 2)", "expected an axis from -2 to 1 for rank 2, found 2"),
        ("R.nn.prelu(row, row)", "expected an axis from -1 to 0 for rank 1, found 1"),
    ],
)
def test_refusal(call, message):
    refuse(call, message, **types_in(call))


def gelu(x):
    return x * np.vectorize(math.erfc, [float])(-x / math.sqrt(2)) / 2


def test_float64_gelu_keeps_its_digits_in_the_tail():
    x = np.linspace(-37, 9, 40_001)
    error = abs(run_op("R.nn.gelu(x)", x=x) - gelu(x))
    # Rounding the argument costs more, the further out it is.
    assert (error <= 5e-16 * (2 + x * x) * abs(gelu(x))).all()


ELEMENTWISE = {
    "relu(x)": lambda x: np.where(x > 0, x, 0),
    "relu6(x)": lambda x: np.clip(x, 0, 6),
    "leakyrelu(x, 0.2)": lambda x: np.where(x > 0, x, 0.2 * x),
    "softplus(x)": lambda x: np.log(1 + np.exp(x)),
    "softplus(x, 0.5, 1)": lambda x: np.where(x > 2, x, 2 * np.log(1 + np.exp(x / 2))),
    "gelu(x)": gelu,
    "gelu_tanh(x)": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "selu(x)": lambda x: 1.05070098736 * np.where(x > 0, x, 1.67326324235 * (np.exp(x) - 1)),
    "silu(x)": lambda x: x / (1 + np.exp(-x)),
    "dropout(x)": lambda x: (x, np.ones(x.shape)),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("call", ELEMENTWISE)
def test_values(call, dtype):
    for shape in [(3, 5), (), (0, 2), (90, 100)]:
        x = sample(shape, dtype, -8, 8)
        assert_close(run_op(f"R.nn.{call}", x=x), ELEMENTWISE[call](x.astype(float)))


@pytest.mark.parametrize("size", [1, 10_000])
@pytest.mark.parametrize("name", ["relu", "leakyrelu", "softplus", "gelu", "selu", "silu", "softmax"])
def test_nan_propagates(name, size):
    assert np.isnan(run_op(f"R.nn.{name}(x)", x=np.full(size, np.nan, np.float32))).all()


@pytest.mark.parametrize("call", ["R.nn.gelu(x)", "R.nn.gelu(R.abs(x) - x + x - R.abs(x) + x)"])
def test_float32_gelu_is_right_to_rounding(call):
    x = (sample((300, 250), int, -9000, 9000) / 1024).astype(np.float32).T
    error = np.abs(run_op(call, x=x) - gelu(x.astype(float)))
    assert (error <= 3e-7 * np.abs(x)).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("centre", [0, 1000, -1000])
@pytest.mark.parametrize(
    ("shape", "axis"), [((2, 3, 4), -1), ((2, 3, 4), 1), ((90, 100), 1), ((90, 100), 0), ((2, 0), 1)]
)
def test_softmax(shape, axis, centre, dtype):
    x = sample(shape, dtype, centre - 5, centre + 5)
    weights = np.exp(x.astype(float) - centre)
    expected = weights / weights.sum(axis, keepdims=True)
    assert_close(run_op(f"R.nn.softmax(x, {axis})", x=x), expected)
    assert_close(run_op(f"R.nn.log_softmax(x, {axis})", x=x), np.log(expected))


def test_softmax_of_masked_scores():
    assert_close(run_op("R.nn.softmax(x)", x=np.float32([0, -np.inf, 0])), [0.5, 0, 0.5])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("axis", "spread"), [(1, (3, 1)), (-1, (4,)), (0, (1,))])
def test_prelu(axis, spread, dtype):
    x, slopes = sample((2, 3, 4), dtype), sample(spread, dtype)
    assert_close(run_op(f"R.nn.prelu(x, a, {axis})", x=x, a=slopes.ravel()), np.where(x > 0, x, x * slopes))


def test_prelu_needs_a_slope_for_each_channel():
    with pytest.raises(
        rx.Error, match=r":\d+:\d+: .*expected shape \(3,\) or \(1,\) for `alpha`, found \(2,\)"
    ):
        run_op("R.nn.prelu(x, a)", x=sample((2, 3)), a=sample(2))


@pytest.mark.parametrize("slope", [np.inf, np.nan, 1e300])
def test_a_slope_that_is_not_finite_leaves_positive_inputs_alone(slope):
    x = np.array([2, -2], "float32")
    with np.errstate(over="ignore"):
        alpha = np.array([slope], "float32")
    assert_close(run_op(f'R.nn.leakyrelu(x, float("{slope}"))', x=x), [2, -alpha[0]])
    assert_close(run_op("R.nn.prelu(x, alpha, 0)", x=x, alpha=alpha), [2, -alpha[0]])
