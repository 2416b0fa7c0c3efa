import pytest
from support.faulty_models import FUSED, OPS, PLANNED

import relaxscript as rx
from relaxscript.debug.reduction import reduce_failing
from relaxscript.ir import tir


def reduced(text, *words):
    """The smallest program that has these words. Each candidate must be well typed."""

    def fails(module):
        assert rx.structural_equal(rx.parse(module.script()), module)
        return all(word in module.script() for word in words)

    return reduce_failing(rx.parse(text), fails)


def ops(module):
    return [binding.value.op.name for binding in module["main"].body.bindings]


def test_one_op_is_left_at_the_smallest_sizes():
    module = reduced(OPS, "matmul")
    assert ops(module) == ["matmul"]
    assert [param.ty.shape[1] for param in module["main"].params] == [2, 2]


def test_a_chain_can_stay_connected():
    def fails(module):
        text = module.script()
        return (
            "R.exp(x)" in text
            and "R.tanh" in text
            and "Tuple" not in text
            and len(module["main"].params) == 1
        )

    text = '@R.function\ndef main(x: R.Tensor((4,), "float32")):\n    return R.tanh(R.sin(R.cos(R.exp(x))))'
    assert ops(reduce_failing(rx.parse(text), fails)) == ["exp", "tanh"]


@pytest.mark.parametrize("stage", [FUSED, PLANNED], ids=["fused", "planned"])
def test_one_statement_of_one_kernel_is_left(stage):
    module = reduced(stage, "T.max")
    assert list(module) == ["dense"] and not module["dense"].private
    stores = [s for s in tir.statements(module["dense"].body) if isinstance(s, tir.Store)]
    assert [store.value.op for store in stores] == ["max"] and "+" not in module.script()


def test_no_cut_puts_an_access_out_of_bounds():
    text = """
@T.prim_func(s_tir=True)
def shift(A: T.Buffer((9,), "float32"), B: T.Buffer((8,), "float32")):
    for i in range(8):
        if i < 7:
            B[i] = A[i + 2]
"""
    module = reduced(text, "i + 2", "range")
    assert rx.check(module) == [] and "A[i + 2]" in module.script()


def test_branches_callers_constants_and_attributes_go():
    text = """
@I.ir_module
class Module:
    I.module_attrs({"note": 1})

    @R.function(private=True)
    def inner(c: R.Tensor((), "bool"), x: R.Tensor((3,), "float32")) -> R.Tensor((3,), "float32"):
        R.func_attr({"Primitive": 1})
        if c:
            y = R.exp(x)
        else:
            y = R.divide(R.cos(x), R.const([1, 2, 3], "float32"))
        return y

    @R.function
    def main(c: R.Tensor((), "bool"), x: R.Tensor((3,), "float32")):
        return Module.inner(c, R.sin(x))
"""
    module = reduced(text, "divide")
    assert [
        word for word in ("if", "main", "R.const", "attr", "cos", "bool") if word in module.script()
    ] == []


def test_the_count_of_inputs_follows_the_parameters():
    text = OPS.replace("        with R.d", '        R.func_attr({"num_input": 1})\n        with R.d')
    main = reduced(text, "matmul", "num_input")["main"]
    assert ([param.name for param in main.params], main.attrs["num_input"]) == (["e", "w"], 1)


@pytest.mark.parametrize(("answer", "code"), [(False, "nothing-to-reduce"), (True, "bad-test")])
def test_the_test_must_tell_programs_apart(answer, code):
    with pytest.raises(rx.Error) as raised:
        reduce_failing(rx.parse(OPS), lambda module: answer)
    assert raised.value.diagnostics[0].code == code
