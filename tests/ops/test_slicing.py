from itertools import product

import numpy as np
import pytest
from support.op_tables import table_tests
from support.operands import noise

from relaxscript import ops
from relaxscript.ir import SymVar, TensorType, Var
from relaxscript.ir.arith import dims

TYPES = [
    ("R.strided_slice(x, [0, -1], [1, 8], [8, 2], [3, -2])", "10,n,10", "3,n,3"),
    ("R.strided_slice(x, [0], [8], [2])", "n", "0"),
    ("R.strided_slice(x, [0], [1], [3])", "n", 'R.Tensor((T.min(3, n) - T.min(1, n),), "float32")'),
    ("R.strided_slice(x, [0], [1], [3], assume_inbound=True)", "n", "2"),
    ("R.strided_slice(x, [0], [1], [3])", "#2", "#2"),
    ("R.dynamic_strided_slice(x, y, y, y)", "4,4 2:int64", "#2"),
    ("R.slice_scatter(x, y, 0, 2, 1)", "n,3 2,3", "n,3"),
]
ERRORS = [
    ("R.strided_slice(x, [0], [0, 0], [1])", "4", "expected 1 in `begin`"),
    ("R.strided_slice(x, [0], [0], [1], [0])", "4", "strides other than 0"),
    ("R.strided_slice(x, [0], [0.5], [1])", "4", "a tuple of integers for `begin`"),
    ("R.strided_slice(x, [1], [0], [1])", "4", "from -1 to 0"),
    ("R.strided_slice(x, [0], [0], [9], assume_inbound=True)", "4", "a slice within 4"),
    ("R.strided_slice(x, [0], [1], [-1], assume_inbound=True)", "4", "no negative index"),
    ("R.dynamic_strided_slice(x, y, y, y)", "4,4 3:int64", "expected shape (2,) for `begin`"),
    ("R.dynamic_strided_slice(x, y, y, y)", "4,4 2:int32", "expected int64"),
    ("R.slice_scatter(x, y, 0, 3, 1)", "4 2", "found 3 in `input_tensor` and 2 in `src`"),
    ("R.slice_scatter(x, y, 0, 2, 0)", "4 2", "1 or more for `step`"),
]
VALUES = [
    ("R.strided_slice(x, [0], [-1], [0], [-1], True)", [noise(5)], []),
    ("R.strided_slice(x, [1, 0], [-1, 1], [-9, 9], [-2, 1])", [noise(3, 5)], lambda x: x[1:, ::-2]),
    ("R.strided_slice(x, [0], [3], [1])", [noise(5)], []),
    ("R.strided_slice(x, [0], [2], [-1], [-1], True)", [noise(5)], lambda x: x[2::-1]),
    ("R.strided_slice(x, [0], [-9223372036854775808], [9223372036854775807])", [noise(5)], lambda x: x),
    ("R.strided_slice(x, [], [], [])", [noise()], lambda x: x),
    (
        "R.dynamic_strided_slice(x, y, z, w)",
        [noise(4, 5), [1, -1], [9, 0], [2, -1]],
        lambda x, *_: x[1::2, :0:-1],
    ),
    ("R.slice_scatter(x, y, 1, 5, 2, axis=-1)", [np.zeros((1, 5), int), [[7, 8]]], [[0, 7, 0, 8, 0]]),
    ("R.slice_scatter(x, y, 2, 2, 1)", [noise(3), noise(0)], lambda x, y: x),
]
FAULTS = [
    ("R.dynamic_strided_slice(x, y, y, y)", [noise(4), [0]], "strides other than 0"),
]


test_type, test_error, test_value, test_fault = table_tests(TYPES, ERRORS, VALUES, FAULTS)


@pytest.mark.parametrize("stride", [1, 2, -1, -3])
def test_a_symbolic_length_is_that_of_the_slice(stride):
    n, begin, end = SymVar("n"), SymVar("begin"), SymVar("end")
    for start, stop in product(
        [-(2**63), -7, -2, 0, 3, 2**63 - 1, begin], [-(2**63), -1, 0, 4, 2**63 - 1, end]
    ):
        call = ops.get("strided_slice")(Var("x", TensorType([n], "int8")), [0], [start], [stop], [stride])
        (length,) = call.op.infer(call.args, call.attrs).dims
        for size, first, last in product([1, 5], [-2, 1], [-3, 6]):
            values = {n: size, begin: first, end: last}
            bounds = [dims.evaluate(bound, values) for bound in (start, stop)]
            assert max(dims.evaluate(length, values), 0) == len(range(size)[slice(*bounds, stride)])
