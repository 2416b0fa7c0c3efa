import math
import operator

import numpy as np
import pytest
from support.operands import FLOATS, sample, types_in
from support.ops import assert_close, infer, refuse, run_op

import relaxscript as rx


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.add(column, row)", 'R.Tensor((2, 3), "float32")'),
        ("R.add(nm, scalar)", 'R.Tensor((n, m), "float32")'),
        ("R.add(nm, f)", 'R.Tensor(dtype="float32", ndim=2)'),
        ("R.add(rank2, cube)", 'R.Tensor(dtype="float32", ndim=3)'),
        ("R.add(unranked, f)", 'R.Tensor(dtype="float32")'),
        ("R.add(untyped, f)", "R.Tensor((2, 3))"),
        ("R.add(shaped, shaped)", 'R.Tensor(s, "float32")'),
        ("R.add(shaped, scalar)", 'R.Tensor(dtype="float32", ndim=2)'),
        ("R.add(f, 1.0)", 'R.Tensor((2, 3), "float32")'),
        ("R.add(1, i)", 'R.Tensor((2, 3), "int32")'),
        ("R.add(long, 1)", 'R.Tensor((2, 3), "int64")'),
        ("R.add(p, p)", "T.int64"),
        ("R.multiply(f, b)", 'R.Tensor((2, 3), "float32")'),
        ("R.less(p, 1)", "T.bool"),
        ("R.less(long, T.int64(1))", 'R.Tensor((2, 3), "bool")'),
        ("R.less(f, i)", 'R.Tensor((2, 3), "bool")'),
        ("R.ewise_fma(nm, nm, nm)", 'R.Tensor((n, m), "float32")'),
        ("R.ewise_fma(f, unranked, f)", 'R.Tensor(dtype="float32", ndim=2)'),
        ("R.ewise_fma(f, f, untyped)", "R.Tensor((2, 3))"),
    ],
)
def test_type(call, expected):
    assert infer(call, **types_in(call)) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.add(f, w)", "cannot broadcast (2, 3) with (3, 4)"),
        ("R.add(f, i)", "found float32 for `x1` and int32 for `x2`"),
        ("R.add(s, f)", "expected a tensor or a scalar for `x1`"),
        ("R.ewise_fma(f, row, f)", "expected rank 2 for `x2`"),
        ("R.ewise_fma(f, f, column)", "expected one shape"),
        ("R.ewise_fma(f, f, i)", "expected one dtype"),
    ],
)
def test_refusal(call, message):
    refuse(call, message, **types_in(call))


ON_ANY = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "power": operator.pow,
    "floor_divide": operator.floordiv,
    "floor_mod": operator.mod,
    "mod": math.fmod,
    "maximum": max,
    "minimum": min,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_and": lambda a, b: bool(a and b),
    "logical_or": lambda a, b: bool(a or b),
    "logical_xor": lambda a, b: bool(a) != bool(b),
}
ON_FLOATS = {
    "divide": operator.truediv,
    "atan2": math.atan2,
    "log_add_exp": lambda a, b: math.log(math.exp(a) + math.exp(b)),
}
ON_INTEGERS = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "divide": lambda a, b: math.trunc(a / b),
}
CASES = [
    *(
        pytest.param(n, f, dtype, id=f"{n}-{dtype.__name__}")
        for n, f in (ON_ANY | ON_FLOATS).items()
        for dtype in FLOATS
    ),
    *(pytest.param(n, f, np.int16, id=f"{n}-int16") for n, f in (ON_ANY | ON_INTEGERS).items()),
]


@pytest.mark.parametrize(("name", "function", "dtype"), CASES)
def test_values(name, function, dtype):
    for left, right in [((4, 1, 5), (3, 1)), ((), ()), ((0, 2), (2,))]:
        a, b = (sample(shape, int, *ends).astype(dtype) for shape, ends in [(left, (-7, 7)), (right, (1, 4))])
        wide = int if dtype is np.int16 else float
        pairs = np.broadcast(a.astype(wide), b.astype(wide))
        expected = np.reshape([function(x.item(), y.item()) for x, y in pairs], pairs.shape)
        assert_close(run_op(f"R.{name}(a, b)", a=a, b=b), expected)


@pytest.mark.parametrize(
    ("call", "a", "b", "expected"),
    [
        ("R.maximum(a, b)", np.float32([np.nan, 1]), np.float32([1, np.nan]), [np.nan, np.nan]),
        ("R.divide(a, b)", np.float32([1, 0]), np.float32([0, 0]), [np.inf, np.nan]),
        ("R.divide(a, b)", np.int64([-(2**62) - 1, 7]), np.int64([1, -2]), [-(2**62) - 1, -3]),
        ("R.floor_divide(a, b)", np.float32([1]), np.float32([0.1]), [10]),
        ("R.power(a, b)", np.int32([2, 1, -1, -1, 3]), np.int32([-1, -5, -3, -2, 2]), [0, 1, -1, 1, 9]),
        ("R.left_shift(a, b)", np.int8([5, 5]), np.int8([8, -1]), [0, 0]),
        ("R.right_shift(a, b)", np.int8([5, -5]), np.int8([8, -1]), [0, -1]),
        ("R.power(a, b)", np.float32([-2, 3]), np.array(3, np.float32), [-8, 27]),
        ("R.power(a, b)", np.float32([-2, 3]), np.float32([[2]]), [[4, 9]]),
        ("R.log_add_exp(a, b)", np.float32([1000]), np.float32([0]), [1000]),
        ("R.multiply(a, b)", np.float16([2, 3]), np.array([True, False]), [2, 0]),
        ("R.subtract(a, b)", np.array([True, False]), np.array([True, True]), [False, True]),
        ("R.less(a, b)", np.int32([1, 2]), np.float32([1.5, 1.5]), [True, False]),
        ("R.subtract(1.0, a)", np.float32([3]), np.float32([0]), [-2]),
        ("R.equal(a, 0.1)", np.float32([0.1]), np.float32([0]), [True]),
        ("R.less(a, 1000)", np.int8([5]), np.int8([0]), [True]),
        ("R.divide(-7, 2)", np.int8([0]), np.int8([0]), -3),
        ("R.ewise_fma(a, b, a)", np.float16([2, 3]), np.float16([4, 5]), [10, 18]),
        ("R.ewise_fma(a, a, b)", np.array(3), np.array(1), 10),
    ],
)
def test_edge_values(call, a, b, expected):
    assert_close(run_op(call, a=a, b=b), expected)


@pytest.mark.parametrize(
    ("name", "b", "message"),
    [
        *((name, 0, "integer division by zero") for name in ("divide", "floor_divide", "mod", "floor_mod")),
        ("power", -1, "integer zero to a negative power"),
    ],
)
def test_undefined_values_are_errors(name, b, message):
    with pytest.raises(rx.Error, match=rf":3:\d+: .*{message}"):
        run_op(f"R.{name}(a, b)", a=np.int32([4, 0]), b=np.int32([1, b]))


def test_an_int64_literal_is_printed_with_its_dtype():
    module = rx.parse('@R.function\ndef main(x: R.Tensor((2,), "int64")):\n    return R.add(x, 1)\n')
    assert "R.add(x, T.int64(1))" in module.script()
