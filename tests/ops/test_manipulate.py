import ml_dtypes
import numpy as np
import pytest
from support.op_tables import table_tests
from support.operands import noise
from support.ops import infer

TYPES = [
    ("R.reshape(x, (0, -1))", "2,3,4", "2,12"),
    ("R.reshape(x, (-1, 4))", "n,4", "n,4"),
    ("R.reshape(x, (3, -1))", "0,3", "3,0"),
    ("R.reshape(x, (6,))", "?", "6"),
    ("R.flatten(x)", "#3", "#1"),
    ("R.flatten(x)", "#0", "1"),
    ("R.permute_dims(x, [-1, 0, 1])", "2,n,4", "4,2,n"),
    ("R.permute_dims(x)", "?", "?"),
    ("R.expand_dims(x, [0, -1])", "n", "1,n,1"),
    ("R.expand_dims(x, 0)", "#2", "#3"),
    ("R.squeeze(x)", "n,1", "?"),
    ("R.squeeze(x, [0, 1, 2])", "n,1,3", "3"),
    ("R.squeeze(x, 0)", "#2", "#1"),
    ("R.broadcast_to(x, (2, 3))", "n", "2,3"),
    ("R.collapse_sum_like(x, y)", "2,3 #1:int8", "#1"),
    ("R.repeat(x, 2)", "n,3", 'R.Tensor((n * 6,), "float32")'),
    ("R.tile(x, [2, 2, 2])", "#1", "#3"),
    ("R.flip(x, 0)", "?", "?"),
]
ERRORS = [
    ("R.permute_dims(x, [1, 0])", "?", "expected a known rank for `x`"),
    ("R.collapse_sum_to(x, (2,))", "n", "cannot collapse (n,) to (2,)"),
    ("R.reshape(x, (5,))", "2,3", "expected a shape of 6 elements, like (2, 3), found (5,) with 5"),
    ("R.reshape(x, (4, -1))", "2,3", "expected a multiple of 4 elements"),
    ("R.reshape(x, (-1, -1))", "2,3", "at most one -1"),
    ("R.reshape(x, (-2, -3))", "2,3", "no negative size"),
    ("R.reshape(x, (0, -1))", "0,3", "-1 could be any size"),
    ("R.reshape(x, (-1,))", "#2", "needs the dimensions of `x`"),
    ("R.permute_dims(x, [0])", "2,3", "expected 2 axes"),
    ("R.permute_dims(x, [0, -2])", "2,3", "distinct axes"),
    ("R.expand_dims(x, 3)", "2,3", "from -3 to 2"),
    ("R.squeeze(x, 2)", "2,3", "from -2 to 1"),
    ("R.broadcast_to(x, (3,))", "2,3", "rank 2 or more"),
    ("R.broadcast_to(x, (4, 3))", "2,3", "expected 4 or 1 at axis -2, found 2"),
    ("R.collapse_sum_to(x, (2,))", "2,3", "cannot collapse (2, 3) to (2,)"),
    ("R.repeat(x, -1)", "2", "0 or more for `repeats`"),
    ("R.tile(x, [1, -1])", "2", "0 or more for `repeats`"),
    ("R.flip(x, 0)", ":", "expected no axis"),
    ("R.reverse_sequence(x, y)", "2,3 3:int64", "equal batch sizes"),
    ("R.reverse_sequence(x, y, 0, -2)", "2,3 2:int64", "two different axes"),
]
VALUES = [
    ("R.reshape(x, (0, -1))", [noise(2, 3, 4)], lambda x: x.reshape(2, 12)),
    ("R.reshape(x, ())", [noise(1, 1)], lambda x: x[0, 0]),
    ("R.reshape(x, (3, -1))", [noise(0, 3)], np.zeros((3, 0))),
    ("R.reshape(R.permute_dims(x), (6,))", [noise(2, 3)], lambda x: x.ravel("F")),
    ("R.flatten(x)", [noise()], lambda x: x[None]),
    ("R.flatten(x)", [noise(2, 0)], []),
    ("R.permute_dims(x, [1, -1, 0])", [noise(2, 3, 4)], lambda x: np.moveaxis(x, 0, 2)),
    ("R.permute_dims(x)", [noise()], lambda x: x),
    ("R.expand_dims(x, [-1, 0])", [noise(2)], lambda x: x[None, :, None]),
    ("R.squeeze(x)", [noise(1, 1)], lambda x: x[0, 0]),
    ("R.squeeze(x, [0, 1])", [noise(1, 2, 1)], lambda x: x[0]),
    ("R.broadcast_to(x, (2, 3))", [noise()], lambda x: np.full((2, 3), x)),
    ("R.broadcast_to(x, (0, 3))", [noise(1, 3)], np.zeros((0, 3))),
    ("R.collapse_sum_to(x, (3, 1))", [noise(2, 3, 4)], lambda x: x.sum((0, 2))[:, None]),
    ("R.collapse_sum_to(x, ())", [noise(2, 3, dtype="int8")], np.sum),
    ("R.collapse_sum_to(x, (1,))", [np.ones(1024, ml_dtypes.bfloat16)], [1024]),
    ("R.collapse_sum_like(x, y)", [noise(0, 3), noise(3)], np.zeros(3)),
    ("R.repeat(x, 2)", [noise(2, 3)], lambda x: np.repeat(x, 2)),
    ("R.repeat(x, 2)", [noise()], lambda x: [x, x]),
    ("R.repeat(x, 3, -1)", [noise(2, 2)], lambda x: x[:, [0, 0, 0, 1, 1, 1]]),
    ("R.tile(x, [2, 1, 2])", [noise(2, 3)], lambda x: [np.hstack([x, x])] * 2),
    ("R.tile(x, 0)", [noise(2, 3)], np.zeros((2, 0))),
    ("R.tile(x, [])", [noise()], lambda x: x),
    ("R.flip(x, -1)", [noise(2, 3)], np.fliplr),
    ("R.reverse_sequence(x, y)", [np.arange(9).reshape(3, 3), [2, 0, 3]], [[1, 0, 2], [3, 4, 5], [8, 7, 6]]),
    ("R.reverse_sequence(x, y, 0, 1)", [np.arange(6).reshape(3, 2), [9, 2]], [[4, 3], [2, 1], [0, 5]]),
]
FAULTS = [
    ("R.collapse_sum_to(x, (2, 3))", [noise(3)], "cannot collapse (3,) to (2, 3)"),
]


test_type, test_error, test_value, test_fault = table_tests(TYPES, ERRORS, VALUES, FAULTS)


@pytest.mark.parametrize("call", ["R.reshape(x, s)", "R.broadcast_to(x, s)", "R.collapse_sum_to(x, s)"])
def test_a_shape_variable_becomes_the_shape(call):
    assert infer(call, x='R.Tensor((2, 3), "int8")', s="R.Shape(ndim=2)") == 'R.Tensor(s, "int8")'
