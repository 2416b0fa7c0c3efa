"""One interpreter, used from several threads at once."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relaxscript as rx

MODULE = """
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def centre(a: T.handle, b: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n,), "float32")
        B = T.match_buffer(b, (n,), "float32")
        total = T.alloc_buffer((1,), "float32")
        total[0] = T.float32(0)
        for i in range(n):
            total[0] = total[0] + A[i]
        for i in range(n):
            B[i] = A[i] - total[0]

    @R.function
    def main(x: R.Tensor(("n",), "float32"), double: R.Prim("bool")):
        n = T.int64()
        if double:
            y = x + x
        else:
            y = R.negative(x)
        return R.nn.relu(R.call_tir(Module.centre, (y,), R.Tensor((n,), "float32")))
"""


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("watched", [False, True])
def test_threads_share_plans(watched):
    times = []
    callback = (lambda binding, value, seconds: times.append(seconds)) if watched else None
    interpreter = rx.Interpreter(rx.parse(MODULE), callback=callback)

    def call(number):
        # There are more sizes than plans are kept, so plans are also dropped while others read them.
        x, double = np.arange(1 + number % 50, dtype="float32") + number, number % 3 == 0
        y = x + x if double else -x
        np.testing.assert_array_equal(interpreter["main"](x, double), np.maximum(y - y.sum(), 0))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(400)))
    assert bool(times) == watched and min(times, default=0) >= 0
