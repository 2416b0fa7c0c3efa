"""Kernels survive printing, and what is typed by hand equals its dump."""

from textwrap import dedent, indent

import pytest

import relaxscript as rx
from relaxscript.builder.tir import KernelBuilder, new_buffer

HEADER = """@T.prim_func(s_tir=True)
def f(A: T.Buffer((16, 16), "float32"), B: T.Buffer((16,), "int64"), n: T.int64, m: T.int32):
"""


def kernel(body):
    return HEADER + indent(dedent(body).strip("\n"), "    ") + "\n"


def in_block(body):
    lines = 'for i in range(16):\n    with T.sblock("b"):\n        v = T.axis.spatial(16, i)\n'
    return kernel(lines + indent(body, " " * 8))


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(m, m + 4):\n    A[i, 0] = T.float32(1.0)",
        "for i in range(0, 8, 2):\n    while m > 0:\n        break",
        'for i in T.thread_binding(4, thread="threadIdx.x", annotations={"a": 1}):\n    T.evaluate(0)',
        "if m > 0:\n    B[0] = n\nelif m < 0:\n    B[1] = n\nelse:\n    return 1",
        "B[0] = T.Max(n, n)",
        "x: T.int32 = m + 1\ny: T.let[T.int32] = x\nx = y * 2",
        'tx = T.launch_thread("threadIdx.x", 4)\nT.attr({"pragma_scope": "seq"})\nB[tx] = n',
        'C = T.decl_buffer((256,), "float32", data=A.data)\nC[T.Ramp(0, 1, 4)] = T.Broadcast(C[0], 4)',
        'C = T.alloc_buffer((4,), "float16", scope="wmma.accumulator")\n'
        "T.tvm_fill_fragment(C.data, 16, 16, 16, 0, T.float32(0.0))",
        'p: T.let[T.handle("int64", "global")] = '
        'T.tvm_struct_get(A.data, 0, 2, T.handle("int64", "global").ty)',
        'assert m > 0, ("TypeError", ["bad", metadata["ir.StringImm"][0]])',
        'T.attr(T.comm_reducer(lambda x, y: x + y, [T.float32(0.0)]), "reduce_scope", 0)\nT.evaluate(m)',
        'with T.sblock("root"):\n'
        '    M = T.match_buffer(A[m, 0:8], (8,), "float32", offset_factor=1)\n'
        "    T.reads(A[m, 0:8])\n"
        "    T.evaluate(M.elem_offset)",
    ],
)
def test_canonical_text_is_kept(body):
    assert rx.parse(kernel(body)).script() == kernel(body)


