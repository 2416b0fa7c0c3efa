"""No way of writing to a tensor changes the caller's arrays or another value, unless the docs say so."""

import textwrap
from typing import NamedTuple

import numpy as np
import pytest

import relaxscript as rx
from relaxscript import transform

T = 'R.Tensor((2, 2), "int32")'
B = 'T.Buffer((2, 2), "int32")'
X = np.array([[1, 2], [3, 4]], "int32")
CLEARED = [[0, 2], [3, 4]]

MODULE = f"""
@I.ir_module
class Module:
    @T.prim_func
    def clear(A: {B}):
        A[0, 0] = 0

    @T.prim_func
    def scratch(A: {B}, B: {B}):
        Module.clear(A.data)

    @R.function(pure=False)
    def unrelated(x: {T}):
        return R.call_tir_inplace(Module.clear, (x,), [0], {T})

    @R.function(pure=False)
    def helper(x: {T}):
{{helper}}

    @R.function(pure=False)
    def main(x: {T}, y: {T}):
{{main}}
"""


def clear(array, *outputs):
    array[0, 0] = 0
    return array


class Write(NamedTuple):
    # Clears the first element of `{}`, or tries to.
    call: str
    # Whether the program sees the change, and whether the caller does when `{}` is an input.
    visible: bool
    reaches_caller: bool


WRITES = [
    Write(f"R.call_tir(Module.scratch, ({{}},), {T})", False, False),
    Write(f'R.call_tir_with_grad(Module.scratch, ({{}},), {T}, "g")', False, False),
    Write(f'R.call_dps_packed("scratch", ({{}},), {T})', False, False),
    Write(f"R.call_tir_inplace(Module.scratch, ({{}}, R.zeros((2, 2), 'int32')), [1], {T})", False, False),
    Write("Module.clear({})", True, False),
    Write("Module.scratch({}, R.zeros((2, 2), 'int32'))", True, False),
    Write("Module.clear(R.memory.view({}))", True, False),
    Write(f'Module.clear(R.call_packed("vm.builtin.copy", {{}}, ty_args={T}))', True, False),
    Write("R.vm.call_tir_dyn(Module.clear, ({}, R.shape([])))", True, False),
    Write('R.call_packed("clear", {})', True, False),
    Write("R.invoke_closure(R.make_closure(Module.clear, ()), ({},))", True, False),
    Write("R.invoke_closure(R.make_closure(Module.clear, ({},)), ())", True, False),
    Write('R.call_packed("vm.builtin.invoke_closure", Module.clear, {})', True, False),
    Write(f"R.call_tir_inplace(Module.clear, ({{}},), [0], {T})", True, True),
    Write(f'R.call_inplace_packed("host", {{}}, inplace_indices=[0], ty_args={T})', True, True),
    Write('R.call_packed("host", {})', True, True),
    Write('R.call_builtin_with_ctx("host", ({},), ty_args=R.Any)', True, True),
    Write('R.call_pure_packed("host", {})', True, True),
    Write(f'R.call_dps_packed("host", ({{}},), {T})', True, True),
    Write(f'R.call_py_func("host", {{}}, out_ty={T})', True, True),
]
# Each has the type of its operand, and an interpreter is tempted to make it a view.
VIEWS = {
    "R.permute_dims({})": X.T,
    "R.reshape({}, (2, 2))": X,
    "R.reshape(R.flatten({}), (2, 2))": X,
    "R.squeeze(R.expand_dims({}, 0))": X,
    "R.broadcast_to({}, (2, 2))": X,
    'R.astype({}, "int32")': X,
    "R.flip({}, 0)": X[::-1],
    "R.strided_slice({}, [0], [0], [2])": X,
    "R.split({}, [2])[0]": X,
    "R.nn.batch_flatten({})": X,
    "R.builtin.stop_lift_params({})": X,
    "R.grad.no_grad({})": X,
}
each_write = pytest.mark.parametrize("write", WRITES, ids=[write.call for write in WRITES])


def parse(main, helper=("return x",)):
    bodies = {"main": main, "helper": helper}
    return rx.parse(MODULE.format(**{k: textwrap.indent("\n".join(v), " " * 8) for k, v in bodies.items()}))


def run(module, *inputs):
    return rx.Interpreter(module, {"host": clear})["main"](*(inputs or (X.copy(), X.copy())))


