"""What kernels compute, what they refuse, and which NumPy operations they become."""

import math
import textwrap
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import relaxscript as rx
from relaxscript.interpreter.tir import Kernel, schedule, tiling

RANDOM = np.random.default_rng(0)
F, I32 = np.float32, np.int32


def source(body, **arrays):
    """A kernel with a buffer like each array. Its body starts on line 3."""
    params = ", ".join(f'{name}: T.Buffer({x.shape}, "{x.dtype}")' for name, x in arrays.items())
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return f"@T.prim_func(s_tir=True)\ndef main({params}):\n{body}\n"


def run(body, **arrays):
    """The last array, after the kernel has run."""
    rx.run(rx.parse(source(body, **arrays)), "main", *arrays.values())
    return list(arrays.values())[-1]


def normal(*shape, dtype=F):
    return RANDOM.standard_normal(shape).astype(dtype)


def failure(function, *args, **keywords):
    with pytest.raises(rx.Error) as caught:
        function(*args, **keywords)
    (found,) = caught.value.diagnostics
    return found.code, found.line, found.message


@pytest.fixture
def no_serial_loops(monkeypatch):
    def refuse(loop, body):
        raise AssertionError(f"a loop of {loop.extent} runs in order")

    monkeypatch.setattr(schedule, "serially", refuse)


NAN, INF = math.nan, math.inf
# An expression of `a` and `b`, their dtype, their values, and the result's dtype and values.
OPERATIONS = [
    ("T.Div(a, b)", "int32", [7, -7, 7], [2, 2, -2], "int32", [3, -3, -3]),
    ("T.truncmod(a, b)", "int32", [7, -7, 7], [2, 2, -2], "int32", [1, -1, 1]),
    ("a // b", "int32", [7, -7, 7], [2, 2, -2], "int32", [3, -4, -4]),
    ("a % b", "int64", [7, -7, 7], [2, 2, -2], "int64", [1, 1, -1]),
    ("a // b", "float32", [1, -7], [0.1, 2], "float32", [10, -4]),
    ("a * b", "int8", [100, -128], [2, -1], "int8", [-56, -128]),
    ("a - b", "uint8", [0, 5], [1, 2], "uint8", [255, 3]),
    ("a + b", "uint64", [2**64 - 1, 2**63], [2, 1], "uint64", [1, 2**63 + 1]),
    ("a >> b", "int32", [-8, 8], [1, 3], "int32", [-4, 1]),
    ("a << b", "int32", [1, 3], [31, 1], "int32", [-(2**31), 6]),
    ("(a & b) | (~a ^ b)", "int16", [12, 0], [10, 0], "int16", [-7, -1]),
    ("T.popcount(a)", "uint32", [2**32 - 1, 5], [0, 0], "uint32", [32, 2]),
    ("T.clz(a)", "int64", [1, -1, 0], [0, 0, 0], "int32", [63, 0, 64]),
    ("T.q_multiply_shift(a, b, 31, -1)", "uint64", [101, 8], [2**30, 2**30], "int32", [25, 2]),
    ("T.q_multiply_shift(a, b, 31, -1)", "int32", [101, -100], [2**30, 2**30], "int32", [25, -25]),
    ('T.Cast("int32", a)', "float32", [2.9, -2.9], [0, 0], "int32", [2, -2]),
    ('T.Cast("uint8", a)', "int32", [300, -1], [0, 0], "uint8", [44, 255]),
    ('T.Cast("bool", a)', "float32", [0.5, 0, NAN], [0, 0, 0], "bool", [1, 0, 1]),
    ('T.Cast("bfloat16", a)', "float16", [1.001, 3], [0, 0], "bfloat16", [1, 3]),
    ('T.reinterpret("uint32", a)', "float32", [1, -0.0], [0, 0], "uint32", [0x3F800000, 2**31]),
    ("T.round(a)", "float32", [0.5, 1.5, -2.5], [0, 0, 0], "float32", [0, 2, -2]),
    ("T.max(a, b)", "float32", [NAN, 1, 1], [0, NAN, 2], "float32", [NAN, NAN, 2]),
    ("T.min(a, b)", "bfloat16", [NAN, 1, 1], [0, NAN, 2], "bfloat16", [NAN, NAN, 1]),
    ("a / b", "float32", [1, 0], [0, 0], "float32", [INF, NAN]),
    ("(a + b) - a", "float16", [2048, 1], [1, 1], "float16", [0, 1]),
    ("T.erf(a) + T.sigmoid(b)", "float32", [1, 0], [0, 1], "float32", [1.3427008, 0.7310586]),
    ("T.rsqrt(a) * T.exp10(b)", "float64", [4, 1], [2, 0], "float64", [50, 1]),
    ("T.pow(a, b) + T.fmod(a, b)", "float16", [-3, 2], [2, 3], "float16", [8, 10]),
    ('T.call_pure_extern("float32", "hypotf", a, b)', "float32", [3, 5], [4, 12], "float32", [5, 13]),
    ('T.call_pure_extern("float32", "__fdiv_rn", a, b)', "float32", [3, 1], [2, 0], "float32", [1.5, INF]),
    ('T.call_pure_extern("float32", "__fmaf_rn", a, b, a)', "float32", [3, 1], [2, 0], "float32", [9, 1]),
    ('T.call_pure_extern("float32", "__exp10f", a)', "float32", [2, 0], [0, 0], "float32", [100, 1]),
    ('T.call_pure_extern("float32", "fmaxf", a, b)', "float32", [NAN, 1], [2, 0], "float32", [2, 1]),
    ('T.call_pure_extern("float32", "roundf", a)', "float32", [2.5, -0.5], [0, 0], "float32", [3, -1]),
    ('T.call_pure_extern("float16", "hsqrt", a)', "float16", [4, 9], [0, 0], "float16", [2, 3]),
    ('T.call_pure_extern("int32", "__popcll", a)', "int64", [7, -1], [0, 0], "int32", [3, 64]),
    ("T.isnan(a) or T.isinf(b)", "float32", [NAN, 0, 0], [0, -INF, 0], "bool", [1, 1, 0]),
    ("not a and b or a == b", "bool", [0, 1, 1], [1, 0, 1], "bool", [1, 0, 1]),
    ("T.if_then_else(b != 0, a // b, -1)", "int32", [4, 4], [0, 2], "int32", [-1, 2]),
    ("i * 1073741824 * 2", "int32", [0, 0, 0], [0, 0, 0], "int32", [0, -(2**31), 0]),
]


