import numpy as np
import pytest
from support.operands import FLOATS, sample, types_in
from support.ops import assert_close, infer, refuse, run_op

import relaxscript as rx


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.where(b, row, scalar)", 'R.Tensor((2, 3), "float32")'),
        ("R.where(b, nm, f)", 'R.Tensor(dtype="float32", ndim=2)'),
        ("R.where(untyped, untyped, f)", "R.Tensor((2, 3))"),
        ("R.argmax(nm, -1, True)", 'R.Tensor((n, 1), "int64")'),
        ("R.argmin(unranked)", 'R.Tensor((), "int64")'),
        ("R.bucketize(shaped, row, True)", 'R.Tensor(dtype="int32", ndim=2)'),
        ("R.unique(f)", 'R.Tensor(dtype="float32", ndim=1)'),
        ("R.unique(scalar)", 'R.Tensor((1,), "float32")'),
        (
            "R.unique(f, return_counts=True, axis=0)",
            'R.Tuple(R.Tensor(dtype="float32", ndim=2), R.Tensor(dtype="int64", ndim=1))',
        ),
        ("R.nonzero(cube)", 'R.Tensor(dtype="int64", ndim=2)'),
        ("R.multinomial_from_uniform(f, column, picks)", 'R.Tensor((2, 1), "int64")'),
        ('R.multinomial_from_uniform(rank2, column, picks, "int32")', 'R.Tensor(dtype="int32", ndim=2)'),
    ],
)
def test_type(call, expected):
    assert infer(call, **types_in(call)) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.where(f, f, f)", "expected dtype bool for `condition`, found float32"),
        ("R.where(b, f, i)", "expected one dtype"),
        ("R.where(b, w, w)", "cannot broadcast"),
        ("R.argmax(scalar, 0)", "expected no axis for rank 0"),
        ("R.bucketize(f, f)", "expected rank 1 for `boundaries`"),
        ("R.unique(f, axis=0.5)", "expected an integer for `axis`"),
        ("R.unique(f, axis=2)", "expected an axis from -2 to 1"),
        ("R.unique(f, return_index=p)", "expected True or False for `return_index`"),
        ("R.multinomial_from_uniform(f, f, picks)", "expected one column in `uniform_sample`"),
        ("R.multinomial_from_uniform(f, column, column)", "expected an integer dtype for `sample_indices`"),
    ],
)
def test_refusal(call, message):
    refuse(call, message, **types_in(call))


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8])
@pytest.mark.parametrize(
    ("call", "x", "expected"),
    [
        ("R.where(R.less(x, R.zeros_like(x)), R.negative(x), x)", [-1, 2], [1, 2]),
        ("R.where(R.const(True), x, x)", 3, 3),
        ("R.where(R.const(True), x, x)", [], []),
        ("R.argmax(x)", [[1, 5], [5, 0]], 1),
        ("R.argmax(x)", 4, 0),
        ("R.argmin(x, 0, True)", [[1, 5], [5, 0]], [[0, 1]]),
        ("R.argmin(x, 0)", [[], []], []),
        ("R.bucketize(x, R.const([1.0, 3.0]))", [0, 1, 2, 4], [0, 0, 1, 2]),
        ("R.bucketize(x, R.const([1.0, 3.0]), True, True)", 1, 1),
        ("R.unique(x)", [[3, 1], [3, 2]], [1, 2, 3]),
        ("R.unique(x, False)", [[3, 1], [3, 2]], [3, 1, 2]),
        (
            "R.unique(x, True, True, True, True)",
            [[3, 1], [3, 2]],
            ([1, 2, 3], [1, 3, 0], [2, 0, 2, 1], [1, 1, 2]),
        ),
        (
            "R.unique(x, False, True, True, True)",
            [3, 1, 3, 2],
            ([3, 1, 2], [0, 1, 3], [0, 1, 0, 2], [2, 1, 1]),
        ),
        (
            "R.unique(x, False, return_inverse=True, axis=1)",
            [[2, 1, 2], [0, 0, 0]],
            ([[2, 1], [0, 0]], [0, 1, 0]),
        ),
        ("R.unique(x, return_inverse=True)", 7, ([7], [0])),
        ("R.unique(x, False)", [], []),
        ("R.nonzero(x)", [[0, 2], [3, 0]], [[0, 1], [1, 0]]),
        ("R.nonzero(x)", 5, [[0]]),
        ("R.nonzero(x)", [], [[]]),
    ],
)
def test_values(call, x, expected, dtype):
    assert_close(run_op(call, x=np.array(x, dtype)), expected)


@pytest.mark.parametrize("classes", [1, 2, 7, 64])
def test_multinomial(classes):
    prob = sample((3, classes), float, 0, 1)
    prob /= prob.sum(1, keepdims=True)
    samples, rows = sample((50, 1), float, 0, 1.1), sample((50, 1), int, 0, 3, seed=1)
    expected = (prob.cumsum(1)[rows[:, 0], :-1] <= samples).sum(1, keepdims=True)
    assert_close(run_op("R.multinomial_from_uniform(p, u, i)", p=prob, u=samples, i=rows), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.argmax(x, 1)", "expected elements to choose from"),
        (
            "R.multinomial_from_uniform(x, R.const([[0.5]]), R.const([[2]]))",
            "index 2 is out of range for 2 rows",
        ),
        ("R.multinomial_from_uniform(x, R.const([[0.5]]), R.const([[0]]))", "expected classes in `prob`"),
    ],
)
def test_undefined_values_are_errors(call, message):
    with pytest.raises(rx.Error, match=rf":3:\d+: .*{message}"):
        run_op(call, x=sample((2, 0)))


def test_flags_of_older_releases_equal_bools():
    old, new = (
        rx.parse(f"@R.function\ndef main(x: R.Tensor):\n    return R.unique(x, {flags})\n")
        for flags in ("R.prim_value(0), R.prim_value(1)", "False, True")
    )
    rx.assert_structural_equal(old, new)
