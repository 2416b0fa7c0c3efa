import numpy as np
import pytest
from support.faulty_models import FUSED, OPS, PLANNED, planted

import relaxscript as rx
from relaxscript.debug import judge
from relaxscript.debug.reduction import reduce_pair

INIT = "with T.init():\n                    P[vi, vj] = T.float32(0.0)"
# The right text, the wrong one, what is then reported, and the one op of A that is left.
FAULTS = {
    "first": ("T.exp(X[vi, vj])", "T.exp2(X[vi, vj])", "results-differ", ["exp"]),
    "head of a kernel": ("+ X[vi, vk] * W", "- X[vi, vk] * W", "results-differ", ["matmul"]),
    "tail of a kernel": ("P[vi, vj] + B", "P[vi, vj] - B", "results-differ", ["add", "nn.relu"]),
    "last": ("Y[vi] + X[vi, vk]", "Y[vi] - X[vi, vk]", "results-differ", ["mean"]),
    "undefined": (
        INIT,
        INIT.replace("P[vi, vj] = T.float32(0.0)", "T.evaluate(0)"),
        "undefined-value",
        ["matmul"],
    ),
    "out of bounds": ("* W[vk, vj]", "* W[vk + 1, vj]", "index-out-of-range", ["matmul"]),
}


def reduced(a, b, **options):
    return reduce_pair(rx.parse(a), rx.parse(b), **options)


def ops(module):
    return [binding.value.op.name for binding in module["main"].body.bindings]


@pytest.mark.parametrize("stage", [FUSED, PLANNED], ids=["fused", "planned"])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_kernel_is_left_and_mending_it_ends_the_disagreement(stage, fault):
    right, wrong, code, left = FAULTS[fault]
    pair = reduced(OPS, planted(stage, right, wrong))
    assert (pair.fault.code, ops(pair.a), len(pair.b)) == (code, left, 2)
    assert pair.elements <= 12 * 2 + 12
    assert judge(pair.a, pair.b, given=pair.inputs).outcome == "differ"
    assert judge(pair.a, rx.parse(planted(pair.b.script(), wrong, right)))


def test_the_inputs_are_the_values_that_the_model_computed():
    x = np.linspace(-1, 1, 24, dtype="float32").reshape(2, 12)
    pair = reduced(OPS, planted(FUSED, "+ X[vi, vk] * W", "- X[vi, vk] * W"), given={"x": x})
    np.testing.assert_array_equal(pair.inputs["e"], np.exp(x)[:1, :2])


def test_a_size_stays_if_cutting_it_would_change_the_meaning_of_one_side():
    """The kernel divides by 3 and by 2, which makes a mean of six elements and of no other number."""
    right = planted(FUSED, "/ T.float32(6.0)", "/ T.float32(4.0) / T.float32(1.5)")
    pair = reduced(OPS, planted(right, "Y[vi] + X", "Y[vi] - X"))
    assert [array.shape for array in pair.inputs.values()] == [(1, 6)]


def test_results_that_are_all_nan_do_not_vouch_for_a_size():
    right = planted(FUSED, "/ T.float32(6.0)", "/ T.float32(4.0) / T.float32(1.5)")
    pair = reduced(OPS, planted(right, "+ X[vi, vk] /", "+ T.sqrt(-1 - X[vi, vk]) /"))
    assert [array.shape for array in pair.inputs.values()] == [(1, 6)]


def test_what_two_kernels_share_is_cut_from_both():
    pair = reduced(FUSED, planted(FUSED, "P[vi, vj] + B", "P[vi, vj] - B"))
    a, b = pair.a.script(), pair.b.script()
    assert "T.max" not in a and a.replace("] + B[", "] - B[") == b != a


def chain(*steps):
    lines = "".join(f"    x = {step}\n" for step in steps)
    return f'@R.function\ndef main(x: R.Tensor((5, 5), "float32")):\n{lines}    return x\n'


def test_a_value_in_another_layout_is_not_taken_for_the_fault():
    a = chain("R.exp(x)", "R.sin(x)", "R.tanh(x)", "R.negative(x)")
    b = chain("R.exp(R.permute_dims(x))", "R.permute_dims(R.sin(x))", "R.sigmoid(x)", "R.negative(x)")
    pair = reduced(a, b)
    assert (ops(pair.a), ops(pair.b)) == (["tanh"], ["sigmoid"])


def test_a_wrong_operand_keeps_what_makes_both_operands():
    start = "R.exp(x); y = R.sin(x); z = R.cos(x)".replace("; ", "\n    ")
    pair = reduced(chain(start, "R.tanh(y)", "R.negative(x)"), chain(start, "R.tanh(z)", "R.negative(x)"))
    assert (ops(pair.a), ops(pair.b)) == (["sin"], ["cos"])


def test_only_the_wrong_output_is_left():
    a = chain("(R.exp(x), R.sin(x), R.cos(x))")
    pair = reduced(a, a.replace("sin", "tanh"))
    assert (ops(pair.a), ops(pair.b), pair.elements) == (["sin"], ["tanh"], 4)


def test_two_kernels_need_no_relax_function():
    kernel = """
@T.prim_func(s_tir=True)
def double(A: T.Buffer((64,), "float32"), B: T.Buffer((64,), "float32")):
    for i in range(64):
        B[i] = A[i] + A[i]
"""
    pair = reduced(kernel, kernel.replace("+", "*"))
    assert (pair.function, pair.elements) == ("double", 4)


def test_the_tolerance_holds_throughout():
    a, b = chain("x + R.const(1.0)", "R.exp(x)"), chain("x + R.const(1.001)", "R.sin(x)")
    assert ops(reduced(a, b, atol=0.1).b) == ["sin"]


@pytest.mark.parametrize(
    ("a", "message"),
    [(OPS, "the results agree"), (planted(FUSED, *FAULTS["undefined"][:2]), "A itself fails")],
    ids=["agree", "A fails"],
)
def test_there_must_be_something_to_reduce(a, message):
    with pytest.raises(rx.Error) as raised:
        reduced(a, FUSED)
    assert raised.value.diagnostics[-1].code == "nothing-to-reduce"
    assert message in raised.value.diagnostics[-1].message


def test_a_value_that_one_side_overwrites_does_not_become_an_input():
    call = 'R.call_tir_inplace(Module.twice, (e,), [0], R.Tensor((8,), "float32"))'
    text = f"""
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def twice(A: T.Buffer((8,), "float32")):
        for i in range(8):
            A[i] = A[i] * A[i]

    @R.function
    def main(x: R.Tensor((8,), "float32")):
        e = R.exp(R.sin(x))
        return R.cos({call})
"""
    pair = reduced(text.replace(call, "R.add(e, e)"), text)
    assert ops(pair.a) == ["exp", "add"]
    assert judge(pair.a, rx.parse(planted(pair.b.script(), "] * A[", "] + A[")))


def test_the_fault_is_followed_into_a_fused_function():
    fused = """
@I.ir_module
class Module:
    @R.function(private=True)
    def fused(p: R.Tensor(("m", 5), "float32")) -> R.Tensor(("m", 5), "float32"):
        return R.negative(R.sigmoid(R.sin(p)))

    @R.function
    def main(x: R.Tensor((5, 5), "float32")):
        return R.cos(Module.fused(R.exp(x)))
"""
    pair = reduced(chain("R.cos(R.negative(R.tanh(R.sin(R.exp(x)))))"), fused)
    assert (ops(pair.a), ops(pair.b), list(pair.b)) == (["tanh"], ["sigmoid"], ["main"])