def array(values, dtype):
    return np.array(values, getattr(ml_dtypes, dtype, dtype))


@pytest.mark.parametrize(("expression", "dtype", "a", "b", "result", "expected"), OPERATIONS)
@pytest.mark.parametrize("one_by_one", [False, True])
def test_operations_mean_what_they_do_in_c(expression, dtype, a, b, result, expected, one_by_one):
    # A `return` keeps a loop in order.
    body = f"""
        for i in range({len(a)}):
            a: T.let[T.{dtype}] = A[i]
            b: T.let[T.{dtype}] = B[i]
            C[i] = {expression}
            if {"N[i] < 0" if one_by_one else "False"}:
                return 0
    """
    arrays = {"A": array(a, dtype), "B": array(b, dtype), "N": np.zeros(len(a), I32)}
    found, expected = run(body, **arrays, C=array([0] * len(a), result)), array(expected, result)
    if "float" in result:
        np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=1e-6)
    else:
        np.testing.assert_array_equal(found, expected)


def reduction(grid, kinds, target, start, update):
    names = [f"v{name}" for name in "abcdefg"[: len(kinds)]]
    loops = ", ".join(name[1] for name in names)
    return f"""
        for {loops} in T.grid{grid}:
            with T.sblock("block"):
                {", ".join(names)} = T.axis.remap("{kinds}", [{loops}])
                with T.init():
                    {target} = {start}
                {target} = {update.replace("@", target)}
    """


def windows(x, size, axes):
    return np.lib.stride_tricks.sliding_window_view(x, size, axes)


