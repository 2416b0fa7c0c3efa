"""Forms that TVM prints, some of which it cannot read back itself."""

from textwrap import dedent, indent

import pytest

import relaxscript as rx
from relaxscript.testing.round_trip import proven_text


def kernel(body, params='A: T.Buffer((8,), "float32"), B: T.Buffer((2,), "float32")', flags=""):
    return f"@T.prim_func{flags}\ndef f({params}):\n" + indent(dedent(body).strip("\n"), "    ") + "\n"


def in_block(body):
    return kernel(
        'for i in range(1):\n    with T.sblock("b"):\n' + indent(body, " " * 8), flags="(s_tir=True)"
    )


def canonical(text):
    return proven_text(rx.parse(text))


def assert_same(a, b):
    rx.assert_structural_equal(rx.parse(a), rx.parse(b))
    assert canonical(a) and canonical(b)


def error(text):
    with pytest.raises(rx.Error) as caught:
        canonical(text)
    [found] = caught.value.diagnostics
    return found


@pytest.mark.parametrize("header", ["T.reads(A[0:n[0]])", 'T.sblock_attr({"size": n[0]})'])
def test_a_header_mentions_a_buffer_before_its_allocation(header):
    allocation, rest = 'n = T.sblock_alloc_buffer((1,), "int32")', "n[0] = 4\nB[0] = A[n[0] - 1]"
    dump = in_block(f'n = T.Buffer((1,), "int32")  # kept\n{header}\n{allocation}\n{rest}')
    assert_same(dump, in_block(f"{allocation}\n{header}\n{rest}"))
    assert "n = T.Buffer" not in canonical(dump)


def test_a_header_mentions_a_buffer_of_an_inner_block():
    inner = 'with T.sblock("c"):\n    n = T.sblock_alloc_buffer((1,), "int32")\n    B[0] = A[n[0]]'
    text = canonical(in_block(f'n = T.Buffer((1,), "int32")\nT.reads(A[0:n[0]])\n{inner}'))
    assert text.index("n = T.Buffer") < text.index('T.sblock("b")')


@pytest.mark.parametrize(
    ("dtype", "shape"), [("float32", "(3, 2)"), ("uint8", "(3, 8)"), ("int16", "(3, 4)")]
)
def test_a_view_as_another_dtype_scales_the_last_dimension(dtype, shape):
    text = canonical(kernel(f'C = T.alloc_buffer((3, 4), "float16")\nV = C.view("{dtype}")\nV[0, 0] = 1'))
    assert f'V = T.decl_buffer({shape}, "{dtype}", data=C.data)' in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('V = A.view(4, "float32")', "expected a scalar"),
        ('V = A.view("n")', "unknown dtype"),
        ('V = T.decl_buffer("float32", data=A.data)', "found the dtype 'float32'"),
        ('V = T.alloc_buffer((4, "float16"))', "found the dtype 'float16'"),
        ("T.evaluate(T.sblock_alloc_buffer((1,))[0])", "on a line of its own"),
    ],
)
def test_an_argument_in_the_wrong_place_is_refused(line, message):
    found = error(kernel(line))
    assert message in found.message
    assert found.line == 3


def test_a_root_block_that_hands_out_a_pointer_keeps_its_empty_regions():
    body = 'with T.sblock("b"):\n    T.reads()\n    T.writes(B[0:2])\n    T.call_extern("int32", "g", B.data)'
    assert "T.reads()" in canonical(kernel(body, flags="(s_tir=True)"))


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("B[t] = 0\nT.launch_thread(t, 2)\nB[t] = 1", 4),
        ("with T.launch_thread(t, 2):\n    B[t] = 1\nB[t] = 0", 6),
    ],
)
def test_a_thread_has_no_value_outside_its_launch(body, line):
    found = error(kernel(f't = T.env_thread("threadIdx.x")\n{body}'))
    assert (found.line, found.message) == (
        line,
        "the thread `t` has no value here, outside its T.launch_thread",
    )


def test_text_that_would_be_indented_past_the_limit_is_refused():
    blocks = ", ".join(['T.sblock("b")'] * 95)
    found = error(kernel(f"with {blocks}:\n    B[0] = 0", flags="(s_tir=True)"))
    assert (found.code, found.line) == ("limit", 2)
    assert "indentation" in found.message
