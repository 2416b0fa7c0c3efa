"""GPU kernels give what running their threads one by one gives."""

import os
import random

import numpy as np
import pytest
from support.gpu_kernels import BARRIER, BLOCKS, THREADS, GpuKernel
from support.in_order import UndefinedUse, run_in_order
from support.unrolling import unrolled

import relaxscript as rx
from relaxscript.interpreter.tir import rerolling, schedule, tiling

COUNT = int(os.environ.get("RELAXSCRIPT_NESTS", 400)) // 4
BATCH = 20


def arguments(seed):
    x = np.random.default_rng(seed).integers(-9, 10, (BLOCKS, THREADS)).astype("int32")
    return x, np.zeros_like(x)


@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_random_kernels_match_a_simulation_of_their_threads(first, monkeypatch):
    if first // BATCH % 2:
        # These small kernels then take the paths of large ones.
        for module, name, value in [
            (tiling, "CHUNK", 3),
            (tiling, "WORTH_CUTTING", 0),
            (schedule, "PRIVATE", 20),
            (rerolling, "SHORTEST", 2),
        ]:
            monkeypatch.setattr(module, name, value)
    for seed in range(first, first + BATCH):
        text, expected, found = GpuKernel(seed).text(), arguments(seed), arguments(seed)
        run_in_order(rx.parse(text)["main"], *expected)
        module = rx.parse(text.replace(BARRIER, "T.evaluate(0)"))
        rx.run(unrolled(module) if seed % 3 == 0 else module, "main", *found)
        np.testing.assert_array_equal(found[1], expected[1], f"seed {seed}:\n{text}")


@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_a_lost_line_is_reported_just_when_the_simulation_shows_it(first):
    reported = 0
    for seed in range(first, first + BATCH):
        lines = GpuKernel(seed, exchanges=False).text().split("\n")
        candidates = [i for i, line in enumerate(lines) if BARRIER in line or "] = X[b" in line]
        lost = random.Random(seed).choice(candidates)
        lines[lost] = lines[lost].replace(lines[lost].strip(), "T.evaluate(0)")
        text, expected, found = "\n".join(lines), arguments(seed), arguments(seed)
        module = rx.parse(text)
        kernel = rx.Interpreter(unrolled(module) if seed % 3 == 0 else module, explicit_barriers=True)["main"]
        try:
            run_in_order(module["main"], *expected, barriers_complete=False)
        except UndefinedUse:
            reported += 1
            with pytest.raises(rx.Error, match="race|undefined-value"):
                kernel(*found)
        else:
            kernel(*found)
            np.testing.assert_array_equal(found[1], expected[1], f"seed {seed}:\n{text}")
    assert 0 < reported < BATCH


def run(lines, a, dtype="int32"):
    """Each of two blocks has a row of `A` and of `C`. A line's indentation is one space for each level."""
    a = np.array([a, a], dtype)
    tensor = f'T.Buffer({a.shape}, "{dtype}")'
    body = "".join(f"  {line}\n" for line in lines)
    header = f"@T.prim_func(s_tir=True)\ndef main(A: {tensor}, C: {tensor}):\n"
    c = np.zeros_like(a)
    rx.run(rx.parse(f'{header} for b in T.thread_binding(2, thread="blockIdx.x"):\n{body}'), "main", a, c)
    assert c[0].tolist() == c[1].tolist()
    return c[0].tolist()


def bind(count, name="t", axis="x"):
    return f'for {name} in T.thread_binding({count}, thread="threadIdx.{axis}"):'


def allocate(name, size, scope, dtype="int32"):
    return f'{name} = T.alloc_buffer(({size},), "{dtype}", scope="{scope}")'


SHARED, LOCAL = allocate("S", 4, "shared"), allocate("L", 2, "local")
SUM = 'T.attr(T.comm_reducer(lambda x, y: x + y, [0]), "reduce_scope", 0)'
ARGMAX = (
    "T.attr(T.comm_reducer(lambda i, x, j, y: (T.Select(x > y or x == y and i < j, i, j), "
    'T.Select(x > y, x, y)), [-1, -99]), "reduce_scope", 0)'
)


def block_sum(target, dtype="int32"):
    return [
        ' with T.sblock("sum"):',
        "  k = T.axis.reduce(4096, t)",
        "  with T.init():",
        f"   {target} = T.{dtype}(0)",
        f"  {target} = {target} + L[0]",
    ]