X, W = normal(6, 21, 21), normal(12, 6, 3, 3)
M, N = normal(40, 30), normal(30, 50)
BYTES = RANDOM.integers(-128, 128, (64, 300)).astype(np.int8)
CONVOLUTION = (12, 10, 10, 6, 3, 3), "SSSRRR", "C[va, vb, vc]", "0.0"
# A body, its inputs `A` and `B`, and what `C` must be.
NESTS = {
    "matmul": (reduction((40, 50, 30), "SSR", "C[va, vb]", "0.0", "@ + A[va, vc] * B[vc, vb]"), M, N, M @ N),
    "transposed, scaled and from one": (
        reduction((30, 50, 40), "RSS", "C[vb, vc]", "1.0", "A[vc, va] * 2.0 * B[va, vb] + @"),
        *(M, N, 1 + 2 * (M @ N).T),
    ),
    "batched": (
        reduction((6, 21, 21, 21), "SSSR", "C[va, vb, vc]", "0.0", "@ + A[va, vb, vd] * B[va, vc, vd]"),
        *(X, X, X @ X.swapaxes(1, 2)),
    ),
    "quantised": (
        reduction((64, 64, 300), "SSR", "C[va, vb]", "0", "@ + T.int32(A[va, vc]) * T.int32(B[vb, vc])"),
        *(BYTES, BYTES, BYTES.astype(I32) @ BYTES.T.astype(I32)),
    ),
    "convolution": (
        reduction(*CONVOLUTION, "@ + A[vd, vb * 2 + ve, vc * 2 + vf] * B[va, vd, ve, vf]"),
        *(X, W, np.einsum("cyxij,fcij->fyx", windows(X, (3, 3), (1, 2))[:, ::2, ::2], W)),
    ),
    "grouped": (
        reduction(
            (12, 19, 2, 3),
            "SSRR",
            "C[va, vb]",
            "0.0",
            "@ + A[va // 4 * 2 + vc, 0, vb + vd] * B[va, vc, 0, vd]",
        ),
        X,
        W,
        np.einsum(
            "gcxj,gfcj->gfx", windows(X[:, 0], 3, 1).reshape(3, 2, 19, 3), W[:, :2, 0].reshape(3, 4, 2, 3)
        ).reshape(12, 19),
    ),
    "depthwise": (
        reduction(
            (6, 19, 19, 3, 3),
            "SSSRR",
            "C[va, vb, vc]",
            "0.0",
            "@ + A[va, vb + vd, vc + ve] * B[0, va, vd, ve]",
        ),
        *(X, W, np.einsum("cyxij,cij->cyx", windows(X, (3, 3), (1, 2)), W[0])),
    ),
    "pool": (
        reduction((6, 19, 19, 3, 3), "SSSRR", "C[va, vb, vc]", "-9.0", "T.max(@, A[va, vb + vd, vc + ve])"),
        *(X, W, windows(X, (3, 3), (1, 2)).max((3, 4))),
    ),
    "product": (reduction((3, 30), "RS", "C[vb]", "1.0", "@ * A[va, vb]"), M, N, M[:3].prod(0)),
    "split with a guard": (
        """
        for i0, k0, i1, j, k1 in T.grid(3, 4, 16, 50, 8):
            with T.sblock("block"):
                i = T.axis.spatial(40, i0 * 16 + i1)
                k = T.axis.reduce(30, k0 * 8 + k1)
                vj = T.axis.spatial(50, j)
                T.where(i0 * 16 + i1 < 40 and k0 * 8 + k1 < 30)
                with T.init():
                    C[i, vj] = 0.0
                C[i, vj] = C[i, vj] + A[i, k] * B[k, vj]
        """,
        *(M, N, M @ N),
    ),
    "padding": (
        """
        for i, j in T.grid(44, 33):
            C[i, j] = T.if_then_else(1 <= i and i < 41 and 3 <= j, A[i - 1, j - 3], T.float32(7))
        """,
        *(M, N, np.pad(M, ((1, 3), (3, 0)), constant_values=7)),
    ),
    "reshape": (
        "for i, j in T.grid(48, 25):\n    C[i, j] = A[(i * 25 + j) // 30, (i * 25 + j) % 30]",
        *(M, N, M.reshape(48, 25)),
    ),
    "fused transpose": ("for f in range(1200):\n    C[f // 40, f % 40] = A[f % 40, f // 40]", M, N, M.T),
    "transpose in blocks": (
        "for i, j in T.grid(300, 256):\n    C[j, i] = A[i, j]",
        *(wide := normal(300, 256), N, wide.T),
    ),
    "gather": (
        "for i, j in T.grid(3, 30):\n    C[i, j] = A[B[i], j]",
        *(M, np.array([7, 0, 7], I32), M[[7, 0, 7]]),
    ),
    "last write wins": (
        "for i in range(3):\n    C[B[i]] = A[0, i]",
        *(M, np.array([1, 0, 1], I32), M[0, [1, 2]]),
    ),
    "histogram": (
        "for i, j in T.grid(64, 300):\n    C[T.int32(A[i, j]) + 128] += 1",
        *(BYTES, N, np.bincount(BYTES.ravel().astype(int) + 128).astype(I32)),
    ),
    "running total": (
        """
        for i in range(40):
            C[i, 0] = A[i, 0]
            for k in range(1, 30):
                C[i, k] = C[i, k - 1] + A[i, k]
        """,
        *(M, N, M.cumsum(1)),
    ),
    "triangle": (
        "for i in range(30):\n    for k in range(i):\n        C[i] += A[i, k]",
        *(M, N, np.tril(M[:30], -1).sum(1)),
    ),
    "extents that are data": (
        "for i in range(3):\n    for k in range(B[i], B[i + 1]):\n        C[i] += A[0, k]",
        *(M, np.array([0, 4, 4, 30], I32), np.array([M[0, :4].sum(), 0, M[0, 4:].sum()], F)),
    ),
    "binary search": (
        """
        for i in range(50):
            ends = T.alloc_buffer((2,), "int32", scope="local")
            ends[0] = 0
            ends[1] = 30
            while ends[0] < ends[1]:
                middle: T.let[T.int32] = (ends[0] + ends[1]) // 2
                if A[middle] < B[0, i]:
                    ends[0] = middle + 1
                else:
                    ends[1] = middle
            C[i] = ends[0]
        """,
        *(np.sort(M[0]), N, np.searchsorted(np.sort(M[0]), N[0]).astype(I32)),
    ),
    "views": (
        """
        flat = T.decl_buffer((100,), "float32", data=A.data, elem_offset=30)
        for i in range(4):
            with T.sblock("tile"):
                v = T.axis.spatial(4, i)
                tile = T.match_buffer(C[v, 2:7], (5,))
                for j in range(5):
                    tile[j] = flat[v * 5 + j]
        """,
        *(M, N, np.pad(M[1, :20].reshape(4, 5), ((0, 0), (2, 0)))),
    ),
    "view in another dtype": (
        'bits = T.decl_buffer((8,), "uint8", data=A.data)\nfor i in range(8):\n    C[i] = bits[i]',
        *(M, N, M[0, :2].view(np.uint8)),
    ),
    "reinterpreted lanes": (
        'for i in range(3):\n    C[i * 2 : i * 2 + 2] = T.reinterpret("uint16x2", A[0, i])',
        *(M, N, M[0, :3].view(np.uint16)),
    ),
    "vectors": (
        """
        quads = T.decl_buffer((300,), "float32x4", data=A.data)
        for i in range(5):
            C[T.Ramp(i * 4, 1, 4)] = quads[i] * T.Broadcast(B[0, i], 4) + B[1, T.Ramp(i, 2, 4)]
        """,
        *(M, N, M[0, :20] * N[0, :5].repeat(4) + N[1, np.add.outer(range(5), range(0, 8, 2)).ravel()]),
    ),
    "lanes read before they write": (
        "C[0:4] = A[0, 0:4]\nC[1:5] = C[0:4]\nC[0:2] = T.Shuffle([C[0:4]], [3, 0])",
        *(M, N, M[0, [2, 0, 1, 2, 3]]),
    ),
}


