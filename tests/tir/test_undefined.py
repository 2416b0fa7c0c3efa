"""Undefined values: where they arise, what they may reach, and what the error says."""

import textwrap

import numpy as np
import pytest

import relaxscript as rx
from relaxscript.interpreter import undefined
from relaxscript.interpreter.tir.sanitizer import shadows

X = np.arange(1, 9, dtype="float32")
VECTOR = 'R.Tensor((8,), "float32")'
KERNELS = """
@T.prim_func
def copy(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    for i in range(8):
        B[i] = A[i]

@T.prim_func
def short(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    for i in range(6):
        B[i] = A[i]

@T.prim_func
def rest(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    for i in range(6, 8):
        B[i] = -A[i]

@T.prim_func
def trim(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    for i in range(8):
        B[i] = T.Select(i < 6, A[i], T.float32(0))

@T.prim_func
def outer(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    S = T.alloc_buffer((8,), "float32")
    Module.short(A.data, S.data)
    Module.copy(S.data, B.data)
"""
SHORT = f"y = R.call_tir(Module.short, (x,), out_ty={VECTOR})"
STORAGE = 's = R.memory.alloc_storage(R.shape([64]), 0, R.str("global"), R.dtype("uint8"))'


def tensor(name, offset=0):
    return f'{name} = R.memory.alloc_tensor(s, {offset}, R.shape([8]), R.dtype("float32"), 0)'


def program(*lines, kernels=KERNELS):
    main = f"@R.function(pure=False)\ndef main(x: {VECTOR}):\n" + "".join(f"    {line}\n" for line in lines)
    return rx.parse("@I.ir_module\nclass Module:\n" + textwrap.indent(f"{kernels}\n{main}", "    "))


def with_kernel(body):
    header = (
        '@T.prim_func(s_tir=True)\ndef kernel(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):\n'
    )
    kernel = header + textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return program(f"return R.call_tir(Module.kernel, (x,), out_ty={VECTOR})", kernels=kernel)


def finding(module, x=X, **options):
    """The same one on each call."""
    main, found = rx.Interpreter(module, **options)["main"], []
    for _ in range(3):
        with pytest.raises(rx.Error) as caught:
            main(x)
        found += caught.value.diagnostics
    assert len(set(map(str, found))) == 1
    return found[0]


def result(module, **options):
    main = rx.Interpreter(module, **options)["main"]
    first, *others = (main(X).tolist() for _ in range(3))
    assert others == [first, first]
    return first


