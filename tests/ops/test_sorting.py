import numpy as np
import pytest
from support.operands import FLOATS, sample, types_in
from support.ops import assert_close, infer, refuse, run_op


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.sort(shaped)", 'R.Tensor(s, "float32")'),
        ("R.argsort(nm)", 'R.Tensor((n, m), "int32")'),
        ("R.argsort(f, dtype=None)", 'R.Tensor((2, 3), "float32")'),
        ("R.topk(nm, 2, 0)", 'R.Tuple(R.Tensor((2, m), "float32"), R.Tensor((2, m), "int32"))'),
        ('R.topk(f, 5, ret_type="values")', 'R.Tensor((2, 3), "float32")'),
        ('R.topk(f, R.const(2), ret_type="indices", dtype="int64")', 'R.Tensor((2, 2), "int64")'),
        ('R.topk(rank2, ret_type="values")', 'R.Tensor(dtype="float32", ndim=2)'),
    ],
)
def test_type(call, expected):
    assert infer(call, **types_in(call)) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.sort(f, 2)", "expected an axis from -2 to 1"),
        ("R.argsort(scalar)", "expected no axis for rank 0"),
        ("R.topk(f, 1, 5)", "expected an axis from -2 to 1"),
        ('R.topk(f, ret_type="value")', "did you mean `values`?"),
    ],
)
def test_refusal(call, message):
    refuse(call, message, **types_in(call))


def stable_order(x, axis, descending):
    ranks = np.unique(x.astype(float), return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, np.uint32, np.int64, bool])
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((4, 9), 0), ((3, 400), -1), ((400, 3), 0), ((2, 0), 1)])
def test_values(shape, axis, descending, dtype):
    x = sample(shape, int, -20, 20).astype(dtype)
    if dtype in FLOATS and x.size:
        x.flat[[1, 4, 7, 10, 13, 16]] = [np.nan, -0.0, -np.nan, np.inf, -np.inf, 0.0]
    order = stable_order(x, axis, descending)
    assert_close(run_op(f"R.sort(x, {axis}, {descending})", x=x), np.take_along_axis(x, order, axis))
    assert_close(run_op(f"R.argsort(x, {axis}, {descending})", x=x), order)
    for k in (3, 0, 1000):
        best = order.take(range(min(k or 1000, shape[axis])), axis)
        found = run_op(f"R.topk(x, {k}, {axis}, largest={descending})", x=x)
        assert_close(found, (np.take_along_axis(x, best, axis), best))


@pytest.mark.parametrize(("part", "expected"), [("values", [9]), ("indices", [1])])
def test_topk_gives_one_part(part, expected):
    assert_close(run_op(f'R.topk(x, ret_type="{part}")', x=np.float32([4, 9, 9])), expected)
