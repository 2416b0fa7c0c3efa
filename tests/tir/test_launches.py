"""A host function that launches device kernels, as `SplitHostDevice` leaves it."""

import numpy as np
import pytest

import relaxscript as rx

LAUNCH = (
    'T.call_ffi_kernel("reverse", A.data, B.data, n, n // 8, 8, 64, '
    'launch_params=["blockIdx.x", "threadIdx.x", "tirx.use_dyn_shared_memory"], ret_ty="int32")'
)
# Reverses each 8 elements, through the second half of a merged pool of shared memory.
MODULE = f"""
@I.ir_module
class Module:
    @T.prim_func
    def main(a: T.handle, b: T.handle):
        n = T.int32()
        A = T.match_buffer(a, (n,))
        B = T.match_buffer(b, (n,))
        {LAUNCH}
        B[0] = B[0] + 100

    @T.prim_func
    def reverse(a: T.handle("float32", "global"), b: T.handle("float32", "global"), n: T.int32):
        T.func_attr({{"tirx.is_global_func": True, "tirx.kernel_launch_params": ["blockIdx.x"]}})
        size = T.int32()
        A = T.decl_buffer((size,), data=a)
        B = T.decl_buffer((size,), data=b)
        with T.launch_thread("blockIdx.x", n // 8) as block:
            pool = T.alloc_buffer((64,), "uint8", scope="shared.dyn")
            S = T.decl_buffer((8,), data=pool.data, scope="shared.dyn")
            x = T.launch_thread("threadIdx.x", 8)
            S[x + 8] = A[block * 8 + x]
            T.tvm_storage_sync("shared.dyn")
            B[block * 8 + x] = S[15 - x]
"""


def run(text, n=24):
    a, b = np.arange(n, dtype="float32"), np.zeros(n, "float32")
    rx.run(rx.parse(text), "main", a, b)
    return b


@pytest.mark.parametrize("n", [8, 24])
@pytest.mark.parametrize(
    "launch",
    [LAUNCH, "Module.reverse(A.data, B.data, n)", 'T.call_packed("reverse", A.data, B.data, n, n // 8)'],
)
def test_a_host_function_launches_a_kernel(launch, n):
    want = np.arange(n).reshape(-1, 8)[:, ::-1].flatten()
    want[0] += 100
    np.testing.assert_array_equal(run(MODULE.replace(LAUNCH, launch), n), want)


def test_the_host_decides_the_grid():
    found = run(MODULE.replace("n, n // 8, 8, 64", "n, 2, 8, 64"))
    assert found[15] == 8 and not found[16:].any()


@pytest.mark.parametrize(
    ("old", "new", "code", "place", "message"),
    [
        (
            'T.tvm_storage_sync("shared.dyn")',
            "",
            "race",
            "B[block",
            "while thread (threadIdx.x = 7) writes it",
        ),
        ("8, 64, ", "8, 60, ", "index-out-of-range", "S[x + 8]", "index 15 is out of range"),
        ("n // 8, 8, 64", "n // 8 + 1, 8, 64", "index-out-of-range", "S[x + 8]", "index 24 is out of range"),
        (
            "n // 8, 8, 64",
            "n // 8, 4, 64",
            "undefined-value",
            "B[block",
            "`S[15]` is read before it is written",
        ),
        (
            "8, 64, ",
            "8, ",
            "bad-argument",
            "T.call_ffi",
            "takes 3 arguments and 3 launch parameters, found 5",
        ),
        ('("reverse"', '("missing"', "cannot-run", "T.call_ffi", "`missing`"),
    ],
)
def test_a_wrong_launch_is_reported(old, new, code, place, message):
    with pytest.raises(rx.Error) as caught:
        run(MODULE.replace(old, new))
    found = caught.value.diagnostics[0]
    assert (found.code, found.span.text[: len(place)]) == (code, place)
    assert message in found.message


def test_local_memory_is_a_threads_own_in_each_launch():
    text = """
@T.prim_func
def main(A: T.Buffer((8,)), B: T.Buffer((8,))):
    own = T.alloc_local((1,))
    for i in range(2):
        x = T.launch_thread("threadIdx.x", 4 << i)
        own[0] = A[x]
        B[x] = B[x] + own[0]
"""
    assert run(text, 8).tolist() == [0, 2, 4, 6, 4, 5, 6, 7]


def test_the_threads_of_a_device_kernel_share_what_the_host_passes():
    text = """
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((8,)), B: T.Buffer((8,))):
        own = T.alloc_local((1,))
        T.call_ffi_kernel("kernel", own.data, B.data, 8, launch_params=["threadIdx.x"])

    @T.prim_func
    def kernel(p: T.handle("float32", "local"), b: T.handle("float32", "global")):
        own = T.decl_buffer((1,), data=p, scope="local")
        B = T.decl_buffer((8,), data=b)
        x = T.launch_thread("threadIdx.x", 8)
        own[0] = T.Cast("float32", x)
        B[x] = own[0]
"""
    with pytest.raises(rx.Error, match=r"write different values to `own\[0\]`"):
        run(text, 8)


def test_a_thread_that_a_pragma_mentions_is_known_by_its_name():
    text = """
@T.prim_func
def main(A: T.Buffer((8,)), B: T.Buffer((8,))):
    blockIdx_y = T.int64()
    T.attr(blockIdx_y, "pragma_unroll_explicit", 1)
    T.launch_thread(blockIdx_y, T.int64(8))
    B[blockIdx_y] = A[7 - blockIdx_y]
"""
    printed = rx.parse(text).script()
    assert 'T.launch_thread("blockIdx.y", T.int64(8))' in printed
    assert rx.parse(printed).script() == printed
    assert run(text, 8).tolist() == run(printed, 8).tolist() == [*range(7, -1, -1)]