@pytest.mark.parametrize("name", NESTS)
def test_nests_run_without_a_loop(name, no_serial_loops):
    body, a, b, expected = NESTS[name]
    found = run(body, A=a, B=b, C=np.zeros(expected.shape, expected.dtype))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "name", ["matmul", "batched", "convolution", "grouped", "depthwise", "split with a guard"]
)
def test_sums_of_products_reach_blas(name, monkeypatch):
    calls, matmul = [], np.matmul
    monkeypatch.setattr(np, "matmul", lambda *args: calls.append(1) or matmul(*args))
    body, a, b, expected = NESTS[name]
    run(body, A=a, B=b, C=np.zeros(expected.shape, expected.dtype))
    assert 1 <= len(calls) <= 4


ARGMAX = """
    best = T.alloc_buffer((3,), "float32")
    for i, k in T.grid(3, 4):
        with T.sblock("block"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                C[vi] = -1
                best[vi] = T.min_value("float32")
            x: T.let[T.float32] = A[vi, vk]
            place: T.let[T.int32] = T.Select(best[vi] > x or best[vi] == x and C[vi] {} vk, C[vi], vk)
            value: T.let[T.float32] = T.Select(best[vi] > x, best[vi], x)
            C[vi] = place
            best[vi] = value
"""


@pytest.mark.parametrize(("tie", "expected"), [("<", [1, 3, -1]), (">", [3, 3, -1])])
def test_argmax_keeps_its_ties_and_its_order_after_a_nan(tie, expected):
    values = np.array([[1, 5, 2, 5], [9, NAN, 1, 2], [-INF] * 4], F)
    assert run(ARGMAX.format(tie), A=values, C=np.zeros(3, I32)).tolist() == expected


