import numpy as np

import relaxscript as rx


def test_a_direct_call_of_a_kernel_leaves_the_callers_array_alone():
    module = rx.parse("""
@T.prim_func
def clear(A: T.Buffer((2,), "int32")):
    A[0] = 0

@R.function(pure=False)
def main(x: R.Tensor((2,), "int32")):
    clear(x)
    return x
""")
    x = np.array([5, 6], "int32")
    assert rx.run(module, "main", x).tolist() == [0, 6]
    assert x.tolist() == [5, 6]
