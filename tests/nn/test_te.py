import numpy as np
import pytest
from support.tracing import evaluate, export, spec

import relaxscript as rx
from relaxscript import nn, te

X = np.float32([[-1.5, 2, 0.25, 4], [3, -2, 1, 0.5]])


def test_a_lambda_becomes_a_kernel_and_its_call():
    module, _ = export(lambda x: nn.op.tensor_expr_op(lambda x: x + 1, "add_one", [x]), spec(10))
    expected = """
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def add_one(x: T.Buffer((T.int64(10),), "float32"), y: T.Buffer((T.int64(10),), "float32")):
        T.func_attr({"tirx.noalias": True})
        for i in range(T.int64(10)):
            with T.sblock("T_add"):
                v = T.axis.spatial(T.int64(10), i)
                T.reads(x[v])
                T.writes(y[v])
                y[v] = x[v] + T.float32(1)

    @R.function
    def forward(x: R.Tensor((10,), "float32")):
        R.func_attr({"num_input": 1})
        with R.dataflow():
            lv = R.call_tir(Module.add_one, (x,), out_ty=R.Tensor((10,), "float32"))
            gv = lv
            R.output(gv)
        return gv
"""
    rx.assert_structural_equal(module, rx.parse(expected))


def gram(x):
    k = te.reduce_axis((0, x.shape[1]), "k")
    return te.compute((x.shape[0], x.shape[0]), lambda i, j: te.sum(x[i, k] * x[j, k], axis=k))


def softmax(x):
    k = te.reduce_axis((0, x.shape[1]))
    powers = te.exp(x - te.compute((x.shape[0], 1), lambda i, _: te.max(x[i, k], axis=k)))
    return powers / te.compute((x.shape[0], 1), lambda i, _: te.sum(powers[i, k], k))


def inner_least(x):
    i, j = te.reduce_axis((0, x.shape[0])), te.reduce_axis((2, 4))
    return te.compute((), lambda: te.min(x[i, j], [i, j]))


def shifted(x):
    return te.compute(x.shape, lambda i, j: te.if_then_else((j > 0) & (j != 2), x[i, j - 1], 0))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: 2 - x * x / 4, 2 - X * X / 4),
        (lambda x: x, X),
        (lambda x: x**2 + 2**x, X * X + 2**X),
        (lambda x: (~(-x < 1)).astype("int8"), (X <= -1).astype("int8")),
        (lambda x: te.sqrt(te.power(te.max(x, 0), te.const(2, "float32"))), np.maximum(X, 0)),
        (lambda x: te.compute(x.shape[::-1], lambda *at: x(*at[::-1])), X.T),
        (lambda x: te.compute(x.shape[0] * 4, lambda i: x[i // 4, i % 4]), X.ravel()),
        (gram, X @ X.T),
        (softmax, np.exp(X) / np.exp(X).sum(1, keepdims=True)),
        (inner_least, np.float32(0.25)),
        (shifted, np.roll(X, 1, 1) * np.float32([0, 1, 0, 1])),
    ],
)
@pytest.mark.parametrize("rows", [2, "n"])
def test_a_kernel_gives_numpy_s_values(function, expected, rows):
    module, _ = export(lambda x: nn.tensor_expr_op(function, "kernel", [x]), spec(rows, 4))
    rx.assert_structural_equal(rx.parse(module.script()), module)
    np.testing.assert_allclose(rx.run(module, "forward", X), expected, rtol=1e-5, strict=True)


def test_sizes_that_no_shape_gives_are_passed_as_scalars():
    def model(x, k):
        twice = nn.concat([x, x], 0)
        return nn.tensor_expr_op(
            lambda y, k: te.compute(4, lambda i: y[x.shape[0] + k, i]), "row", [twice, k]
        )

    module, _ = export(model, spec("n", 4), int)
    assert [param.name for param in module["row"].params] == ["concat", "n", "b", "compute"]
    np.testing.assert_array_equal(rx.run(rx.parse(module.script()), "forward", X, (1,)), X[1])


def test_each_result_has_its_own_memory():
    results, _ = evaluate(lambda x: nn.tensor_expr_op(lambda x: [x + 1] * 2, "pair", [x]), X)
    np.testing.assert_array_equal(results, [X + 1, X + 1])


def test_equal_kernels_are_kept_once_and_names_stay_distinct():
    def model(x):
        steps = [("step", 1), ("step", 2), ("other", 1), ("forward", 3), ("a.b", 4)]
        return [nn.tensor_expr_op(lambda x, by: x + by, name, [x, by]) for name, by in steps]

    assert list(export(model, spec("n"))[0]) == ["step", "step1", "forward_tir", "a_b", "forward"]


def test_a_parsed_kernel_and_a_host_function_are_called():
    kernel = rx.parse("""
@T.prim_func(private=True)
def double(x: T.Buffer((4,), "float32"), y: T.Buffer((4,), "float32")):
    for i in range(4):
        y[i] = x[i] * T.float32(2)
""")["double"]
    module, _ = export(lambda x: nn.extern("negate", [nn.tensor_ir_op(kernel, "double", [x], x)], x), spec(4))
    forward = rx.Interpreter(module, {"negate": np.negative})["forward"]
    np.testing.assert_array_equal(forward(X[0]), -2 * X[0])


K = te.reduce_axis((0, 4), "k")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: te.compute(x.shape, lambda i: x[i, i]), "expected a function of 2 indices"),
        (lambda x: te.compute(2, lambda i: x[i]), "2 ind"),
        (lambda x: te.compute(2, lambda i: x[i, K]), "`compute` uses `k`, but does not run over it"),
        (lambda x: te.compute(2, lambda i: te.sum(x[i, K], K) / 4), "must be the whole body"),
        (lambda x: te.compute(2, lambda i: te.sum(x[i, 0], i)), "expected what te.reduce_axis gives"),
        (lambda x: te.compute(2, lambda i: te.sum(x[i, K], [K, K])), "expected what te.reduce_axis gives"),
        (lambda x: te.compute(2, lambda i: 1 if i > 0 else 0), "use te.if_then_else"),
        (lambda x: x + te.compute(3, lambda i: 1.0), "cannot broadcast"),
        (lambda x: te.exp(x.astype("int32")), "te.exp: expected a float, found int32"),
        (lambda x: te.reduce_axis(4), r"expected \(start, stop\)"),
        (lambda x: x[0, 0], "to return te tensors"),
    ],
)
def test_a_mistake_is_an_error(function, message):
    with pytest.raises(rx.Error, match=message):
        export(lambda x: nn.tensor_expr_op(function, "kernel", [x]), spec(2, 4))


def test_compute_needs_a_kernel():
    with pytest.raises(rx.Error, match="given to nn.tensor_expr_op"):
        te.compute(2, lambda i: i)