@pytest.mark.parametrize(
    ("typed", "dumped"),
    [
        ("A[0, 0] += 1", "A[0, 0] = A[0, 0] + T.float32(1.0)"),
        ("x: T.int32\nx = m", "x: T.int32 = m"),
        ("x: T.f16[4, 2]", 'x = T.alloc_local((4, 2), "float16")'),
        ('x = T.alloc_scalar("int8", "local")', "x: T.int8"),
        ('x = T.shared_scalar("int8")\nx = 1', 'x = T.alloc_shared((1,), "int8")\nx[0] = 1'),
        ("a, b = T.meta_var((1, m))\nB[a] = b", "B[1] = m"),
        ("B[min(3, 4)] = max([1, 2]) + abs(-1) + max(m, 0)", "B[3] = 3 + T.max(m, 0)"),
        ("T.static_assert(1 < 2)\nB[0] = m.equal(1)", "B[0] = m == 1"),
        ("A[0, 0] = T.exp(x=T.BufferLoad(A, [0, 1]))", "A[0, 0] = T.exp(A[0, 1])"),
        ("A[0, 0] = T.round(2.5) + T.ceil(1.5) + T.floor(-1.5)", "A[0, 0] = 2.0"),
        ("T.evaluate(A.ptr_to([0, 1]))", "T.address_of(A[0, 1])"),
        ('T.evaluate(B.access_ptr("r", "handle", 1, 2))', 'T.tvm_access_ptr("int64", B.data, 2, 14, 1)'),
        ('T.tvm_storage_sync("shared")', 'T.tvm_storage_sync("shared", T.bool(False), -1)'),
        ("B[0] = T.dp4a(m, m)", 'B[0] = T.dp4a("int32", m, m, 0)'),
        (
            'T.call_llvm_intrin("int32", T.llvm_lookup_intrinsic_id("llvm.ctpop"), m)',
            'T.call_llvm_intrin("int32", "llvm.ctpop", m)',
        ),
        ('B[0] = T.isinf(1.5) + T.isinf(float("-inf")).astype("int64")', "B[0] = 1"),
        ("B[0] = m", 'B[0] = T.Cast("int64", m)'),
        ("B[0] = 0 < n", "B[0] = T.LT(T.int64(0), n)"),
        ("B[0] = T.abs(m)", "B[0] = T.Select(m >= 0, m, 0 - m)"),
        ('B[0] = T.Cast("int8", m) * 2', 'B[0] = T.Cast("int32", T.Cast("int8", m)) * 2'),
        ('A[0, 0] = T.min_value("float16")', "A[0, 0] = T.float32(-65504.0)"),
        ('A[0, 0] = T.exp(A[0, 0], dtype="float32")', "A[0, 0] = T.exp(A[0, 0])"),
        ('T.evaluate(T.call_extern("g", dtype="int32"))', 'T.call_extern("int32", "g")'),
        ("A[0, 0:4] = A[1, 0:4]", "A[0, T.Ramp(0, 1, 4)] = A[1, T.Ramp(0, 1, 4)]"),
        ("k = T.meta_var(m + 1)\nB[k] = n", "B[m + 1] = n"),
        ("for i in T.serial(1, n):\n    pass", "for i in range(T.int64(1), 1 + (n - 1)):\n    T.evaluate(0)"),
        ("C = A.view(256)", "C = T.decl_buffer((256,), data=A.data)"),
    ],
)
def test_typed_statements_equal_their_dumps(typed, dumped):
    rx.assert_structural_equal(rx.parse(kernel(typed)), rx.parse(kernel(dumped)))


@pytest.mark.parametrize(
    ("body", "reads", "writes"),
    [
        ("A[v, 0] = A[0, v] + A[1, v]", "A[0:2, v]", "A[v, 0]"),
        ("A[0, 0] = B[v - 1] + B[v + 1]", "B[v - 1:v - 1 + 3]", "A[0, 0]"),
        ("A[0, 0] = A[B[v], 1]", "A[B[v], 1], B[v]", "A[0, 0]"),
        ("with T.init():\n    B[0] = 0\nB[0] += A[v, 0]", "A[v, 0]", "B[0]"),
        ("for j in range(8):\n    B[j] = A[v, j * 2 + 1]", "A[v, 1:16]", "B[0:8]"),
        ("for j in range(8):\n    if j < 4:\n        B[j] = A[j // 2, v]", "A[0:2, v]", "B[0:4]"),
        ("x: T.let = v + 1\nB[x] = 0", "", "B[v + 1]"),
        ("M = T.match_buffer(A[v, 4:12], (8,))\nM[1] = 0", "", "A[v, 5]"),
        ("B[T.if_then_else(v < 1, 0, v)] = 0", "", "B[0:16]"),
    ],
)
def test_regions_are_deduced(body, reads, writes):
    deduced = rx.parse(in_block(body))
    rx.assert_structural_equal(deduced, rx.parse(in_block(f"T.reads({reads})\nT.writes({writes})\n{body}")))
    rx.assert_structural_equal(deduced, rx.parse(deduced.script()))


def test_stated_regions_are_printed_unless_they_are_the_deduced_ones():
    printed = rx.parse(in_block("T.reads(A[0:16, 0])\nT.writes(B[v])\nB[v] = A[v, 0]")).script()
    assert "T.reads(A[0:16, 0])" in printed
    assert "T.writes" not in printed


def test_an_old_kernel_equals_todays():
    old = """
@T.prim_func
def f(a: T.handle, B: T.Buffer[(4,), "float32"]) -> None:
    T.func_attr({"global_symbol": "f", "tir.noalias": T.bool(True)})
    n = T.var("int64")
    A = T.match_buffer(a, [n], dtype="float32")
    C = T.alloc_buffer([4])
    for i in T.serial(0, 4):
        with T.block("b"):
            v = T.axis.S(4, i)
            T.reads([A[v]])
            x: T.float32 = A[v]
            C[v] = x
"""
    today = """
n = TypeVar("n")
@T.prim_func(s_tir=True)
def f(A: T.Buffer((n,)), B: T.Buffer((4,))):
    T.func_attr({"tirx.noalias": True})
    C = T.sblock_alloc_buffer((4,))
    for i in range(4):
        with T.sblock("b"):
            v = T.axis.remap("S", [i])
            x: T.let[T.float32] = A[v]
            C[v] = x
"""
    rx.assert_structural_equal(rx.parse(old), rx.parse(today))


