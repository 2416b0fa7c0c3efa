"""Reads outside a buffer that TVM's own kernels make, and that cannot change a compiled result."""

import numpy as np
import pytest
from support.kernel_text import kernel

import relaxscript as rx


def run(body):
    module, a, b = rx.parse(kernel(body)), np.arange(8, dtype="float32"), np.zeros(2, "float32")
    rx.run(module, next(iter(module.functions)), a, b)
    return b.tolist()


ONE = 'scale_O = T.alloc_buffer((1,), "float32")\nscale_O[0] = A[3]\nfor i in range(2):\n    '
PADDED = "for i in range(32):\n    if A[i] > 0:\n        if i < 2:\n            B[i] = A[i]"


def test_the_scale_of_tvms_prefill_is_read_whatever_the_index():
    assert run(ONE + "B[i] = scale_O[i]") == [3, 3]


def test_a_condition_is_not_read_where_it_guards_nothing():
    assert run(PADDED) == [0, 1]


@pytest.mark.parametrize(
    "body",
    [
        ONE.replace("scale_O", "s") + "B[i] = s[i]",
        ONE.replace("scale_O", "s") + "s[0] = A[i]\n    B[i] = s[i]",
        ONE + "B[i] = scale_O[i + 1]",
        ONE + "scale_O[i] = A[i]\nB[0] = scale_O[0]",
        PADDED + "\n        B[0] = A[0]",
    ],
)
def test_other_accesses_stay_errors(body):
    with pytest.raises(rx.Error, match="is out of range for axis 0"):
        run(body)


def test_an_allocation_may_repeat_the_pointer_of_its_description():
    body = """
    with T.sblock("copy"):
        count = T.Buffer((1,), "int32")
        T.reads(A[0 : count[0]])
        T.writes(B[0])
        count = T.sblock_alloc_buffer((1,), "int32", data=count.data)
        count[0] = 3
        B[0] = A[count[0] - 1]
    """
    module, b = rx.parse(kernel(body, flags="(s_tir=True)")), np.zeros(2, "float32")
    rx.run(module, "f", np.arange(8, dtype="float32"), b)
    assert b.tolist() == [2, 0]
