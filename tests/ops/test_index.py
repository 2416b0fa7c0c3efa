import numpy as np
from support.op_tables import table_tests
from support.operands import noise

TYPES = [
    ("R.take(x, y, 1)", "2,3,4 n,5:int32", "2,n,5,4"),
    ("R.take(x, 0, 1)", "2,3", "2"),
    ("R.take(x, y, 0)", "#2 #2:int64", "#3"),
    ("R.gather_elements(x, y)", "#2 n,3:int32", "n,3"),
    ("R.gather_nd(x, y, 1)", "2,3,4 2,5,1:int64", "2,5,4"),
    ("R.gather_nd(x, y)", "2,3 2,n:int64", "?"),
    ("R.index_tensor(x, (y, z))", "4,5,6 n:int64 3,1:int32", "3,n,6"),
    ("R.index_tensor(x, [y])", "#3 2,2:int64", "#4"),
    ("R.one_hot(x, 1, 0, 4, 0)", "n:int32", "4,n:int64"),
]
ERRORS = [
    ("R.take(x, y)", "2,3 2:int64", "rank 1 for `x` when there is no axis"),
    ("R.take(x, x)", "2", "an integer dtype for `indices`"),
    ("R.take(x, 0, mode='wrapped')", "2", "did you mean `wrap`"),
    ("R.gather_elements(x, y)", "2,3 2:int64", "expected rank 2 for `indices`"),
    ("R.gather_elements(x, y)", "2,3 2,4:int64", "at most 3 at axis 1"),
    ("R.gather_nd(x, y)", "2,3 3:int64", "rank 3 or more for `data`"),
    ("R.gather_nd(x, y)", "2,3 1:int32", "expected int64"),
    ("R.index_tensor(x, (y, z))", "2,3 2:int64 3:int64", "cannot broadcast (2,) with (3,)"),
    ("R.index_tensor(x, (y, y))", "2 2:int64", "at most 1 tensors"),
    ("R.one_hot(x, 1.0, 0, 3)", "2:int64", "expected one dtype"),
    ("R.one_hot(x, 1, 0, 0)", "2:int64", "1 or more for `depth`"),
]
VALUES = [
    ("R.take(x, y, 1)", [noise(2, 3), [[2, 0], [-1, 1]]], lambda x, y: x[:, y]),
    ("R.take(x, 1)", [noise(3)], lambda x: x[1]),
    ("R.take(x, y, 0)", [noise(0, 3), np.zeros(0, "uint64")], np.zeros((0, 3))),
    ("R.take(x, y, mode='wrap')", [[5, 6, 7], [-4, 4, 2**62]], [7, 6, 6]),
    ("R.take(x, y, mode='clip')", [[5, 6, 7], [-1, 1, 9]], [5, 6, 7]),
    ("R.take(x, y, 1, 'nan')", [[[5.0, 6.0]], [-1, 1, 2]], [[np.nan, 6, np.nan]]),
    ("R.take(x, 2, mode='nan')", [[5.0, 6.0]], np.nan),
    (
        "R.gather_elements(x, y, -1)",
        [noise(3, 4), [[3, 0], [1, -1]]],
        lambda x, y: np.take_along_axis(x[:2], np.array(y), 1),
    ),
    ("R.gather_elements(x, y)", [noise(3, 2), np.zeros((0, 2), int)], np.zeros((0, 2))),
    ("R.gather_nd(x, y)", [noise(2, 3, 4), [[1, 2], [0, 1]]], lambda x, y: [x[1, 2], x[0, 1]]),
    ("R.gather_nd(x, y)", [noise(2, 3), [1, 2]], lambda x, y: x[1, 2]),
    ("R.gather_nd(x, y, 1)", [noise(2, 3, 4), [[2], [0]]], lambda x, y: [x[0, 2], x[1, 0]]),
    ("R.index_tensor(x, (y, z))", [noise(3, 4, 2), [[2], [0]], [3, 1, -1]], lambda x, y, z: x[y, z]),
    ("R.index_tensor(x, (y,))", [noise(3), 1], lambda x, y: x[1]),
    ("R.one_hot(x, 5, 1, 3)", [[2, -1, 3]], [[1, 1, 5], [1, 1, 1], [1, 1, 1]]),
    ("R.one_hot(x, T.float32(1), T.float32(0), 3, 0)", [[2, 0]], [[0, 1], [0, 0], [1, 0]]),
    ("R.one_hot(x, 1, 0, 2)", [1], [0, 1]),
]
FAULTS = [
    ("R.take(x, y)", [noise(3), [0, 3]], "from -3 to 2 for axis 0 of size 3, found 3"),
    ("R.take(x, y)", [noise(3), np.array([2**64 - 1], "uint64")], "found 18446744073709551615"),
    ("R.take(x, y, mode='wrap')", [noise(0), [0]], "expected no index"),
    ("R.take(x, y, mode='nan')", [[1], [0]], "expected a float dtype"),
    ("R.gather_elements(x, y, 1)", [noise(2, 3), [[-4]]], "found -4"),
    ("R.gather_nd(x, y)", [noise(2, 3), [0, 3]], "axis 1 of size 3, found 3"),
    ("R.index_tensor(x, (y,))", [noise(2), [2]], "found 2"),
]


test_type, test_error, test_value, test_fault = table_tests(TYPES, ERRORS, VALUES, FAULTS)
