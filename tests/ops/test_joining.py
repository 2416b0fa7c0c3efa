import numpy as np
import pytest
from support.operands import named, noise, operand_types, type_text
from support.ops import assert_close, infer, refuse, run_op

TYPES = [
    ("R.split(R.concat((x, y)), [2, 5])", "n 5", "2 3 n"),
    ("R.concat((x, y), 1)", "2,n 2,3", 'R.Tensor((2, n + 3), "float32")'),
    ("R.concat((x, y), 1)", "n,2 m,3", "#2"),
    ("R.concat((x, y))", "? 2,3", "#2"),
    ("R.concat((x, y), None)", "? ?", "#1"),
    ("R.stack([x, y], -1)", "n,3 n,3", "n,3,2"),
    ("R.stack([x, y])", "2,3 #2", "#3"),
    ("R.meshgrid((x, y), 'xy')", "2 n", "n,2 n,2"),
    ("R.split(x, 3)", "10", "4 4 2"),
    ("R.split(x, 1)", "10", "10"),
    ("R.split(x, [-2, 3, 20])", "10", "0 3 7 0"),
    ("R.split(x, 2, 1)", "#2", "#2 #2"),
    (
        "R.split(x, [2])",
        "n",
        'R.Tuple(R.Tensor((T.min(2, n),), "float32"), R.Tensor((T.max(n - 2, 0),), "float32"))',
    ),
]
ERRORS = [
    ("R.concat(())", "2", "at least one tensor"),
    ("R.concat((x, y))", "2 2:int8", "found float32 in tensor 0 and int8 in tensor 1"),
    ("R.concat((x, y))", "2 2,2", "expected one rank"),
    ("R.concat((x, y, z))", "2,n 2,3 2,4", "found 3 in tensor 1 and 4 in tensor 2"),
    ("R.concat((x, x), None)", "2,2", "expected rank 1"),
    ("R.concat((x, x))", ":", "expected no axis"),
    ("R.stack((x, y))", "2 3", "one size at axis 0"),
    ("R.meshgrid((x, x))", "2,2", "expected rank 1"),
    ("R.split(x, 0)", "4", "1 or more"),
    ("R.split(x, 8)", "10", "cannot split 10 into 8 parts"),
    ("R.split(x, 10000000000)", "n", "past the limit"),
]
VALUES = [
    ("R.concat((x, y), -1)", [noise(2, 0), noise(2, 3)], lambda x, y: y),
    ("R.concat((x, y))", [noise(1, 3), noise(2, 3)], lambda x, y: [*x, *y]),
    ("R.stack((x, y), -1)", [noise(2), noise(2, seed=1)], lambda x, y: np.array([x, y]).T),
    ("R.stack((x, y))", [noise(), noise(seed=1)], lambda x, y: [x, y]),
    ("R.meshgrid((x, y))", [[1, 2], [3, 4, 5]], ([[1] * 3, [2] * 3], [[3, 4, 5]] * 2)),
    ("R.meshgrid((x, y), 'xy')", [[1, 2], [3, 4, 5]], ([[1, 2]] * 3, [[3, 3], [4, 4], [5, 5]])),
    ("R.split(x, 3, -1)", [noise(2, 5)], lambda x: (x[:, :2], x[:, 2:4], x[:, 4:])),
    ("R.split(x, [1, 9])", [noise(3)], lambda x: (x[:1], x[1:], [])),
    ("R.split(x, 2)", [noise(0)], ([], [])),
    ("R.split(x, 1)", [noise(3)], lambda x: x),
]


@pytest.mark.parametrize(("call", "operands", "expected"), TYPES)
def test_type(call, operands, expected):
    assert infer(call, **operand_types(operands)) == (expected if "R." in expected else type_text(expected))


@pytest.mark.parametrize(("call", "operands", "message"), ERRORS)
def test_error(call, operands, message):
    refuse(call, message, **operand_types(operands))


@pytest.mark.parametrize(("call", "arrays", "reference"), VALUES, ids=[row[0] for row in VALUES])
def test_value(call, arrays, reference):
    assert_close(run_op(call, **named(*arrays)), reference(*arrays) if callable(reference) else reference)