SCRATCH = 'S = T.alloc_buffer((8,), "float32")\nfor i in range(7):\n S[i] = A[i]\n'
THREADS = 'for t in T.thread_binding(8, thread="threadIdx.x"):\n'
SHARED = 'S = T.alloc_buffer((8,), "float32", scope="shared")\n' + THREADS
SYNC = 'T.tvm_storage_sync("shared")'
# A kernel's body, the text that is blamed, and parts of the message.
IN_KERNELS = {
    "lost init": (
        "for i, k in T.grid(8, 8):\n B[i] += A[k]",
        "B[i] += A[k]",
        "`B[0]` is read before it is written",
    ),
    "unwritten row": ("for i in range(7):\n B[i] = A[i]", "B", "`kernel` never writes `B[7]`"),
    "ignored output": ("T.evaluate(0)", "B", "`kernel` never writes `B[0]`"),
    "unfilled padding": (
        SCRATCH + "for i in range(8):\n B[7 - i] = S[i]",
        *("B[7 - i] = S[i]", "`S[7]` is read before", "reaches element [0] of the result of `main`"),
    ),
    "index": (SCRATCH + "for i in range(8):\n B[i] = A[T.int32(S[i]) % 8]", "B[i] =", "reaches an index"),
    "condition": (
        SCRATCH + "for i in range(8):\n B[i] = 0.0\n if S[i] > 0:\n  B[i] = 1.0",
        "",
        "a condition",
    ),
    "extent": (SCRATCH + "for i in range(T.int32(S[7])):\n B[i] = 0.0", "for", "the condition of a loop"),
    "new in each iteration": (
        'for i in range(8):\n L = T.alloc_buffer((2,), "float32")\n L[i % 2] = A[i]\n B[i] = L[0]',
        *("B[i] = L[0]", "`L[0]` is read before", "element [1] of the result"),
    ),
    "half of a wider view": (
        'H = T.alloc_buffer((2,), "float16")\nW = T.decl_buffer((1,), "float32", data=H.data)\n'
        "H[0] = T.float16(1)\nfor i in range(8):\n B[i] = W[0]",
        *("B[i] = W[0]", "`W[0]` is read before"),
    ),
    "a packed function's input": (
        SCRATCH + 'T.call_packed("tvm.contrib.sort.sort", S, B, 0, True)',
        *("S = T.alloc", "element [7] of `S`", "an argument of 'tvm.contrib.sort.sort'"),
    ),
    "undef": ('for i in range(8):\n B[i] = T.Cast("float32", T.undef())', "B[i] =", "T.undef"),
    "another thread's local memory": (
        'L = T.alloc_buffer((8,), "float32", scope="local")\n' + THREADS + " L[t] = A[t]\n B[t] = L[7 - t]",
        *("B[t] = L[7 - t]", "`L[7]` is read before"),
    ),
    "another block's shared memory": (
        'S = T.alloc_buffer((8,), "float32", scope="shared")\n'
        'for b in T.thread_binding(8, thread="blockIdx.x"):\n S[b] = A[b]\n B[b] = S[0]',
        *("B[b] = S[0]", "element [1] of the result"),
    ),
}
RACES = {
    "parallel reduction": (
        "for i in range(8):\n B[i] = 0.0\n for k in T.parallel(8):\n  B[i] += A[k]",
        *(
            "B[i] += A[k]",
            "B[i] += A[k]",
            "iteration (k = 0) and iteration (k = 1) write different values to `B[0]`",
        ),
    ),
    "vector lanes": (
        "B[0] = 0.0\nfor i in T.vectorized(7):\n B[i + 1] = B[i] + A[i]",
        *("B[i + 1] =", "B[i + 1] =", "iteration (i = 1) reads `B[1]` while iteration (i = 0) writes it"),
    ),
    "blocks": (
        'for b in T.thread_binding(16, thread="blockIdx.x"):\n B[b // 2] = A[b % 8]',
        *("B[b // 2] =", "B[b // 2] =", "block (blockIdx.x = 0) and block (blockIdx.x = 1) write different"),
    ),
    "threads in one statement": (
        SHARED + f" S[0] = A[t]\n {SYNC}\n B[t] = S[0]",
        *("S[0] = A[t]", "S[0] = A[t]", "write different values to `S[0]`"),
    ),
    "read after write": (
        SHARED + " S[t] = A[t]\n B[t] = S[7 - t]",
        *(
            "B[t] =",
            "S[t] = A[t]",
            "thread (threadIdx.x = 0) reads `S[7]` while thread (threadIdx.x = 7) writes",
        ),
    ),
    "write after read": (
        SHARED
        + f" B[t] = 0.0\n for k in range(2):\n  S[t] = A[t] + T.float32(k)\n  {SYNC}\n  B[t] += S[7 - t]",
        *("B[t] += S[7 - t]", "S[t] = A[t]", "reads `S[7]`"),
    ),
    "a let before the write": (
        SHARED + f" S[t] = A[t]\n {SYNC}\n v: T.let[T.float32] = S[7 - t]\n S[t] = 0.0\n B[t] = v",
        *("v: T.let", "S[t] = 0.0", "reads `S[7]`"),
    ),
}
HARMLESS = {
    "padding that is dropped": (
        SCRATCH + "for i in range(8):\n S[i] = S[i] * 2.0\nfor i in range(8):\n B[i] = S[i // 2]",
        [2, 2, 4, 4, 6, 6, 8, 8],
    ),
    "a select on data": (
        SCRATCH + "for i in range(8):\n B[i] = T.Select(A[i] < 8.0, S[i], A[0])",
        [1, 2, 3, 4, 5, 6, 7, 1],
    ),
    "a packed function's outputs": (
        'S = T.alloc_buffer((8,), "float32")\nT.call_packed("tvm.contrib.sort.sort", A, S, 0, False)\n'
        'S[0] = S[0] * 2.0\nT.call_packed("tvm.contrib.sort.sort", S, B, 0, True)',
        [1, 2, 3, 4, 5, 6, 7, 16],
    ),
    "writes of one value": ("for i in T.parallel(16):\n B[i // 2] = A[i // 2]", X.tolist()),
    "values that happen to be equal": (
        "for i in T.parallel(16):\n B[i // 2] = T.min(A[i % 8], 1.0)",
        [1] * 8,
    ),
    "each thread reads back what all wrote": (
        SHARED + " S[0] = A[2]\n B[t] = S[t // 8] + S[0] * T.float32(t)",
        [3, 6, 9, 12, 15, 18, 21, 24],
    ),
    "a race that nothing reads": (SHARED + " S[0] = A[t]\n B[t] = A[t]", X.tolist()),
    "a let before a barrier": (
        SHARED + f" S[t] = A[t]\n {SYNC}\n v: T.let[T.float32] = S[7 - t]\n {SYNC}\n S[t] = v\n B[t] = S[t]",
        X[::-1].tolist(),
    ),
    "one statement of a warp": (
        SHARED + f" S[t] = A[t]\n {SYNC}\n S[t] = S[7 - t]\n B[t] = S[t]",
        X[::-1].tolist(),
    ),
    "a warp's barrier": (
        SHARED + ' S[t] = A[t]\n T.tvm_storage_sync("warp")\n B[t] = S[7 - t]',
        X[::-1].tolist(),
    ),
    "blocks that find their element through their own memory": (
        'L = T.alloc_buffer((1,), "int32", scope="local")\n'
        'for b in T.thread_binding(8, thread="blockIdx.x"):\n'
        " L[0] = b\n B[L[0]] = 1.0\n B[L[0]] = B[L[0]] * A[L[0]]",
        X.tolist(),
    ),
    "scratch that TVM moves into the loop": (
        'S = T.sblock_alloc_buffer((1,), "float32")\nfor i in T.parallel(8):\n S[0] = A[i]\n B[i] = S[0]',
        X.tolist(),
    ),
}


