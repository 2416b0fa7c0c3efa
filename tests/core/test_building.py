import copy
import inspect

import numpy as np
import pytest

import relaxscript as rx
from relaxscript import ops
from relaxscript.ir.traversal import rewrite


def tensor(name, *shape, **options):
    return rx.Var(name, rx.TensorType(shape, "float32", **options))


def test_a_built_function_equals_the_same_one_parsed():
    n = rx.SymVar("n")
    x, w = tensor("x", n, 8), tensor("w", 8, 4)
    builder = rx.BlockBuilder()
    with builder.function("main", [x, w], attrs={"num_input": 1}):
        with builder.dataflow():
            halves = builder.emit(rx.op.split(rx.op.nn.relu(rx.op.matmul(x, w)), 2, axis=1))
            flat = builder.emit_output(rx.op.reshape(halves[1], (n * 2,)))
        builder.emit_func_output((flat, rx.op.add(flat, rx.const(1.0))))
    parsed = rx.parse("""
@R.function
def main(x: R.Tensor(("n", 8), "float32"), w: R.Tensor((8, 4), "float32")):
    R.func_attr({"num_input": 1})
    with R.dataflow():
        flat = R.reshape(R.split(R.nn.relu(x @ w), 2, axis=1)[1], (n * 2,))
        R.output(flat)
    return flat, flat + 1
""")
    rx.assert_structural_equal(builder.get(), parsed)
    rx.assert_structural_equal(rx.parse(builder.get().script()), parsed)


def test_normalize_needs_no_function():
    n = rx.SymVar("n")
    call = rx.op.take(tensor("x", n + 1, 4), rx.Var("i", rx.TensorType(None, "int64", ndim=2)), axis=1)
    assert rx.BlockBuilder().normalize(call).ty is rx.TensorType(dtype="float32", ndim=3)
    assert rx.structural_equal(rx.TensorType([n + n], "int8"), rx.TensorType((2 * n,), "int8"))


def test_a_device_is_listed_in_the_module():
    x = tensor("x", 2, vdevice=rx.VDevice("llvm"))
    builder = rx.BlockBuilder()
    with builder.function("main", x):
        builder.emit_func_output(rx.op.exp(x))
    assert 'vdevice="llvm:0:global"' in builder.get().script()
    rx.assert_structural_equal(builder.get(), rx.parse(builder.get().script()))


def test_functions_call_each_other_and_take_scalars():
    size, x = rx.Var("size", rx.PrimType("int64")), tensor("x", 3)
    builder = rx.BlockBuilder()
    with builder.function("ones", [size], private=True):
        builder.emit_func_output(rx.op.ones((size + 1,), "float32"))
    with builder.function("main", [x]):
        ones = builder.match_cast(builder.call("ones", 2), x.ty)
        builder.emit_func_output(rx.op.add(x, ones))
    module = rx.parse(builder.get().script())
    assert rx.run(module, "main", np.arange(3, dtype="float32")).tolist() == [1, 2, 3]


def test_a_shared_expression_is_bound_once():
    value = x = tensor("x", 2)
    for _ in range(40):
        value = rx.op.add(value, value)
    builder = rx.BlockBuilder()
    with builder.function("main", [x]):
        builder.emit_func_output(value)
    assert len(list(builder.get()["main"].body.bindings)) == 40


def escape(builder, x):
    with builder.dataflow():
        hidden = builder.emit(rx.op.exp(x))
    builder.emit_func_output(hidden)


@pytest.mark.parametrize(
    ("build", "code", "message"),
    [
        (escape, "undefined-variable", "`lv` is not in scope here"),
        (lambda b, x: b.emit(tensor("other", 2)), "undefined-variable", "`other` is not in scope"),
        (lambda b, x: b.emit(rx.op.zeros((rx.SymVar("k"),), "int8")), "undefined-dimension", "`k`"),
        (lambda b, x: b.emit(rx.op.add(x, rx.const([1.0, 2, 3]))), "shape-mismatch", "cannot broadcast"),
        (lambda b, x: b.emit_output(x), "misplaced", "inside `with builder.dataflow():`"),
        (lambda b, x: b.emit(x), "missing-return", "must end with emit_func_output"),
    ],
)
def test_what_is_ill_formed_is_refused(build, code, message):
    builder, x = rx.BlockBuilder(), tensor("x", 2)
    with pytest.raises(rx.Error) as caught, builder.function("main", [x]):
        build(builder, x)
    (found,) = caught.value.diagnostics
    assert found.code == code
    assert message in found.message
    assert not builder.get().functions


def test_every_op_is_a_function_with_its_signature_and_meaning():
    assert str(inspect.signature(rx.op.nn.softmax)).startswith("(data, axis=-1)")
    for name, record in ops.declared().items():
        function = rx.op
        for part in name.split("."):
            function = getattr(function, part)
        assert record.summary and function.__doc__.startswith(record.summary)


@pytest.mark.parametrize(
    "make",
    [
        lambda: rx.Var("x", "float32"),
        lambda: rx.TupleType([1]),
        lambda: rx.FuncType([], "float32"),
        lambda: rx.TensorType((2,), "float32", "llvm"),
    ],
)
def test_what_is_no_type_is_refused_at_once(make):
    with pytest.raises(TypeError, match="expected a"):
        make()


def test_numpy_dtypes_are_taken():
    assert rx.TensorType((2,), np.int8) is rx.const([1, 2], np.dtype("int8")).ty


def test_a_module_survives_copying():
    module = rx.parse('@R.function\ndef f(x: R.Tensor(("n",), "int8"), k: T.int64):\n return x + x, k')
    rx.assert_structural_equal(module, copy.deepcopy(module))


def test_rewriting_passes_through_a_device():
    device = rx.VDevice({"kind": "cuda", "arch": "sm_80"})
    assert rx.structural_equal(rewrite(device, lambda node: None), device)
