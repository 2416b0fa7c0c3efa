import numpy as np
from support.op_tables import table_tests
from support.operands import noise
from support.ops import assert_close

import relaxscript as rx

TYPES = [
    (
        "R.layout_transform(x, T.index_map(lambda i: (i,)), axis_separators=[], input_axis_separators=[])",
        "3",
        "3",
    ),
    ("R.layout_transform(x, lambda i, j: (j, i))", "n,3", "3,n"),
    ("R.layout_transform(x, lambda i: (i // 4, i % 4), pad_value=2)", "10", "3,4"),
    ("R.layout_transform(x, lambda i, j: (i * 4 + j,))", "n,4", 'R.Tensor((n * 4,), "float32")'),
    ("R.layout_transform(x, lambda i: (i % 16,))", "10", "16"),
    ("R.layout_transform(x, lambda i: (i // 4, i % 4))", "?", "#2"),
]
ERRORS = [
    ("R.layout_transform(x, lambda i: (i,))", "2,3", "expected rank 1 for `x`"),
    ("R.layout_transform(x, lambda i: (i + 2,))", "3", "indices that start at 0"),
    ("R.layout_transform(x, lambda i: (i // -2,))", "3", "by a positive size"),
    ("R.layout_transform(x, lambda i: (i,), 0.5)", "3:int32", "a `pad_value` of dtype int32"),
]
VALUES = [
    ("R.layout_transform(x, lambda i, j, k: (k, i, j))", [noise(2, 3, 4)], lambda x: x.transpose(2, 0, 1)),
    ("R.layout_transform(x, lambda i, j: (j // 2, i, j % 2))", [noise(3, 4)], lambda x: [x[:, :2], x[:, 2:]]),
    ("R.layout_transform(x, lambda i, j: (j * 3 + i,))", [noise(3, 4)], lambda x: x.ravel("F")),
    ("R.layout_transform(x, lambda i: (i // 2, i % 2), 9)", [[1, 2, 3]], [[1, 2], [3, 9]]),
    ("R.layout_transform(x, lambda i: (i * 2,))", [[1, 2]], [1, 0, 2, 0]),
    ("R.layout_transform(x, lambda i: (i // 2, i % 2))", [noise(0)], np.zeros((0, 2))),
]
FAULTS = [
    ("R.layout_transform(x, lambda i: (i % 2**62,))", [noise(4, dtype="int8")], "too large for any array"),
    ("R.layout_transform(x, lambda i: (i % 2,))", [noise(4)], "several elements of shape (4,) to one place"),
]


test_type, test_error, test_value, test_fault = table_tests(TYPES, ERRORS, VALUES, FAULTS)


def test_a_map_may_use_a_dimension():
    text = """
@R.function
def main(x: R.Tensor(("m", "n"), "int64")):
    n = T.int64()
    return R.layout_transform(x, lambda i, j: (i * n + j,))
"""
    assert_close(rx.run(rx.parse(text), "main", np.arange(6).reshape(2, 3)), np.arange(6))