def test_a_real_dependence_runs_in_order_whatever_the_block_claims():
    body = """
        for i in range(2, 12):
            with T.sblock("block"):
                v = T.axis.spatial(12, i)
                T.reads()
                T.writes()
                C[v] = C[v - 1] + C[v - 2]
    """
    assert run(body, C=np.ones(12, I32))[-3:].tolist() == [55, 89, 144]


@pytest.mark.parametrize(("dtype", "limit"), [("float16", 2048), ("bfloat16", 256)])
@pytest.mark.parametrize("term", ["A[vb]", "A[vb] * A[vb]"])
def test_a_narrow_accumulator_rounds_at_each_step(dtype, term, limit):
    body = reduction((2, 4096), "SR", "C[va]", f"T.{dtype}(0)", f"@ + {term}")
    assert run(body, A=array([1] * 4096, dtype), C=array([7, 7], dtype)).tolist() == [limit, limit]


@pytest.mark.parametrize(
    "statement",
    [
        "C[i] = C[i] + A[i, k * 8 + j]",
        "C[i] = C[i] - A[i, k * 8 + j] * A[0, j]",
        "C[i] = C[i] + A[i, k] + A[i, j]",
        "C[(i + j) % 3] = A[i, k] + C[(i + j) % 3]",
        "if k * 8 + j < 75 and j > 0: C[i] = C[i] + A[i, k * 8 + j]",
    ],
)
def test_float16_sums_keep_the_order_of_the_text(statement, monkeypatch):
    monkeypatch.setattr(tiling, "CHUNK", 50)
    a, expected = normal(3, 80, dtype=np.float16), np.zeros(3, np.float16)
    for i, k, j in np.ndindex(3, 10, 8):
        exec(statement, {"A": a, "C": expected, "i": i, "k": k, "j": j})
    body = "for i, k, j in T.grid(3, 10, 8):\n " + statement.replace(": ", ":\n  ")
    assert run(body, A=a, C=np.zeros(3, np.float16)).tolist() == expected.tolist()


def test_a_float16_sum_overflows_on_the_way(no_serial_loops):
    a = np.array([60000, 60000, -60000], np.float16)
    assert run("for k in range(3):\n C[0] += A[k]", A=a, C=np.zeros(1, np.float16)).tolist() == [INF]


def test_a_float16_running_total_rounds_at_each_step(no_serial_loops):
    body = "for k in range(1, 3000):\n C[k] = C[k - 1] + T.float16(1)"
    assert run(body, C=np.zeros(3000, np.float16))[-1] == 2048


def test_temporaries_stay_small():
    body = "for i, j in T.grid(3000, 3000):\n    C[i] += T.exp(A[i] - A[j])"
    a, c = normal(3000), np.zeros(3000, F)
    tracemalloc.start()
    run(body, A=a, C=c)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(c, np.exp(a) * np.exp(-a).sum(), rtol=1e-4)
    assert peak < 8e6


