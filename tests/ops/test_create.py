import numpy as np
import pytest
from support.operands import FLOATS, sample, types_in
from support.ops import assert_close, infer, refuse, run_op

import relaxscript as rx


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ('R.zeros((2, p), "int8")', 'R.Tensor((2, p), "int8")'),
        ('R.ones(s, "bool")', 'R.Tensor(s, "bool")'),
        ("R.full((2,), scalar)", 'R.Tensor((2,), "float32")'),
        ("R.full((2,), opaque)", "R.Tensor((2,))"),
        ("R.full_like(i, scalar)", 'R.Tensor((2, 3), "int32")'),
        ('R.ones_like(nm, "int8")', 'R.Tensor((n, m), "int8")'),
        ("R.zeros_like(untyped)", "R.Tensor((2, 3))"),
        ("R.eye(p)", 'R.Tensor((p, p), "float32")'),
        ('R.eye_like(shaped, 1, "int8")', 'R.Tensor(s, "int8")'),
        ("R.arange(p)", 'R.Tensor((p,), "int64")'),
        ("R.arange(1, p, 2)", 'R.Tensor((p // 2,), "int64")'),
        ("R.arange(p, 0, -1)", 'R.Tensor((p,), "int64")'),
        ("R.arange(1.0, 2.0, 0.3)", 'R.Tensor((4,), "float32")'),
        ("R.arange(10, 1)", 'R.Tensor((0,), "int64")'),
        ('R.hamming_window(p, True, 0.54, 0.46, "float16")', 'R.Tensor((p,), "float16")'),
        ("R.tril(unranked, p)", 'R.Tensor(dtype="float32")'),
    ],
)
def test_type(call, expected):
    assert infer(call, **types_in(call)) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('R.zeros((2, -1), "int8")', "expected a size of 0 or more in `shape`, found -1"),
        ("R.full((2,), row)", "expected rank 0 for `fill_value`"),
        ("R.full_like(f, unranked)", "expected rank 0 for `fill_value`"),
        ("R.eye(1.5)", "expected an integer for `n`, found float64"),
        ("R.eye_like(cube)", "expected rank 2 for `x`"),
        ("R.arange(0, 5, 0)", "expected a non-zero `step`"),
        ('R.arange(float("inf"))', "expected a finite range"),
        ("R.arange(0, 1e300)", "does not fit in int64"),
        ('R.hamming_window(0, True, 0.5, 0.5, "float32")', "expected a size of 1 or more in `window_size`"),
        ('R.hamming_window(4, True, 0.5, 0.5, "int32")', "expected a float dtype, found int32"),
        ("R.triu(row)", "expected rank 2 or more"),
    ],
)
def test_refusal(call, message):
    refuse(call, message, **types_in(call))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ('R.zeros((), "bool")', False),
        ('R.ones((2, 0), "int8")', np.ones((2, 0))),
        ('R.ones((2,), "bfloat16")', [1, 1]),
        ('R.full((2,), R.const(2.5), "int32")', [2, 2]),
        ("R.eye(2)", [[1, 0], [0, 1]]),
        ('R.eye(2, 3, 1, "int8")', [[0, 1, 0], [0, 0, 1]]),
        ("R.eye(1, 1, -(2**62))", [[0]]),
        ("R.eye(0)", np.ones((0, 0))),
        ("R.arange(3)", [0, 1, 2]),
        ("R.arange(10, 1, -3)", [10, 7, 4]),
        ("R.arange(5, 1)", []),
        ('R.arange(1, 2, 0.25, "float16")', [1, 1.25, 1.5, 1.75]),
        ('R.hamming_window(6, False, 0.54, 0.46, "float32")', np.hamming(6)),
        ('R.hamming_window(6, True, 0.5, 0.5, "float64")', np.hanning(7)[:6]),
        ('R.hamming_window(1, True, 0.54, 0.46, "float32")', [1]),
    ],
)
def test_values(call, expected):
    assert_close(run_op(call), expected)


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, bool])
@pytest.mark.parametrize("shape", [(3, 4), (0, 2)])
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.zeros_like(x)", np.zeros_like),
        ('R.ones_like(x, "int32")', np.ones_like),
        ("R.full_like(x, R.const(1))", np.ones_like),
        ("R.eye_like(x, -1)", lambda x: np.eye(*x.shape, -1)),
        ("R.tril(x)", np.tril),
        ("R.triu(x, 1)", lambda x: np.triu(x, 1)),
        ("R.triu(x, -(2**63))", lambda x: x),
        ("R.tril(R.expand_dims(x, 0), -1)", lambda x: np.tril(x, -1)[None]),
    ],
)
def test_values_from_a_tensor(call, expected, shape, dtype):
    x = sample(shape, dtype)
    assert_close(run_op(call, x=x), expected(x.astype(float)))


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("R.arange(5)", 'R.arange(0, 5, 1, dtype="int64")'),
        ("R.arange(5.0)", 'R.arange(0, T.float64(5), 1, dtype="float32")'),
        ("R.eye(3)", 'R.eye(3, 3, 0, dtype="float32")'),
    ],
)
def test_a_short_call_equals_its_dump(short, full):
    rx.assert_structural_equal(
        *(rx.parse(f"@R.function\ndef main():\n    return {call}\n") for call in (short, full))
    )