@pytest.mark.parametrize("name", IN_KERNELS)
def test_unwritten_memory_is_blamed_where_it_is_read(name):
    body, blamed, *parts = IN_KERNELS[name]
    found = finding(with_kernel(body))
    assert found.code == "undefined-value"
    assert found.span.text.startswith(blamed)
    assert all(part in found.message for part in parts), found.message


@pytest.mark.parametrize("name", RACES)
def test_a_race_names_both_accesses(name):
    body, blamed, other, message = RACES[name]
    found = finding(with_kernel(body), explicit_barriers=True)
    assert found.code == "race"
    assert message in found.message
    assert found.span.text.startswith(blamed)
    assert blamed == other or found.labels[0].span.text.startswith(other)


@pytest.mark.parametrize("name", HARMLESS)
def test_what_reaches_no_result_is_no_error(name):
    body, expected = HARMLESS[name]
    assert result(with_kernel(body), explicit_barriers=True) == expected


def test_barriers_are_implicit_unless_the_kernel_is_on_a_device():
    body = RACES["read after write"][0]
    assert result(with_kernel(body)) == X[::-1].tolist()
    assert finding(with_kernel('T.func_attr({"calling_conv": 2})\n' + body)).code == "race"


@pytest.mark.parametrize("between", ['T.tvm_storage_sync("warp")\n B[t % 8] = S[63 - t]', "S[t] = S[63 - t]"])
def test_a_warp_does_not_wait_for_another(between):
    body = 'S = T.alloc_buffer((64,), "float32", scope="shared")\n' + THREADS.replace("8", "64")
    first = "" if "warp" in between else f" {SYNC}\n"
    body += f" S[t] = A[t % 8]\n{first} {between}\n {SYNC}\n if t < 8 and {bool(first)}:\n  B[t] = S[t]"
    assert finding(with_kernel(body), explicit_barriers=True).code == "race"