def test_reads_that_a_select_discards_are_guarded():
    body = """
        rows = T.alloc_buffer((4,), "int32")
        for i in range(4):
            rows[i] = A[A[i]]
        for i in range(4):
            C[i] = T.Select(A[i] < 4, rows[i], -1)
    """
    assert run(body, A=np.array([1, 9, 0, 2], I32), C=np.zeros(4, I32)).tolist() == [9, -1, 1, 0]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ('sort", A, C, -1, True', [[1, 3, 3, 9], [5, 6, 7, 8]]),
        ('argsort", A, C, 1, False', [[3, 1, 2, 0], [0, 3, 2, 1]]),
        ('argsort_nms", A, N, C, 1, False', [[1, 2, 0, 3], [0, 1, 2, 3]]),
        ('topk", A, C, 1, 0, "values", False', [[8, 5, 6, 9]]),
        ('topk", A, C, 2, 1, "indices", True', [[0, 1], [1, 2]]),
    ],
)
def test_the_sorting_functions_of_tvms_runtime(call, expected):
    a, counts = np.array([[1, 3, 3, 9], [8, 5, 6, 7]], I32), np.array([3, 0], I32)
    found = run(
        f'T.call_packed("tvm.contrib.sort.{call})', A=a, N=counts, C=np.zeros(np.shape(expected), I32)
    )
    assert found.tolist() == expected


RANGE = "index-out-of-range"
ERRORS = [
    ('T.call_packed("my.function", A)', "cannot-run", 3, "cannot run 'my.function'"),
    ('T.call_packed("tvm.contrib.sort.sort", A)', "bad-argument", 3, "these arguments do not fit"),
    ("for i in T.serial(0, 4, step=A[0]):\n C[0, i] = 1", "bad-argument", 3, "expected a loop step above 0"),
    ("for i in range(5):\n C[0, i] = 1", RANGE, 4, "index 4 is out of range for axis 1 of `C`, of size 4"),
    ("for i in range(4):\n C[0, i] = A[i - 1]", RANGE, 4, "index -1 is out of range for axis 0 of `A`"),
    ("for i in range(4):\n C[0, i] = A[A[i]]", RANGE, 4, "index 9 is out of range for axis 0 of `A`"),
    ("for i in range(4):\n C[A[i], 0] += 1", RANGE, 4, "index 9 is out of range for axis 0 of `C`"),
    ("for i in range(4):\n if i > 1:\n  C[0, i] = A[i + 1]", RANGE, 5, "index 4 is out of range"),
    ("for i in range(4):\n C[0, i + 1] = C[0, i] * C[0, i]", RANGE, 4, "index 4 is out of range"),
    ("x: T.let[T.int32] = A[7]\nC[0, 0] = x", RANGE, 3, "index 7 is out of range"),
    (
        'V = T.decl_buffer((8,), "int32", data=A.data)\nC[0, 0] = V[6]',
        RANGE,
        4,
        "the memory of `V`, of size 4",
    ),
    ("for i in range(4):\n C[0, i] = 6 // A[i]", "division-by-zero", 4, "integer division by zero"),
    ("C[0, 0] = T.truncmod(6, A[0])", "division-by-zero", 3, "integer division by zero"),
    (
        "for i in range(4):\n C[0, i] = 1 << A[i] * 4",
        "bad-shift",
        4,
        "expected a shift from 0 to 31, found 36",
    ),
    ('for i in range(4):\n assert A[i] < 9, "too large"', "assertion-failed", 4, "too large"),
    (
        "C[0, 0] = 1\nT.tvm_global_barrier_kinit()",
        "cannot-run",
        4,
        "T.tvm_global_barrier_kinit cannot run",
    ),
    ('C[0, 0] = T.call_extern("int32", "system", 0)', "cannot-run", 3, "cannot run the C function 'system'"),
    (
        'L = T.alloc_buffer((1000000, 1000000, 1000), "int8")\nL[0, 0, 0] = T.int8(1)',
        "out-of-memory",
        3,
        "needs 1,000,000,000,000,000 bytes",
    ),
]


@pytest.mark.parametrize(("body", "code", "line", "message"), ERRORS)
def test_faults_are_errors_at_their_line(body, code, line, message):
    found = failure(run, body, A=np.array([0, 1, 9, 2], I32), C=np.zeros((4, 4), I32))
    assert found[:2] == (code, line)
    assert message in found[2]