CASES = {
    "shared memory": ([SHARED, bind(4), " S[t] = A[b, t]", " C[b, t] = S[3 - t]"], [3, 7, 1, 5]),
    "one statement reads before it writes": (
        [SHARED, bind(4), " S[t] = A[b, t]", " S[t] = S[3 - t]", " C[b, t] = S[t]"],
        [3, 7, 1, 5],
    ),
    "local memory lasts between loops": (
        [LOCAL, bind(4), " L[0] = A[b, t]", bind(4), " C[b, t] = L[0]"],
        [5, 1, 7, 3],
    ),
    "an axis bound twice": ([bind(4), " " + bind(4, "u"), "  C[b, u] += A[b, t]"], [5, 1, 7, 3]),
    "a shorter loop": (
        [SHARED, bind(2), " S[t] = A[b, t]", bind(4), " C[b, t] = S[t // 2]"],
        [5, 5, 1, 1],
    ),
    "all threads repeat a statement": ([bind(4), " C[b, t] = t", "C[b, 0] += 10"], [10, 1, 2, 3]),
    "shuffle": (
        [bind(4), " C[b, t] = T.tvm_warp_shuffle_down(T.uint32(15), A[b, t], 1, 4, 32)"],
        [1, 7, 3, 3],
    ),
    "allreduce": (
        [
            *(LOCAL, bind(4), f" with {SUM}:"),
            *("  T.tvm_thread_allreduce(T.uint32(1), A[b, t], t > 0, L[0], t)", " C[b, t] = L[0]"),
        ],
        [11, 11, 11, 11],
    ),
    "allreduce along one axis": (
        [
            *(LOCAL, bind(2, "y", "y"), " " + bind(2), f"  with {SUM}:"),
            "   T.tvm_thread_allreduce(T.uint32(1), A[b, y * 2 + t], True, L[0], y)",
            "  C[b, y * 2 + t] = L[0]",
        ],
        [12, 4, 12, 4],
    ),
    "allreduce of two values": (
        [
            *(LOCAL, bind(4), f" with {ARGMAX}:"),
            "  T.tvm_thread_allreduce(T.uint32(2), t, A[b, t], True, L[0], L[1], t)",
            " C[b, t] = L[t % 2]",
        ],
        [2, 7, 2, 7],
    ),
    "a block reduces into shared memory": (
        [SHARED, LOCAL, bind(4), " L[0] = A[b, t]", *block_sum("S[0]"), " C[b, t] = S[0]"],
        [16, 16, 16, 16],
    ),
    "a block reduces into local memory": (
        [
            *(allocate("M", 1, "local"), LOCAL, bind(4), " L[0] = A[b, t]", *block_sum("M[0]")),
            *(" M[0] = M[0] + t", " C[b, t] = M[0]"),
        ],
        [16, 17, 18, 19],
    ),
    "a block without an init is each thread's own": (
        [
            *(LOCAL, bind(4), " L[0] = 0", ' with T.sblock("in_thread"):', "  k = T.axis.reduce(4, t)"),
            *("  L[0] = L[0] + A[b, k]", " C[b, t] = L[0]"),
        ],
        [5, 1, 7, 3],
    ),
    "a thread returns": (
        [bind(4), " while C[b, t] < 9:", "  C[b, t] += 2", "  if C[b, t] > A[b, t]:", "   return 0"],
        [6, 2, 8, 4],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_threads_share_and_keep_memory_as_on_a_gpu(name):
    lines, expected = CASES[name]
    assert run(lines, [5, 1, 7, 3]) == expected


def test_a_scan_across_vectors_of_threads():
    lines = [
        *(allocate("S", 16, "shared"), bind(4), " for j in T.vectorized(4):", "  S[t * 4 + j] = j + 1"),
        *(" for i in T.unroll(2):", "  for j in T.vectorized(4):", "   if t >= 1 << i:"),
        "    S[t * 4 + j] += S[t * 4 - (1 << i) * 4 + 3]",
        *(" for j in T.vectorized(4):", "  C[b, t * 4 + j] = S[t * 4 + j]"),
    ]
    assert run(lines, [0] * 16) == list(range(1, 17))


def test_float16_threads_add_up_as_a_tree_would():
    buffers = allocate("S", 1, "shared", "float16"), allocate("L", 1, "local", "float16")
    lines = [*buffers, bind(4096), " L[0] = A[b, t]", *block_sum("S[0]", "float16"), " C[b, t] = S[0]"]
    assert set(run(lines, [1] * 4096, "float16")) == {4096}


EXCHANGE = """
@T.prim_func(s_tir=True)
def main(X: T.Buffer((3, 4), "int32"), Y: T.Buffer((3, 4), "int32")):
    S = T.alloc_buffer((4,), "int32", scope="shared")
    for b in T.thread_binding(3, thread="blockIdx.x"):
        for t in T.thread_binding(4, thread="threadIdx.x"):
            S[{stored}] = X[b, t]
            if {waits}:
                T.tvm_storage_sync("shared")
            Y[b, t] = S[{read}]
"""


@pytest.mark.parametrize(
    ("stored", "waits", "read"),
    [
        ("t", "b < 2", "3 - t"),
        ("t", "X[b, 0] == 0", "3 - t"),
        ("t", "False", "(t + b // 2) % 4"),
        # Only the values of the last block differ.
        ("0", "True", "0"),
    ],
)
def test_a_race_in_the_last_block_alone_is_found(stored, waits, read):
    module = rx.parse(EXCHANGE.format(stored=stored, waits=waits, read=read))
    x = np.array([[0] * 4, [0] * 4, [1, 2, 3, 4]], "int32")
    with pytest.raises(rx.Error, match=r"element \[2, 0\]") as caught:
        rx.Interpreter(module, explicit_barriers=True)["main"](x, np.zeros_like(x))
    assert caught.value.diagnostics[0].code == "race"