def test_a_verdict_that_depends_on_data_is_not_kept():
    main = rx.Interpreter(with_kernel("for i in range(8):\n if A[i] > 0:\n  B[i] = A[i]"))["main"]
    assert [main(X).tolist() for _ in range(3)] == [X.tolist()] * 3
    with pytest.raises(rx.Error, match=r"never writes `B\[0\]`"):
        main(X - 1)


def test_an_assertion_comes_before_the_fault_that_it_explains():
    body = 'assert A[0] < 0, "must be negative"\nfor i in range(9):\n if i != 3:\n  B[i] = 0.0'
    assert finding(with_kernel(body)).code == "assertion-failed"


def test_plain_kernels_need_no_second_pass(monkeypatch):
    monkeypatch.setattr(shadows.Pass, "__init__", None)
    body = """
        P = T.alloc_buffer((10,), "float32")
        for i in T.parallel(10):
            if 1 <= i and i < 9:
                P[i] = A[i - 1]
            else:
                P[i] = 0.0
        for i, k in T.grid(8, 3):
            with T.sblock("sum"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    B[vi] = 0.0
                B[vi] = B[vi] + P[vi + vk]
    """
    assert result(with_kernel(body)) == np.convolve(X, np.ones(3), "same").tolist()


def test_what_the_caller_passes_is_defined():
    module = rx.parse(
        '@T.prim_func\ndef f(B: T.Buffer((2,), "int32"), n: T.int32):\n'
        '    L = T.alloc_buffer((1,), "int32")\n    B[0] += 1\n    if n > 0:\n        B[1] = L[0]\n'
    )
    b = np.zeros(4, "int32")
    with pytest.raises(rx.Error, match=r"reaches element \[1\] of `B`"):
        rx.run(module, "f", b[::2], 1)
    rx.run(module, "f", b[::2], 0)
    assert b[0] == 2