def test_what_is_not_reached_is_no_fault():
    body = """
        for i in range(4):
            if A[i] > 100:
                T.call_extern("int32", "abort")
                C[i + 100] = 1 // A[0]
            C[i] = T.if_then_else(i > 0 and A[i - 1] != 0, 18 // A[i - 1], 5)
    """
    assert run(body, A=np.array([0, 1, 9, 2], I32), C=np.zeros(4, I32)).tolist() == [5, 5, 18, 2]


SCALE = rx.parse("""
@T.prim_func
def scale(a: T.handle, c: T.handle, by: T.float32, skip: T.int64):
    n = T.int64()
    A = T.match_buffer(a, (n,), "float32")
    C = T.match_buffer(c, (n - skip,), "float32")
    for i in range(n - skip):
        C[i] = A[i + skip] * by
""")


def test_one_kernel_serves_every_extent_scalar_and_layout():
    scale = Kernel(SCALE["scale"], SCALE)
    for n, by, skip in [(5, 2.0, 1), (5, 3.0, 1), (5, 3.0, 2), (9, -1.0, 0), (0, 1.0, 0)]:
        a, c = np.arange(2 * n, dtype=F)[::-2], np.zeros((n - skip, 2), F)
        a.flags.writeable = False
        assert scale(a, c[:, 1], by, skip) is None
        assert c.tolist() == [[0, x * by] for x in a[skip:]]


def test_arguments_that_overlap_see_each_other():
    scale, x = Kernel(SCALE["scale"], SCALE), np.ones(5, F)
    scale(x[:4], x[1:], 2.0, 0)
    assert x.tolist() == [1, 2, 4, 8, 16]


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        ((normal(4), normal(4), 1.0, 1), "shape-mismatch", "expected the shape (3,) for `C` of `scale`"),
        ((normal(4, 1), normal(4), 1.0, 0), "shape-mismatch", "expected a tensor of rank 1 for `A`"),
        ((normal(4, dtype=float), normal(4), 1.0, 0), "dtype-mismatch", "expected a tensor of dtype float32"),
        (([1.0], normal(1), 1.0, 0), "type-mismatch", "expected a tensor for `A`"),
        ((normal(4), normal(4), 1.0, 0.5), "type-mismatch", "expected a T.int64 for `skip`"),
        ((normal(4), np.broadcast_to(F(0), 4), 1.0, 0), "bad-argument", "writes to `C`, which is read-only"),
        ((normal(4),), "bad-argument", "`scale` takes 4 arguments, found 1"),
    ],
)
def test_arguments_are_checked(args, code, message):
    found = failure(Kernel(SCALE["scale"], SCALE), *args)
    assert found[0] == code
    assert 3 <= found[1] <= 6
    assert message in found[2]


CALLS = rx.parse("""
@I.ir_module
class Module:
    @T.prim_func
    def factorial(n: T.int32) -> T.int32:
        if n == 0:
            return 1
        return n * Module.factorial(n - 1)

    @T.prim_func
    def fill(a: T.handle("int32"), value: T.int32):
        A = T.decl_buffer((2,), "int32", data=a)
        for i in range(2):
            A[i] = value + i

    @T.prim_func
    def main(C: T.Buffer((3, 2), "int32")) -> T.int32:
        for i in range(3):
            Module.fill(T.address_of(C[i, 0]), Module.factorial(i + 2))
            if C[i, 0] > 5:
                return i
        return -1
""")


def test_kernels_call_kernels_and_return():
    c = np.zeros((3, 2), I32)
    assert rx.run(CALLS, "main", c) == 1
    assert c.tolist() == [[2, 3], [6, 7], [0, 0]]


def test_endless_recursion_is_an_error():
    assert failure(rx.run, CALLS, "factorial", -1) == ("limit", 8, "calls of `factorial` nest too deeply")


def test_a_buffer_without_memory_fails_only_where_it_is_used():
    body = "    C = T.Buffer((4,))\n    if m > 0:\n        C[0] = 1\n    return 7"
    module = rx.parse("@T.prim_func\ndef f(m: T.int32) -> T.int32:\n" + body)
    assert rx.run(module, "f", 0) == 7
    with pytest.raises(rx.Error, match="`C`") as caught:
        rx.run(module, "f", 1)
    assert caught.value.diagnostics[0].span.text == "C[0] = 1"
