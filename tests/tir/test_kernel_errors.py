"""Mistakes in kernels, and in the calls of them, are reported where they stand."""

from textwrap import indent

import pytest

import relaxscript as rx


def diagnostics(text):
    with pytest.raises(rx.Error) as caught:
        rx.parse(text)
    return caught.value.diagnostics


def in_kernel(body):
    header = "@T.prim_func(s_tir=True)\ndef f(A: T.Buffer((4, 4)), m: T.int32):\n"
    return diagnostics(header + indent(body, "    "))


@pytest.mark.parametrize(
    ("body", "code", "message", "text"),
    [
        ("A[0, k] = 1", "undefined-variable", "undefined variable `k`", "k"),
        ("k = T.int32()\nA[0, k] = 1", "undefined-variable", "nothing gives it a value", "A[0, k] = 1"),
        ("A[0] = 1", "index-count", "`A` takes 2 indices, found 1", "A[0]"),
        ("A[0, 0] = A[0, 0, 0]", "index-count", "takes 2 indices, found 3", "A[0, 0, 0]"),
        ("A[0, 0.5] = 1", "dtype-mismatch", "an integer as an index, found float32", "A[0, 0.5]"),
        ("A[0, 0] = A.data", "dtype-mismatch", "expected float32 to store in `A`", "A[0, 0] = A.data"),
        ("x: T.let[T.int64] = m", "dtype-mismatch", "its value is int32", "x: T.let[T.int64] = m"),
        ("T.evaluate(T.Add(m, A[0, 0]))", "dtype-mismatch", "int32 and float32", "T.Add(m, A[0, 0])"),
        ("A[0, 0] = T.expp(A[0, 0])", "unknown-op", "did you mean `T.exp`?", "T.expp"),
        ("A[0, 0] = T.exp()", "bad-argument", "T.exp takes 1 argument, found 0", "T.exp()"),
        ("T.reads(A[0, 0])", "misplaced", "must stand directly in", "T.reads(A[0, 0])"),
        ("A[0, T.int32] = 1", "type-mismatch", "expected a scalar", "A[0, T.int32]"),
        ("A[0, 0] = T.int32()", "undefined-variable", "nothing gives it a value", "A[0, 0] = T.int32()"),
        ("x: T.let", "syntax", "expected `=` and a value for `x`", "x: T.let"),
        ("x: 3", "bad-type", "expected a type such as T.int32", "x: 3"),
        ('T.static_assert(1 > 2, "no")', "assertion-failed", "no", 'T.static_assert(1 > 2, "no")'),
        ("T.attr(0, 'a', 1)\n" * 101, "limit", "the nesting of loops and blocks", "T.attr(0, 'a', 1)"),
        (
            "for i in range(T.Ramp(0, 1, 4)):\n    pass",
            "dtype-mismatch",
            "end, found int32x4",
            "range(T.Ramp(0, 1, 4))",
        ),
        (
            "T.evaluate(T.thread_return() / 2)",
            "type-mismatch",
            "a call that gives none",
            "T.thread_return() / 2",
        ),
        ('T.isnullptr("int32")', "type-mismatch", "expected a scalar", 'T.isnullptr("int32")'),
        ("T.And(m, m)", "dtype-mismatch", "T.And expects bool operands, found int32", "T.And(m, m)"),
        ("x = T.local_scalar(T.handle)", "bad-type", "a pointer cannot", "T.local_scalar(T.handle)"),
        ("break", "misplaced", "outside any loop", "break"),
        ("for i in 4:\n    pass", "type-mismatch", "expected range", "4"),
        ("for i, j in T.grid(4):\n    pass", "unpack-mismatch", "expected 2 values, found 1", "i, j"),
        (
            "for i in range(4):\n    C = T.sblock_alloc_buffer((i,))",
            "misplaced",
            "before `i` is defined",
            "T.sblock_alloc_buffer((i,))",
        ),
    ],
)
def test_a_mistake_is_located(body, code, message, text):
    (found,) = in_kernel(body)
    assert (found.code, found.span.text) == (code, text)
    assert message in found.full_message


@pytest.mark.parametrize(
    ("text", "message", "place"),
    [
        (
            "@T.prim_func\ndef f(a: T.evaluate(1)):\n    pass",
            "cannot stand in a kernel's signature",
            "T.evaluate(1)",
        ),
        (
            "@R.function\ndef f(a: R.Any):\n    b: R.Any\n    return a",
            "expected `=` and a value for `b`",
            "b: R.Any",
        ),
    ],
)
def test_a_statement_out_of_its_place(text, message, place):
    (found,) = diagnostics(text)
    assert message in found.message and found.span.text == place


def test_independent_mistakes_are_all_reported():
    found = in_kernel("for i in range(4):\n    A[i] = 1\n    x = y\n    A[i, x] = 1\nA[0, i] = 1")
    assert [(each.line, each.code) for each in found] == [
        (4, "index-count"),
        (5, "undefined-variable"),
        (7, "undefined-variable"),
    ]


CALLER = """n = TypeVar("n")
@I.ir_module
class Module:
    @T.prim_func
    def twice(A: T.Buffer((n,), "float32"), B: T.Buffer(("n * 2",), "float32")):
        B[0] = A[0]

    @R.function
    def main(x: R.Tensor({given})):
        return R.call_tir(Module.twice, {args}, out_ty=R.Tensor({out}))
"""


@pytest.mark.parametrize(
    ("given", "args", "out", "code", "message", "label"),
    [
        ('(4,), "int32"', "(x,)", '(8,), "float32"', "dtype-mismatch", "argument 1 is", "A"),
        ('(4, 1), "float32"', "(x,)", '(8,), "float32"', "rank-mismatch", "but `A` of `twice`", "A"),
        ('(4,), "float32"', "(x,)", '(9,), "float32"', "shape-mismatch", "here n = 4", "B"),
        ('(4,), "float32"', "(x, x)", '(8,), "float32"', "bad-argument", "2 arguments and 1 output", "twice"),
    ],
)
def test_a_call_is_checked_against_the_kernel(given, args, out, code, message, label):
    (found,) = diagnostics(CALLER.format(given=given, args=args, out=out))
    assert (found.code, found.line, found.labels[0].span.text) == (code, 10, label)
    assert message in found.full_message


@pytest.mark.parametrize("given", ['(4,), "float32"', '("k",), "float32"', 'dtype="float32"'])
def test_a_call_that_may_fit_is_accepted(given):
    module = rx.parse(CALLER.format(given=given, args="(x,)", out='(8,), "float32"'))
    assert module["main"].ret.dims == (8,)
