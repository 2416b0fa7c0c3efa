import ml_dtypes
import numpy as np
from support.op_tables import table_tests
from support.operands import noise

REPEATED = [[1.0, 2.0, 3.0], [1, 1, -1], [4.0, 6.0, 1.0]]

TYPES = [
    ("R.scatter_elements(x, y, z)", "n,4 2,2:int64 2,2", "n,4"),
    ("R.scatter_elements(x, y, z)", "? 2,2:int64 2,2", "?"),
    ("R.scatter_nd(x, y, z)", "n,4 2,1:int64 2,4", "n,4"),
    ("R.index_put(x, (y, y), z)", "#2 2:int64 2", "#2"),
]
ERRORS = [
    ("R.scatter_elements(x, y, z)", "4 2:int64 3", "found 2 in `indices` and 3 in `updates`"),
    ("R.scatter_elements(x, y, z)", "4 2:int64 2:int8", "expected one dtype"),
    ("R.scatter_elements(x, x, x)", "4", "an integer dtype"),
    ("R.scatter_nd(x, y, z)", "4,4 2,1:int64 2", "expected shape (2, 4) for `updates`"),
    ("R.scatter_nd(x, y, z)", "4 2,2:int64 2", "length 1 or less"),
    ("R.index_put(x, (y,), z)", "4,4 2:int64 2", "expected 2 tensors of indices"),
]
VALUES = [
    ("R.index_put(x, y, z)", REPEATED, [1, 6, 1]),
    ("R.scatter_elements(x, y, z)", REPEATED, [1, 6, 1]),
    ("R.scatter_elements(x, y, z, 0, 'add')", REPEATED, [1, 12, 4]),
    ("R.scatter_elements(x, y, z, 0, 'mul')", REPEATED, [1, 48, 3]),
    ("R.scatter_elements(x, y, z, 0, 'min')", REPEATED, [1, 2, 1]),
    ("R.scatter_elements(x, y, z, 0, 'max')", REPEATED, [1, 6, 3]),
    ("R.scatter_elements(x, y, z, 0, 'mean')", REPEATED, [1, 4.5, 2]),
    ("R.scatter_elements(x, y, z, 0, 'mean')", [noise(2), np.zeros(0, int), noise(0)], lambda x, *_: x),
    ("R.scatter_elements(x, y, z)", [np.zeros((2, 3), int), [[1, 0]], [[7, 8]]], [[0, 8, 0], [7, 0, 0]]),
    (
        "R.scatter_elements(R.permute_dims(x), y, z, 1)",
        [[[1, 2], [3, 4]], [[1], [0]], [[7], [8]]],
        [[1, 7], [8, 4]],
    ),
    (
        "R.scatter_elements(x, y, z, 0, 'add')",
        [np.zeros(1, ml_dtypes.bfloat16), [0] * 512, np.ones(512, ml_dtypes.bfloat16)],
        [512],
    ),
    ("R.scatter_nd(x, y, z)", [np.zeros((2, 2), int), [[1, 0], [0, 1]], [7, 8]], [[0, 8], [7, 0]]),
    ("R.scatter_nd(x, y, z, 'add')", [np.ones((2, 2), int), [[1], [1]], [[1, 2], [3, 4]]], [[1, 1], [5, 7]]),
    ("R.scatter_nd(x, y, z)", [noise(), np.zeros(0, int), noise(seed=1)], lambda x, y, z: z),
    (
        "R.index_put(x, (y, z), w)",
        [np.zeros((2, 2), int), [[0], [1]], [1, 0], [[1, 2], [3, 4]]],
        [[2, 1], [4, 3]],
    ),
    ("R.index_put(x, (y,), z, True)", [[1, 1], [0, 0, -1], 5], [11, 6]),
]
FAULTS = [
    ("R.scatter_elements(x, y, z, 0, 'sum')", REPEATED, 'found "sum"'),
    (
        "R.index_put(x, (y, z), w)",
        [noise(3, 3), [0, 1], [0, 1, 2], noise(3)],
        "cannot broadcast (2,) with (3,)",
    ),
    ("R.scatter_elements(x, y, z)", [noise(3), [3], noise(1)], "from -3 to 2 for axis 0 of size 3, found 3"),
    ("R.scatter_nd(x, y, z)", [noise(3), [[-4]], noise(1)], "found -4"),
    ("R.index_put(x, (y,), z)", [noise(3), [0, 1, 2], noise(2)], "indices of shape (3,), found shape (2,)"),
]


test_type, test_error, test_value, test_fault = table_tests(TYPES, ERRORS, VALUES, FAULTS)
