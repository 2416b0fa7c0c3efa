import operator

import numpy as np
import pytest
from support.tracing import evaluate, export, spec

import relaxscript as rx
from relaxscript import nn

X = np.float32([[-1.5, 2, 0.25, 4], [3, -2, 1, 0.5]])
BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"]


@pytest.mark.parametrize("name", BINARY)
def test_an_operator_takes_a_number_on_either_side(name):
    apply = getattr(operator, name)

    def model(x):
        return apply(x, 2), apply(3.0, x), apply(np.float32(3), x), apply(abs(x), x)

    for result, expected in zip(evaluate(model, X)[0], model(X), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x.astype("int8"), X.astype("int8")),
        (lambda x: x.reshape(4, -1), X.reshape(4, 2)),
        (lambda x: x.reshape([8]), X.ravel()),
        (lambda x: x.permute_dims(1, 0), X.T),
        (lambda x: x.repeat(2, axis=1), X.repeat(2, 1)),
        (lambda x: x.repeat(2), X.repeat(2)),
        (lambda x: (-x).maximum(0).minimum(+x), np.minimum(np.maximum(-X, 0), X)),
        (lambda x: x @ x.permute_dims(), X @ X.T),
        (lambda x: nn.op.subtract(1, x), 1 - X),
        (lambda x: nn.where(x - 2, x, 7), np.where(X - 2, X, 7)),
        (lambda x: nn.where(x == 2, 1, 0.5), np.float32(np.where(X == 2, 1, 0.5))),
        (lambda x: nn.where(x == 2, 1, 0), np.int32(X == 2)),
        (lambda x: (x > 0) & ~(x > 2) | (x < -1) ^ True, (X > 0) & ~(X > 2) | (X < -1) ^ True),
        (lambda x: 6 & ~x.astype("int8"), 6 & ~X.astype("int8")),
        (lambda x: x * (x != 2), X * (X != 2)),
        (lambda x: nn.clip(x, 0, 1), X.clip(0, 1)),
        (lambda x: nn.relu6(x * 2), (X * 2).clip(0, 6)),
        (lambda x: nn.prelu(x, nn.full([4], 2)), np.where(X < 0, 2 * X, X)),
        (lambda x: nn.sum(x, 1, keepdims=True), X.sum(1, keepdims=True)),
        (lambda x: nn.cumsum(x, 1), X.cumsum(1)),
        (lambda x: nn.topk(x, 2)[0], -np.sort(-X)[:, :2]),
        (lambda x: nn.take(nn.sort(x), nn.argsort(nn.zeros([1])), 1), X.min(1, keepdims=True)),
        (lambda x: nn.chunk(x, 2, 1)[1], X[:, 2:]),
        (lambda x: nn.squeeze(nn.unsqueeze(x, 2)), X),
        (lambda x: nn.broadcast_to(x, [3, 2, 4]), np.stack([X] * 3)),
        (lambda x: nn.pad(x, [0, 1, 2, 0], value=9), np.pad(X, [(0, 1), (2, 0)], constant_values=9)),
        (lambda x: nn.triu(x, 1) + nn.tril(x), X),
        (lambda x: x + nn.arange(4), X + np.float32([0, 1, 2, 3])),
        (lambda x: nn.relax_op("nn.leakyrelu", x, alpha=0.5), np.maximum(X, X / 2)),
    ],
)
def test_an_op_gives_numpy_s_values(function, expected):
    np.testing.assert_array_equal(evaluate(function, X)[0], expected, strict=True)


def test_attention_adds_its_mask_to_the_scores():
    def model(x):
        x, mask = x.reshape(1, 2, 1, 4), nn.triu(nn.full([1, 1, 2, 2], -1e9), 1)
        attend = nn.scaled_dot_product_attention
        return attend(x, x, x, mask, scale=0.01), attend(x, x, x, is_causal=True, scale=0.01)

    np.testing.assert_allclose(*evaluate(model, X)[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (nn.Tensor.from_const(np.zeros((1, 10))), 'Tensor([1, 10], "float32")'),
        (nn.Tensor.from_const(np.arange(3)), 'Tensor([3], "int32")'),
        (nn.Tensor.from_const(np.arange(3), "int64", "C"), 'Tensor([3], "int64", order="C")'),
        (nn.Tensor.from_scalar(1.5, "float16"), 'Tensor([], "float16")'),
        (nn.Parameter(["n", 2]), 'Tensor([n, 2], "float32")'),
    ],
)
def test_a_tensor_describes_itself(tensor, text):
    assert repr(tensor) == text
    assert tensor.ndim == len(tensor.shape)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.astype("int32") * 0.5, "a number that int32 can hold, found 0.5"),
        (lambda x: x + np.ones(4), "add: expected a tensor, or a number beside one"),
        (lambda x: x + x.astype("int32"), "R.add.*float32.*int32"),
        (lambda x: x.reshape(3, 3), "R.reshape: expected a shape of 8 elements"),
        (lambda x: x if x > 0 else -x, "has no value until the model runs; use nn.where"),
        (lambda x: nn.gelu(x, "fast"), "found 'fast'"),
        (lambda x: nn.relax_op("nn.rleu", x), "did you mean `nn.relu`"),
        (lambda x: x + nn.Parameter([1]), "not part of the exported model"),
        (lambda x: nn.Tensor.from_const(np.array([2**40])), "does not fit in int32"),
        (lambda x: nn.spec.Tensor([-1], "float32"), "no negative size"),
        (lambda x: nn.spec.Tensor(3, "float32"), "expected a list of sizes and a dtype"),
        (lambda x: nn.spec.Tensor(["n * 2"], "float32"), 'a name as a symbolic size, found "n \\* 2"'),
        (lambda x: nn.Parameter([1]).to(np.float16), "a dtype's name"),
        (lambda x: nn.Tensor(X[0]), "expected a Relax value, found an array of shape.*from_const"),
        (
            lambda x: nn.softmax(X[0]),
            "softmax: expected a tensor for `x`, found an array of shape.*from_const",
        ),
        (lambda x: nn.take(x, indices=[0]), "take: expected a tensor for `indices`, found a list"),
        (lambda x: nn.concat(x, 0), "concat: expected a list of tensors for `x`"),
        (lambda x: nn.relu(x, True), "relu: expected a string for `name`, found True"),
        (lambda x: nn.tensor_expr_op(abs, "f", x), "expected a list for `args`"),
        (lambda x: nn.tensor_ir_op(abs, "f", [x], x), "expected a kernel for `func`"),
        (lambda x: x.named("NC").expand_dims(None), "a letter for each axis.*found None"),
        (lambda x: x.named("NC").transpose_like("CN"), 'transpose_like: expected a tensor, found "CN"'),
        (lambda x: nn.interpolate(x.reshape(1, 1, 2, 4), scale_factor=[2]), "H and W as `scale_factor`"),
        (lambda x: nn.interpolate(x.reshape(1, 1, 2, 4), scale_factor=0), "a positive factor, found 0"),
        (lambda x: nn.layer_norm(x, -1), "found.*-1"),
        (lambda x: 3, "expected `forward` to return a tensor"),
    ],
)
def test_a_mistake_is_an_error(function, message):
    with pytest.raises(rx.Error, match=message):
        export(function, spec(2, 4))


def test_equality_is_identity_outside_an_export():
    a, b = nn.Parameter([1]), nn.Parameter([1])
    assert a != b and [a, b].index(b) == 1 and len({a, b, a}) == 2


def test_an_op_needs_an_export():
    with pytest.raises(rx.Error, match="Module.export is tracing"):
        nn.Tensor.from_const(X) + 1
