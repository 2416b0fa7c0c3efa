"""A script with unknown values raises no false alarm, and all the rest of it is checked."""

import textwrap

import pytest

from relaxscript.sources import SourceFile
from relaxscript.testing.checking import check_file

FACTORY = "from elsewhere import f\ndef make(n, dtype, shape, flag):\n"
KERNEL = """@T.prim_func(s_tir=True)
def main(A: T.Buffer((n, 4), dtype), B: T.Buffer((n,), "float32"), C: T.Buffer(shape, dtype), h: T.handle):
"""
RELAX = """@R.function
def main(x: R.Tensor((n, 4), "float32"), u: R.Tensor((n, 4), dtype), s: R.Tensor(shape, dtype)):
"""


def found(script):
    checked = check_file(SourceFile(FACTORY + textwrap.indent(script, "    "), "t.py"))
    assert checked.scripts["in part"] == 1
    return [(each.code, each.span.source.lines[each.line - 1].strip()) for each in checked.diagnostics]


def with_body(header, body):
    return header + textwrap.indent(body, "    ") + "\n"


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(n):\n    B[i] = B[A[i, 0] & 1]",
        "for i in range(n + 1):\n    B[i] = 0.0",
        "C[0, 1, 2] = A[shape] + f(A)[3]",
        "for i, *rest in T.grid(*shape):\n    with T.sblock(f'b{n}'):\n"
        "        v = T.axis.remap('S', [i])\n        break",
        "m = T.int32()\nD = f(h, m)\nB[m] = D[0]",
        "if flag:\n    D = T.match_buffer(h, (3, n))\nelse:\n    D = T.match_buffer(h, (n,))\nD[0] = 1.0",
        "if dtype in ('int8', 'uint8'):\n    B[0] = A[0, 0] >> 1",
        "with f():\n    T.reads(A[0, 0])",
        "x: T.int64 = n\nB[x] = T.cast(T.min_value(dtype), 'float32')",
        "T.evaluate(T.ptx.some_instruction(A.data))",
        "D = T.match_buffer(h, A.shape, A.dtype)\nB[D[0, 0]] = 1.0",
    ],
)
def test_a_kernel_is_quiet(body):
    assert found(with_body(KERNEL, body)) == []


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("A[0] = 1", "index-count"),
        ("C[typo] = 1", "undefined-variable"),
        ("B[0] = f(*shape, typo)", "undefined-variable"),
        ("for i in range(n):\n    B[i] = B[i] & 1", "dtype-mismatch"),
        ("for i in T.grid(*shape):\n    A[i, i, i] = 1", "index-count"),
        ("if flag:\n    pass\nelse:\n    B[0] = T.exq(B[0])", "unknown-op"),
        ("D = T.alloc_buffer((n,), dtype, scpe='local')", "bad-argument"),
        ("C[0] = A[0, 0] + B[B[0]]", "dtype-mismatch"),
    ],
)
def test_the_rest_of_a_kernel_is_checked(body, code):
    assert found(with_body(KERNEL, body)) == [(code, body.split("\n")[-1].strip())]


@pytest.mark.parametrize(
    "body",
    [
        "y = R.add(x, u)",
        "y: R.Tensor((8, 4), 'float16') = R.nn.softmax(R.add(u, s))",
        "y = R.reshape(x, (n * 2, 2))",
        "a, b = R.emit_te(lambda t: f(t.shape, t[0]), x)\ny = R.matmul(a, b[0])",
        "with R.dataflow():\n    y = f(x)\n    R.output(y)",
        "if flag:\n    y = f(x)\nelse:\n    y = R.const(n, dtype)",
        "y = R.zeros(shape, dtype)[0]",
        "y = relax.some.Function(x)",
        "R.func_attr({'relax.force_pure': flag})\ny = R.call_packed('f', x)",
    ],
)
def test_a_function_is_quiet(body):
    assert found(with_body(RELAX, f"{body}\nreturn y")) == []


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("y = R.matmul(u, R.zeros((5, n), 'float32'))", "shape-mismatch"),
        ("y = R.add(x, R.zeros((n, 4), 'int32'))", "dtype-mismatch"),
        ("y: R.Tensor((n + 1, 4), dtype) = R.exp(x)", "annotation-mismatch"),
        ("y = R.sum(x, axis=2)", "bad-axis"),
        ("y = R.emit_te(f, typo)", "undefined-variable"),
        ("with R.dataflow():\n    a = R.emit_te(f, x)\ny = a", "dataflow-escape"),
    ],
)
def test_the_rest_of_a_function_is_checked(body, code):
    assert found(with_body(RELAX, f"{body}\nreturn y")) == [(code, body.split("\n")[-1].strip())]


MODULE = """@I.ir_module
class M:
    @T.prim_func
    def open(A: T.Buffer((n, 4), dtype), B: T.Buffer((n,), dtype)):
        B[n] = A[0, 0]

    @T.prim_func
    def whole(A: T.Buffer((4,), "int32")):
        A[{index}] = 1

    @R.function
    def main(x: R.Tensor((2, {columns}), "int8")):
        return R.call_tir(M.open, (x,), R.Tensor((2,), "int8"))
"""


def test_a_call_is_checked_against_what_is_known_of_its_kernel():
    assert found(MODULE.format(index=0, columns=4)) == []
    assert [code for code, _ in found(MODULE.format(index=0, columns=5))] == ["shape-mismatch"]


def test_only_whole_kernels_are_proved():
    assert found(MODULE.format(index=4, columns=4)) == [("out-of-bounds", "A[4] = 1")]


def test_a_recursion_on_an_unknown_value_ends():
    macro = "@T.macro(hygienic=False)\ndef m(B, k):\n    if k > 0:\n        m(B, k - 1)\n"
    assert found(macro + with_body(KERNEL, "m(B, n)")) == []


def test_a_kernel_lacks_what_its_module_has_asked_for_before():
    module = MODULE.format(index="n + 4", columns=4).replace(
        "class M:", "class M:\n    I.module_attrs({'n': n})"
    )
    assert found(module) == []
