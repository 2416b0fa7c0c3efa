"""`tir_vars=` of earlier releases becomes arguments, before the outputs."""

from textwrap import indent

import numpy as np
import pytest

import relaxscript as rx

OUT = 'R.Tensor((1,), "int64")'
MODULE = """@I.ir_module
class Module:
    @T.prim_func
    def pick(
        A: T.Buffer((4,), "int64"),
        B: T.Buffer((1,), "int64"),  # the result
        i: T.int32,
        j: T.int64,
    ):
        B[0] = A[i] + j

    @R.function(pure=False)
    def main(x: R.Tensor((4,), "int64"), s: {shape}):
        cls = Module
{body}
"""


def parsed(body, shape='R.Shape(["m", "n"])'):
    module = rx.parse(MODULE.format(shape=shape, body=indent(body, " " * 8)))
    assert "tir_vars" not in module.script()
    rx.assert_structural_equal(module, rx.parse(module.script()))
    return module


def result(module):
    return rx.run(module, "main", np.array([10, 20, 30, 40]), (2, 5)).tolist()


def order(kernel):
    return "".join(param.name for param in kernel.params)


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ("R.Shape", f"return R.call_tir(cls.pick, (x,), out_sinfo={OUT}, tir_vars=R.shape([2, 5]))"),
        ("R.Shape", f"return R.call_tir(cls.pick, x, {OUT}, [2, 5])"),
        ("R.Shape", f"return R.call_tir_with_grad(cls.pick, x, {OUT}, 'g', tir_vars=(2, 5))"),
        ("R.Shape", f"return R.call_tir(cls.pick, x, {OUT}, tir_vars=s)"),
        ("R.Shape(ndim=2)", f"t = (x,)\nreturn R.call_tir(cls.pick, t, {OUT}, tir_vars=s)"),
        (
            'R.Shape(["m", "n"])',
            f"y = R.call_tir(cls.pick, x, {OUT}, s)\nreturn R.call_tir(cls.pick, x, {OUT}, s)",
        ),
    ],
)
def test_the_kernel_is_reordered(shape, body):
    module = parsed(body, shape)
    assert (list(module.functions), order(module["pick"])) == (["pick", "main"], "AijB")
    assert 'B: T.Buffer((1,), "int64"),  # the result' in module.script()
    assert result(module) == [35]


def test_a_scalar_takes_its_parameter_s_dtype():
    assert '(x, T.Cast("int32", m), n)' in parsed(f"return R.call_tir(cls.pick, x, {OUT}, s)").script()


@pytest.mark.parametrize(
    "other",
    [
        "cls.pick(x, y, T.int32(0), 1)",
        f"z = R.call_tir_inplace(cls.pick, (x, y), [1], {OUT}, tir_vars=[0, 1])",
    ],
)
def test_a_kernel_that_is_also_needed_as_it_is_gets_a_copy(other):
    call = f"R.call_tir(cls.pick, x, {OUT}, tir_vars=s)"
    module = parsed(f"y = {call}\n{other}\nreturn R.add(y, {call})")
    assert (order(module["pick"]), order(module["pick_1"]), module["pick_1"].private) == (
        "ABij",
        "AijB",
        True,
    )
    assert result(module) == [11 + 35]


@pytest.mark.parametrize(
    ("scalars", "code", "message", "text"),
    [
        ("x", "type-mismatch", "expected a shape for `tir_vars`, found `x`", "tir_vars=x"),
        ("'a'", "type-mismatch", 'expected a shape for `tir_vars`, found "a"', "tir_vars='a'"),
        (
            "[1]",
            "bad-argument",
            "has 4 parameters, but the call passes 2 arguments and 1 output",
            "R.call_tir(",
        ),
    ],
)
def test_a_mistake_is_located(scalars, code, message, text):
    with pytest.raises(rx.Error) as caught:
        parsed(f"return R.call_tir(cls.pick, x, {OUT}, tir_vars={scalars})")
    (found,) = caught.value.diagnostics
    assert found.code == code and message in found.message and found.span.text.startswith(text)