def placed(call, operand):
    """The lines of `main` and of `helper`, for each place in which the write can stand."""
    here, there = f"w = {call.format(operand)}", f"w = {call.format('x')}"
    yield [here], ["return x"]
    yield [f"h = Module.helper({operand})"], [there, "return x"]
    yield [f"t = (y, {operand})", f"w = {call.format('t[1]')}"], ["return x"]
    yield [f"w = {call.format(f'Module.helper({operand})')}"], ["return x"]
    yield ["if R.const(True):", f"    {here}", "    r = y", "else:", "    r = y"], ["return x"]
    local = ["@R.function(pure=False)", f"def local(x: {T}) -> {T}:"]
    yield [*local, f"    {there}", "    return x", f"h = local({operand})"], ["return x"]


@each_write
def test_the_callers_array_changes_only_when_asked(write):
    for lines, helper in placed(write.call, "x"):
        x, y = X.copy(), X.copy()
        result = run(parse([*lines, "return x"], helper), x, y)
        assert result.tolist() == (CLEARED if write.visible else X.tolist()), lines
        assert x.tolist() == (CLEARED if write.reaches_caller else X.tolist()), lines
        assert y.tolist() == X.tolist()


@each_write
def test_a_write_leaves_earlier_values_alone(write):
    views = [f"v{i} = {view.format('a')}" for i, view in enumerate(VIEWS)]
    names = ", ".join(f"v{i}" for i in range(len(VIEWS)))
    for lines, helper in placed(write.call, "a"):
        results = run(parse(["a = x + x - x", *views, *lines, f"return {names}"], helper))
        assert [each.tolist() for each in results] == [each.tolist() for each in VIEWS.values()], lines


@each_write
def test_a_write_to_a_rearranged_tensor_leaves_its_source_alone(write):
    lines = [f"w{i} = {write.call.format(view.format('x'))}" for i, view in enumerate(VIEWS)]
    x = X.copy()
    assert run(parse([*lines, "return x"]), x, X.copy()).tolist() == X.tolist()
    assert x.tolist() == X.tolist()


@each_write
def test_a_view_that_a_callee_made_is_a_value_too(write):
    lines = ["a = x + x - x", "v = Module.helper(a)", f"w = {write.call.format('a')}", "return v"]
    assert run(parse(lines, ["return R.permute_dims(x)"])).tolist() == X.T.tolist()


def test_one_array_may_be_passed_twice():
    module = parse(
        ["v = R.permute_dims(y)", f"w = R.call_tir_inplace(Module.clear, (x,), [0], {T})", "return v"]
    )
    x = X.copy()
    assert run(module, x, x).tolist() == X.T.tolist()


def test_an_extern_may_write_later_to_what_it_was_given_or_gave():
    lines = [
        "a = x + x",
        'k = R.call_pure_packed("keep", a)',
        f'b = R.call_packed("give", ty_args={T})',
        "u = R.permute_dims(a)",
        "v = R.permute_dims(b)",
        'w = R.call_packed("poke")',
        "return u, v",
    ]
    held = [X.copy()]
    externs = {"keep": held.append, "give": lambda: held[0], "poke": lambda: [clear(each) for each in held]}
    u, v = rx.Interpreter(parse(lines), externs)["main"](X, X)
    assert (u.tolist(), v.tolist()) == ((2 * X.T).tolist(), X.T.tolist())


@pytest.mark.parametrize(
    "write", [write for write in WRITES if "host" not in write.call], ids=lambda w: w.call
)
def test_passes_keep_the_results_of_programs_that_write(write):
    for lines, helper in placed(write.call, "a"):
        start = [f'a = R.negative(R.const({(-X).tolist()}, "int32"))', "v = R.permute_dims(a)"]
        module = parse([*start, *lines, "return v, R.add(a, a)"], helper)
        changed = transform.apply(module, "fold-constants", "dead-code")
        assert [each.tolist() for each in run(changed)] == [each.tolist() for each in run(module)], lines


def test_only_what_a_kernel_writes_is_copied():
    seen = {}
    module = parse(["w = Module.clear(x)", "a = x", "b = y", "return a"])
    x, y = X.copy(), X.copy()
    rx.Interpreter(module, callback=lambda b, value, _: seen.update({b.var.name: value}))["main"](x, y)
    assert seen["a"] is not x and seen["b"] is y


def test_a_write_elsewhere_does_not_cost_a_copy():
    seen = {}
    module = parse(["v = R.permute_dims(y)", "w = Module.clear(x + x)", "return v"])
    rx.Interpreter(module, callback=lambda b, value, _: seen.update({b.var.name: value}))["main"](X, X)
    assert np.shares_memory(seen["v"], X)


def test_a_write_through_a_memory_view_reaches_a_tensor_of_any_strides():
    lines = ["a = R.negative(R.permute_dims(x))", "w = Module.clear(R.memory.view(a))", "return a"]
    assert run(parse(lines)).tolist() == [[0, -3], [-2, -4]]
