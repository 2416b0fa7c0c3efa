import numpy as np
import pytest
from support.operands import FLOATS, sample, types_in
from support.ops import assert_close, infer, refuse, run_op

import relaxscript as rx


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.sum(nm, 0)", 'R.Tensor((m,), "float32")'),
        ("R.sum(f, [])", 'R.Tensor((2, 3), "float32")'),
        ("R.mean(cube, (0, -1), True)", 'R.Tensor((1, 3, 1), "float32")'),
        ("R.max(rank2, 0)", 'R.Tensor(dtype="float32", ndim=1)'),
        ("R.max(rank2, [0, 1])", 'R.Tensor((), "float32")'),
        ("R.min(rank2, keepdims=True)", 'R.Tensor((1, 1), "float32")'),
        ("R.std(unranked)", 'R.Tensor((), "float32")'),
        ("R.variance(unranked, 0)", 'R.Tensor(dtype="float32")'),
        ("R.median(cube, [0, 1])", 'R.Tensor((4,), "float32")'),
        ("R.median(f, 0)", 'R.Tuple(R.Tensor((3,), "float32"), R.Tensor((3,), "int64"))'),
        ("R.cumsum(nm)", 'R.Tensor((n * m,), "float32")'),
        ("R.cumsum(rank2)", 'R.Tensor(dtype="float32", ndim=1)'),
        ('R.cumprod(shaped, 1, "int32", None)', 'R.Tensor(s, "int32")'),
    ],
)
def test_type(call, expected):
    assert infer(call, **types_in(call)) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.sum(f, 2)", "expected an axis from -2 to 1 for rank 2, found 2"),
        ("R.prod(f, [0, -2])", "expected distinct axes"),
        ("R.cumsum(f, 5)", "expected an axis from -2 to 1 for rank 2, found 5"),
    ],
)
def test_refusal(call, message):
    refuse(call, message, **types_in(call))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["sum", "prod", "mean", "max", "min", "std", "variance"])
def test_reduction(name, dtype):
    reference = getattr(np, name.removesuffix("iance"))
    for shape, axis, keepdims in [
        ((2, 3, 4), None, False),
        ((2, 3, 4), (2, -3), True),
        ((2, 3), (), False),
        ((300, 4, 5), (1, 2), False),
        ((), None, True),
        ((0, 3), 1, False),
    ]:
        x = sample(shape, dtype, 0.5, 1.5)
        assert_close(
            run_op(f"R.{name}(x, {axis}, {keepdims})", x=x),
            reference(x.astype(float), axis, keepdims=keepdims),
        )


@pytest.mark.parametrize(
    ("call", "x", "expected"),
    [
        ("R.sum(x)", np.ones(1000, FLOATS[-1]), 1000),
        ("R.sum(x)", np.int8([100, 100]), -56),
        ("R.sum(x)", np.float32([]), 0),
        ("R.prod(x)", np.int32([]), 1),
        ("R.max(x)", np.float32([]), -np.inf),
        ("R.min(x)", np.uint8([]), 255),
        ("R.max(x)", np.array([False, False]), False),
        ("R.min(x)", np.float32([1, np.nan]), np.nan),
        ("R.mean(x)", np.int8([-100, -101]), -100),
        ("R.mean(x)", np.float32([]), np.nan),
        ("R.variance(x)", np.uint8([0, 200]), 16),
        ("R.std(x)", np.int32([1, 7]), 3),
        ("R.median(x)", np.int32([[4, 1], [3, 2]]), 2),
        ("R.median(x)", np.array(2, np.float16), 2),
        ("R.median(x, 1)", np.float32([[5, 1, 3], [1, np.nan, 2]]), ([3, np.nan], [2, 1])),
        ("R.median(x, 0, True)", np.ones((2, 0)), (np.ones((1, 0)), np.ones((1, 0)))),
        ("R.median(x, [0, 2])", np.arange(12).reshape(2, 2, 3), [2, 5]),
        ("R.cumsum(x)", np.int8([[1, 2], [3, 4]]), [1, 3, 6, 10]),
        ("R.cumsum(x)", np.array(2.0), [2]),
        ("R.cumsum(x)", np.ones(1000, FLOATS[-1]), np.arange(1, 1001)),
        ('R.cumsum(x, -1, "int32", True)', np.float32([[1.5, 2.5, 3]]), [[0, 1, 3]]),
        ("R.cumprod(x, 0, exclusive=True)", np.float16([[2], [3], [4]]), [[1], [2], [6]]),
        ("R.cumprod(x, 0, exclusive=True)", np.ones((0, 2)), np.ones((0, 2))),
    ],
)
def test_edge_values(call, x, expected):
    assert_close(run_op(call, x=x), expected)


def test_median_of_many():
    x = sample((3, 1001))
    assert_close(run_op("R.median(x, 1)", x=x), (np.median(x, 1), x.argsort()[:, 500]))


@pytest.mark.parametrize(("name", "message"), [("mean", "divides by zero"), ("median", "expected elements")])
def test_nothing_to_reduce(name, message):
    with pytest.raises(rx.Error, match=rf":3:\d+: .*{message}"):
        run_op(f"R.{name}(x)", x=np.int32([]))