NEVER_WRITES = "`short` never writes `B[6]`, and the undefined value reaches "
# The lines of `main`, the text that is blamed, and the message.
IN_PROGRAMS = {
    "through a kernel": (
        [SHORT, f"return R.call_tir(Module.copy, (y,), out_ty={VECTOR})"],
        *("B", NEVER_WRITES + "element [6] of the result of `main`"),
    ),
    "through ops": (
        [SHORT, "return R.sum(R.permute_dims(R.reshape(R.nn.relu(y), (2, 4))), axis=[0])"],
        *("B", NEVER_WRITES + "element [1] of the result"),
    ),
    "through a comparison": ([SHORT, "return R.greater(y, x)"], "B", NEVER_WRITES + "element [6]"),
    "through a kernel's own calls": (
        [f"return R.call_tir(Module.outer, (x,), out_ty={VECTOR})"],
        *("B", NEVER_WRITES + "element [6] of the result"),
    ),
    "an op's index": ([SHORT, 'return R.take(x, R.astype(y, "int64"))'], "B", NEVER_WRITES + "an index"),
    "a branch": (
        [
            SHORT,
            "if R.greater(R.sum(y), R.const(0.0)):",
            "    z = x",
            "else:",
            "    z = R.abs(x)",
            "return z",
        ],
        *("B", NEVER_WRITES + "a condition"),
    ),
    "an extern": (
        [SHORT, 'R.call_packed("log", y, ty_args=R.Tuple())', "return x"],
        *("B", NEVER_WRITES + 'element [6] of an argument of "log"'),
    ),
    "a print": ([SHORT, "R.print(y)", "return x"], "B", NEVER_WRITES + "element [6] of what is printed"),
    "a tensor that is only allocated": (
        [STORAGE, tensor("a"), "return a"],
        *(
            "R.memory.alloc_tensor",
            "nothing writes to this tensor, and the undefined value reaches element [0]",
        ),
    ),
    "a lost call": (
        [STORAGE, tensor("a"), tensor("b", 32), "Module.copy(a, b)", "return b"],
        *("Module.copy(a, b)", "`copy` reads `A[0]`, which nothing has written"),
    ),
    "stale values in a storage": (
        [STORAGE, tensor("a"), "Module.copy(x, a)", tensor("b"), "Module.short(x, b)", "return b"],
        *("B", NEVER_WRITES),
    ),
    "two live tensors": (
        [
            STORAGE,
            tensor("a"),
            tensor("b", 24),
            "Module.copy(x, a)",
            "Module.trim(x, b)",
            "return R.add(a, b)",
        ],
        *("Module.trim(x, b)", "share a storage, and the undefined value reaches element [6]"),
    ),
    "an output on its input": (
        [STORAGE, tensor("a"), tensor("b"), "Module.copy(x, a)", "Module.trim(a, b)", "return b"],
        *("Module.trim(a, b)", "overwrites a tensor that is still in use"),
    ),
    "use after kill": (
        [STORAGE, tensor("a"), "Module.copy(x, a)", "R.memory.kill_tensor(a)", "return R.abs(a)"],
        *("R.abs(a)", "`a` is used after it was killed"),
    ),
}
KEPT = [1, 2, 3, 4, 5, 6]
RIGHT_PROGRAMS = {
    "a kernel drops the padding": (
        [SHORT, f"return R.call_tir(Module.trim, (y,), out_ty={VECTOR})"],
        [*KEPT, 0, 0],
    ),
    "a slice drops it": ([SHORT, "return R.strided_slice(R.abs(y), [0], [0], [6])"], KEPT),
    "a mask drops it": ([SHORT, "return R.where(R.less(x, R.const(7.0)), y, x)"], X.tolist()),
    "two kernels fill a tensor": (
        [STORAGE, tensor("a"), "Module.short(x, a)", "Module.rest(x, a)", "return a"],
        [*KEPT, -7, -8],
    ),
    "a storage is used again": (
        [
            *(STORAGE, tensor("a"), tensor("b", 32), tensor("c"), "Module.copy(x, a)", "Module.copy(a, b)"),
            *("Module.trim(b, c)", "R.memory.kill_tensor(a)", "return c"),
        ],
        [*KEPT, 0, 0],
    ),
    "a view outlives a kill": (
        [
            STORAGE,
            tensor("a"),
            "Module.copy(x, a)",
            "b = R.memory.view(a)",
            "R.memory.kill_tensor(a)",
            "return b",
        ],
        X.tolist(),
    ),
    "an extern fills a new tensor": (
        [STORAGE, tensor("a"), 'R.call_packed("fill", a, ty_args=R.Tuple())', "return a"],
        [5] * 8,
    ),
}


@pytest.mark.parametrize("name", IN_PROGRAMS)
def test_undefined_values_are_followed_between_calls(name):
    lines, blamed, message = IN_PROGRAMS[name]
    found = finding(program(*lines), externs={"log": print})
    assert message in found.message
    assert found.span.text.startswith(blamed)


@pytest.mark.parametrize("name", RIGHT_PROGRAMS)
def test_right_programs_run_and_leave_no_state(name):
    lines, expected = RIGHT_PROGRAMS[name]
    before = set(undefined.records)
    assert result(program(*lines), externs={"fill": lambda array: array.fill(5)}) == expected
    assert set(undefined.records) <= before
