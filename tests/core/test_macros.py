"""Macros, helper functions, f-strings and comprehensions in a script of its own."""

import textwrap

import pytest

import relaxscript as rx


def kernel(body, header=""):
    signature = '@T.prim_func(s_tir=True)\ndef main(A: T.Buffer((8,), "int32")):\n'
    return f"{textwrap.dedent(header)}\n{signature}{textwrap.indent(textwrap.dedent(body), '    ')}\n"


def errors(text):
    with pytest.raises(rx.Error) as caught:
        rx.parse(text)
    return caught.value.diagnostics


@pytest.mark.parametrize(
    ("header", "body", "expanded"),
    [
        (
            "i = 3\n@T.macro\ndef m(B):\n    B[i] = 1",
            "for i in range(2):\n    m(A)",
            "for i in range(2):\n    A[3] = 1",
        ),
        (
            "i = 3\n@T.macro(hygienic=False)\ndef m(B):\n    B[i] = 1",
            "for i in range(2):\n    m(A)",
            "for i in range(2):\n    A[i] = 1",
        ),
        (
            "@T.macro\ndef m(i, *rest, to, by=2, **more):\n    to[i] = rest[1] * by + more['k']",
            "m(0, 1, 5, to=A, k=1)",
            "A[0] = 11",
        ),
        (
            "@T.inline\ndef m(B, n):\n    if n > 0:\n        B[n] = n\n        m(B, n - 1)",
            "m(A, 2)",
            "A[2] = 2\nA[1] = 1",
        ),
        (
            "",
            "y = A[0]\n@T.inline\ndef m():\n    A[1] = y\nfor y in range(2):\n    m()",
            "y = A[0]\nfor j in range(2):\n    A[1] = y",
        ),
        (
            "@T.macro\ndef m(B, v):\n    t = v\n    B[0] = t",
            "for i in range(2):\n    m(A, i)",
            "for i in range(2):\n    t = i\n    A[0] = t",
        ),
        ("def twice(x):\n    return x * 2", "A[0] = twice(A[1])", "A[0] = A[1] * 2"),
        (
            "def pick(x, on=None):\n    if on is None:\n        return x\n    return 0",
            "A[0] = pick(4) + pick(4, 1)",
            "A[0] = 4",
        ),
        (
            "def total(B, n):\n    s = B[0]\n    for i in range(1, n):\n        s += B[i]\n    return s",
            "A[7] = total(A, 3)",
            "A[7] = A[0] + A[1] + A[2]",
        ),
        (
            "def cell(dtype):\n    return T.sblock_alloc_buffer((1,), dtype)",
            "c = cell('int32')\nc[0] = 1",
            "c = T.sblock_alloc_buffer((1,), 'int32')\nc[0] = 1",
        ),
        ("bits = 8", "A[0] = T.Cast(f'int{bits * 2:d}', A[1])", "A[0] = T.Cast('int16', A[1])"),
        ("import math", "A[0] = math.ceil(7 / 2) + sum([i * i for i in range(4) if i != 2])", "A[0] = 14"),
        ("t = 'i%d' % 8", "A[0] = 1 if t in ('i8', 'u8') and 'u' not  in t else 2", "A[0] = 1"),
        ("", "first, *rest = T.meta_var((1, 2, 3))\nA[first] = len(rest)", "A[1] = 2"),
    ],
)
def test_a_kernel_equals_its_expansion(header, body, expanded):
    rx.assert_structural_equal(rx.parse(kernel(body, header)), rx.parse(kernel(expanded)))


def test_the_blocks_of_later_expansions_are_numbered():
    text = rx.parse(
        kernel("m(A)\nm(A)", '@T.macro\ndef m(B):\n    with T.sblock("b"):\n        B[0] = 1')
    ).script()
    assert 'T.sblock("b")' in text
    assert 'T.sblock("b_1")' in text


def test_a_relax_macro_binds_its_result():
    macro = "@R.macro\ndef m(x):\n    a = R.exp(x)\n    return R.add(a, a)\n"
    function = '@R.function\ndef main(x: R.Tensor((2,), "float32")):\n    {}\n    return y\n'
    expanded = "a = R.exp(x)\n    b = R.add(a, a)\n    y = b"
    rx.assert_structural_equal(
        rx.parse(macro + function.format("y = m(x)")), rx.parse(function.format(expanded))
    )


def test_a_mistake_in_a_macro_is_reported_once_and_names_the_call():
    (found,) = errors(kernel("m(A)\nm(A)", "@T.macro\ndef m(B):\n    B[0, 0] = 1"))
    assert (found.code, found.line) == ("index-count", 3)
    assert (found.labels[-1].message, found.labels[-1].span.text) == ("in this call of `m`", "m(A)")


@pytest.mark.parametrize(
    ("header", "body", "line", "message"),
    [
        ("@T.macro\ndef m():\n    A[0] = 1", "m()", 3, "undefined variable `A`"),
        ("@T.macro\ndef m(B):\n    t = B[0]", "m(A)\nA[0] = t", 7, "undefined variable `t`"),
        ("@T.macro\ndef m(B):\n    pass", "m()", 6, "m: missing a required argument: 'B'"),
        ("@R.macro\ndef m(B):\n    return B", "m(A)", 6, "cannot be called here"),
        ("@T.macro(clean=True)\ndef m(B):\n    pass", "pass", 1, "T.macro takes only `hygienic"),
        ("def m(B):\n    B[0] = 1", "m(A)", 2, "a helper function may only"),
        ("def forgotten(B):\n    return B", "pass", 1, "expected `@R.function` or `@T.prim_func`"),
        ("@T.inline\ndef m():\n    m()\n    m()", "m()", 3, "the depth of calls"),
        ("def f(n):\n    return f(n - 1) + f(n - 1) if n else 1", "A[0] = f(30)", 2, "all that is expanded"),
        ("def d(x):\n    return x, x", f"A[0] = len({'d(' * 30}1{')' * 30})", 5, "the number of parts"),
        ("", "A[0] = len([i for i in range(10**12)])", 4, "the length of this range"),
        ("", "T.func_attr({'a': f'{1:99999999999}'})", 4, "the width of this field"),
        ("", "T.func_attr({'a': f'{A}'})", 4, "formats only constants"),
        ("", "T.func_attr({'a': f'{typo}'})", 4, "undefined variable `typo`"),
    ],
)
def test_errors(header, body, line, message):
    (found,) = errors(kernel(body, header))
    assert message in found.message
    assert found.line == line


def test_a_kernel_takes_no_default():
    (found,) = errors("@T.prim_func\ndef f(n: T.int32 = 1):\n    pass\n")
    assert (found.line, found.message) == (2, "only a macro's parameter takes a default")
