"""A script without annotations equals TVM's dump of it, however TVM spells the dimensions."""

import json

import pytest
from support.ops import function_text, infer, refuse

import relaxscript as rx
from relaxscript.compare import difference

SCRIPT = """\
n, m = TypeVar("n"), TypeVar("m")

@R.function
def main(x: R.Tensor((1, m, n), "float32"), k: T.int64):
    y{} = {}
    return y
"""


@pytest.mark.parametrize(
    ("call", "shape", "equal"),
    [
        ("R.strided_slice(x, [2], [0], [m])", "1, m, T.min(m, n)", True),
        ("R.strided_slice(x, [2], [0], [k])", "1, m, T.min(k, n)", False),
        ("R.strided_slice(x, [2], [1], [9223372036854775807])", "1, m, n - T.min(1, n)", True),
        (
            "R.strided_slice(x, [2], [0], [-9223372036854775807])",
            "1, m, T.max(n - 9223372036854775807, 0)",
            True,
        ),
        (
            "R.nn.max_pool1d(x, 2, 2, ceil_mode=True)",
            "1, m, T.if_then_else(n % 2 == 0, n // 2, n // 2 + 1)",
            True,
        ),
        (
            "R.nn.max_pool1d(x, 2, 2, ceil_mode=True)",
            "1, m, T.if_then_else(n % 4 == 0, n // 2, n // 2 + 1)",
            False,
        ),
        ("R.reshape(x, (m, n // 2, -1))", "m, n // 2, n // (n // 2)", True),
        ('R.einsum((x, R.const([[1], [2]], "float32")), "i...k,...i->...")', "2,", True),
    ],
)
def test_spellings_of_a_shape(call, shape, equal):
    typed = rx.parse(SCRIPT.format("", call))
    dumped = rx.parse(SCRIPT.format(f': R.Tensor(({shape}), "float32")', call))
    assert rx.structural_equal(typed, dumped) is rx.structural_equal(dumped, typed) is equal
    assert not equal or rx.structural_hash(typed) == rx.structural_hash(dumped)


def test_a_local_function_s_result_loses_the_dimensions_that_it_captures():
    text = SCRIPT.replace("    y{} = {}", "    @R.function\n    def f():\n        return x\n    y = f()")
    assert str(rx.parse(text)["main"].ret) == 'R.Tensor(dtype="float32", ndim=3)'


def test_an_attribute_with_a_line_break_is_read_from_the_metadata():
    nodes = [("ffi.String", "ffi.String"), ("ffi.String", "a\nb"), ("ffi.Array", [1]), ("ffi.Map", [0, 2])]
    graph = {"root_index": 3, "nodes": [{"type": kind, "data": data} for kind, data in nodes]}
    body = '@R.function\ndef f():\n    R.func_attr({"source": metadata["ffi.String"][0]})\n    return ()'
    module = rx.parse(f"metadata = tvm.ir.load_json({json.dumps(graph)!r})\n{body}")
    assert module["f"].attrs == {"source": "a\nb"}


def kernel(value):
    return rx.parse(f'@T.prim_func\ndef f(A: T.Buffer((4,), "int32"), i: T.int32):\n    A[0] = {value}')


def test_a_difference_can_be_a_load():
    assert difference(kernel("A[i]"), kernel("T.exp(A[1])")).left == "A[i]"


@pytest.mark.parametrize(
    ("written", "folded"),
    [("T.min(i, i)", "i"), ("T.fabs(-2.0)", "2.0"), ("T.floor(2.5)", "2.0"), ("T.round(2.5)", "2.0")],
)
def test_what_tvm_folds_is_folded(written, folded):
    rx.assert_structural_equal(kernel(written), kernel(folded))


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ('R.nn.pad(x, [0, 0, 0, 0, 0, 0], pad_value="-inf")', 'pad_value=float("-inf")'),
        ('R.nn.leakyrelu(x, alpha="nan")', 'alpha=float("nan")'),
        ("R.clip(x, 0, T.float64(1e300))", 'T.FloatImm("float64", 1e+300)'),
    ],
)
def test_numbers_that_tvm_prints_and_cannot_read(written, printed):
    assert printed in rx.parse(SCRIPT.format("", written)).script()


@pytest.mark.parametrize(
    ("call", "ty"),
    [
        ("R.ccl.allgather(a, 2)", 'R.Tensor((6, 2), "int8")'),
        ("R.ccl.allgather(b, 2)", 'R.Tensor(dtype="int8", ndim=1)'),
        ('R.einsum((b, c), "i,j")', 'R.Tensor(dtype="int8", ndim=2)'),
    ],
)
def test_operands_whose_shape_is_a_variable(call, ty):
    shapes = {"s": "R.Shape([3, 2])", "t": "R.Shape(ndim=1)"}
    assert infer(call, **shapes, a='R.Tensor(s, "int8")', b='R.Tensor(t, "int8")', c="R.Tensor((2,))") == ty


def test_a_plain_pad_value_needs_a_dtype_to_take():
    refuse("R.layout_transform(x, lambda i: (i,), 0)", "expected a known dtype for `x`", x="R.Tensor((2,))")


@pytest.mark.parametrize(("starts", "longest"), [(1, 0), (-1, 0), (1, -1)])
def test_one_known_rank_tells_the_order_of_a_dumped_attention(starts, longest):
    types = {"x": "R.Tensor(ndim=4)", "s": f"R.Tensor(ndim={starts})", "m": f"R.Tensor(ndim={longest})"}
    calls = (f"R.nn.attention_var_len(x, x, x, {rest})" for rest in ("s, m", "s, s, m, m"))
    rx.assert_structural_equal(*(rx.parse(function_text(call, types)) for call in calls))
