"""A variable that a shape defines is not negative, but only in the function where that is so."""

import pickle
import threading

import numpy as np
import pytest

import relaxscript as rx
from relaxscript.ir import SymVar, TensorType, Var
from relaxscript.ir.arith import dims
from relaxscript.ir.sizes import sizes_of
from relaxscript.printer import script

SLICE = """
@R.function
def main(x: R.Tensor(("n",), "float32"), y: R.Tensor((9,), "float32")):
    n = T.int64()
    z{annotation} = R.strided_slice(y, [0], [0], [n])
    return z
"""
# As a slice by a size is typed, and the same with a test of its sign.
INFERRED = SLICE.format(annotation="")
GUARDED = SLICE.format(annotation=': R.Tensor((T.min(T.max(n, 0), 9),), "float32")')


def emit_slice(builder, y, n):
    return builder.emit(rx.op.strided_slice(y, [0], [0], [n]))


def add_function(builder, name, n, is_size):
    y = Var("y", TensorType((9,), "float32"))
    with builder.function(name, [Var("x", TensorType((n,), "float32")) if is_size else n, y]):
        builder.emit_func_output(emit_slice(builder, y, n))


def length(function, n):
    return dims.evaluate(function.body.result.ty.dims[0], {function.body.result.ty.variables[0]: n})


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_functions_that_share_a_variable_assume_different_things(order):
    n, builder = SymVar("n"), rx.BlockBuilder()
    for is_size in order:
        add_function(builder, "sized" if is_size else "signed", n, is_size)
    module = builder.get()
    assert repr(module["sized"].body.result.ty.dims[0]) == "T.min(n, 9)"
    assert length(module["signed"], -2) == 7
    assert rx.run(module, "signed", -2, np.zeros(9, "float32")).shape == (7,)


def test_a_function_that_is_built_inside_another_does_not_change_it():
    n, builder, y = SymVar("n"), rx.BlockBuilder(), Var("y", TensorType((9,), "float32"))
    with builder.function("signed", [n, y]):
        add_function(builder, "sized", n, is_size=True)
        builder.emit_func_output(emit_slice(builder, y, n))
    assert length(builder.get()["signed"], -2) == 7


def test_a_finished_module_is_not_changed_by_building_another():
    module, twin = rx.parse(INFERRED), rx.parse(GUARDED)
    before = module.script(), rx.structural_hash(module), pickle.dumps(module["main"].params[0].ty)
    for each in (module, twin):
        add_function(rx.BlockBuilder(), "signed", each["main"].params[0].ty.dims[0], is_size=False)
    assert (module.script(), rx.structural_hash(module), pickle.dumps(module["main"].params[0].ty)) == before
    assert rx.structural_equal(module, twin) and rx.structural_equal(twin["main"], module["main"])
    assert rx.structural_hash(module) == rx.structural_hash(twin)


def test_nothing_is_assumed_outside_a_function():
    (n,) = rx.parse(INFERRED)["main"].params[0].ty.dims
    assert not dims.non_negative(n)


def test_the_printer_and_the_editor_know_the_sizes():
    module = rx.parse(GUARDED)
    assert "z = R.strided_slice" in script(module, types=False)
    graph = rx.Graph(module["main"])
    x, y = graph.params
    graph.result = rx.op.strided_slice(y, [0], [0], [x.ty.dims[0] + 1])
    assert repr(graph.function().ret.dims[0]) == "T.min(n + 1, 9)"


def test_a_match_cast_makes_sizes_only_of_new_variables():
    function = rx.parse("""
@R.function
def main(x: R.Tensor(ndim=2), k: T.int64):
    m = T.int64()
    y = R.match_cast(x, R.Tensor((m, k)))
    return y
""")["main"]
    assert [var.name for var in sizes_of(function)] == ["m"]


def test_assumptions_stay_in_their_thread_and_their_block():
    n, seen = SymVar("n"), []
    with dims.assuming({n: dims.SIZE}):
        thread = threading.Thread(target=lambda: seen.append(dims.non_negative(n)))
        thread.start()
        thread.join()
        seen.append(dims.non_negative(n))
    assert [*seen, dims.non_negative(n)] == [False, True, False]