@pytest.mark.parametrize(
    ("before", "signature", "dtype"),
    [
        ('n = TypeVar("n")\n', 'A: T.Buffer(("n * 2",)), B: T.Buffer((n,))', "int64"),
        ("", 'A: T.Buffer(("n", n))', "int32"),
        ("", 'A: T.Buffer(("n",)), n: T.int64', "int64"),
    ],
)
def test_quoted_dimensions(before, signature, dtype):
    module = rx.parse(f"{before}@T.prim_func\ndef f({signature}):\n    T.evaluate(n)\n")
    assert module["f"].body[0].value.dtype == dtype
    rx.assert_structural_equal(module, rx.parse(module.script()))


def test_a_comment_on_and_above_every_line_survives():
    lines = [
        "@T.prim_func(s_tir=True)",
        "def f(a: T.handle):",
        "    '''Doc.'''",
        "    n = T.int32()",
        "    T.func_attr({})",
        "    A = T.match_buffer(a, (n,))",
        "    for i in range(n):",
        "        for j in range(4):",
        '            with T.sblock("b"):',
        "                vi = T.axis.S(n, i)",
        "                vj = T.axis.R(4, j)",
        "                T.where(True)",
        "                T.reads(A[vi])",
        "                with T.init():",
        "                    pass",
        "                x = A[vi]",
        "                if vj > 0:",
        "                    A[vi] = x",
        "                elif vj < 0:",
        "                    T.evaluate(0)",
        "                else:",
        "                    A[vi] = 1",
        "    pass",
    ]
    text = "".join(f"# above {n}.\n{line}  # beside {n}.\n" for n, line in enumerate(lines))
    printed = rx.parse(text).script()
    for n in range(len(lines)):
        assert printed.count(f"# above {n}.") == printed.count(f"# beside {n}.") == 1
    assert "'''Doc.'''" in printed
    assert rx.parse(printed).script() == printed


def test_the_builder_makes_what_the_parser_does():
    builder = KernelBuilder()
    a = builder.parameter(new_buffer("A", [8]))
    with builder.nest():
        i = builder.loop("i", 0, 8)
        builder.block("fill")
        builder.store(a, [builder.remap("v", "spatial", i)], 1.0)
    text = """@T.prim_func(s_tir=True)
def fill(A: T.Buffer((8,), "float32")):
    for i in range(8):
        with T.sblock("fill"):
            v = T.axis.spatial(8, i)
            A[v] = T.float32(1.0)
"""
    assert builder.finish("fill").script() == text


@pytest.mark.parametrize(
    "body",
    [
        "\n".join(f"B[m * {factor}] = 0" for factor in range(50)),
        "x: T.let = m\n" + "x: T.let = x * x % 7\n" * 200 + "B[x] = 0",
        "B[B[0:4]] = T.Broadcast(n, 4)",
    ],
    ids=["many bounds", "a chain of names", "a scatter"],
)
def test_an_intricate_region_is_the_whole_dimension(body):
    assert "T.writes(B[0:16])" in rx.parse(in_block(body)).script()


def test_a_persistent_kernel_has_an_attribute():
    module = rx.parse("@T.prim_func(persistent=True)\ndef f():\n    pass")
    assert module["f"].attrs == {"tirx.persistent_kernel": True}


@pytest.mark.parametrize(
    ("left", "right", "said"),
    [
        ("B[0] = (B[1] + n) * 2", "B[0] = (B[1] - n) * 2", "`B[1] + n` → `B[1] - n`"),
        ("B[0] = n", "T.evaluate(n)", "`B[0] = n` → `T.evaluate(n)`"),
    ],
)
def test_a_difference_shows_both_sides(left, right, said):
    with pytest.raises(AssertionError) as caught:
        rx.assert_structural_equal(rx.parse(kernel(left)), rx.parse(kernel(right)))
    assert said in str(caught.value)
