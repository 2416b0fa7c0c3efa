from itertools import permutations

import numpy as np
import pytest
from support.cli import function

import relaxscript as rx
from relaxscript.testing.round_trip import proven_text
from relaxscript.transform import convert_layout

SHAPES = {
    "x": (2, 4, 5, 6),
    "w": (4, 4, 3, 3),
    "g": (4,),
    "bias": (4, 1, 1),
    "row": (6,),
    "plane": (5, 6),
}
PARAMS = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in SHAPES.items())
CONV = "R.nn.conv2d({}, w, padding=1)"
NETWORK = f"""\
with R.dataflow():;   a = {CONV.format("x")};   t = R.nn.batch_norm(a, g, g, g, R.abs(g), axis=1);\
   b = R.nn.relu(t[0] + bias);   c = {CONV.format("b")} + b;   d = R.concat((c, b), axis=1);\
   e = R.nn.max_pool2d(R.nn.pad(d, [0, 0, 0, 0, 1, 0, 2, 1]), pool_size=2, strides=(1, 2));\
   f = R.image.resize2d(e, (4, 7));   m = R.mean(f, axis=[2, 3]);   R.output(f, m, t); return (f, m, t[1])"""


def results(module, shapes):
    random = np.random.default_rng(0)
    found = rx.run(module, "main", *(random.uniform(-1, 1, shape).astype("float32") for shape in shapes))
    return found if isinstance(found, tuple) else (found,)


def converted(module, *layouts, shapes=None):
    """The pass's result as it is read back, once that has given the same values."""
    result = rx.parse(proven_text(convert_layout(module, *layouts)))
    assert result["main"].ty is module["main"].ty or shapes
    shapes = shapes or SHAPES.values()
    for found, expected in zip(results(result, shapes), results(module, shapes), strict=True):
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
    return result


def transposes(module):
    return module.script().count("R.permute_dims")


@pytest.mark.parametrize("layout", ["".join(order) for order in permutations("NCHW")])
def test_a_network_in_every_order_and_back(layout):
    result = converted(rx.parse(function(NETWORK, PARAMS)), layout)
    text = result.script()
    assert text.count(f'layout="{layout}"') == (0 if layout == "NCHW" else 4)
    assert transposes(result) <= 3
    assert transposes(converted(result, "NCHW")) == 0


@pytest.mark.parametrize("layout", ["NHWC", "WCNH"])
@pytest.mark.parametrize(
    ("middle", "extra"),
    [
        ("R.nn.gelu(a) * R.const(2.0) + bias - row", 0),
        ("R.where(a > row, a, bias)", 0),
        ("a + x", 0),
        ("a + plane", None),
        ("R.clip(a, 0, 1)", 0),
        ("R.nn.softmax(a, axis=1)", 0),
        ("R.nn.prelu(a, g)", 0),
        ("R.nn.layer_norm(a, plane, plane, axes=[-2, -1])", 0),
        ("R.nn.rms_norm(a, row)", 0),
        ("R.nn.group_norm(a, g, g, 2, 1, [2, 3])", 0),
        ("R.nn.instance_norm(a, g, g, 1, [2, 3])", 0),
        ("R.nn.dropout(a)[0]", 0),
        ("R.nn.pad(a, [0, 1, 0, 0, 1, 2, 3, 0], 'reflect')", 0),
        ("R.nn.avg_pool2d(a, (2, 3))", 0),
        ("R.nn.adaptive_avg_pool2d(a, (2, 3))", 0),
        ("R.nn.conv2d_transpose(a, w, strides=(1, 2))", 0),
        ("a * R.sigmoid(R.mean(a, axis=[2, 3], keepdims=True))", 0),
        ("a - R.max(a)", 0),
        ("a + R.astype(R.argmax(a, axis=1, keepdims=True), 'float32')", 0),
        ("R.concat(R.split(a, 2, axis=3), axis=2)", 0),
        ("R.split(a, [2], axis=-1)[1]", 0),
        ("R.strided_slice(a, [2, -1], [1, 0], [4, 6], [1, 2])", 0),
        ("R.take(a, R.const([2, 0]), axis=2)", 0),
        ("R.tile(R.repeat(R.flip(a, 3), 2, axis=2), [2, 1])", 0),
        ("R.cumsum(R.sort(a, axis=2), axis=1)", 0),
        ("R.topk(a, 2, axis=2)[0]", 0),
        ("R.permute_dims(a, [0, 1, 3, 2])", 1),
        ("R.reshape(a, (2, 4, 6, 5))", 2),
        ("R.reshape(R.cumsum(a), (2, 4, 6, 5))", 2),
    ],
)
def test_ops_between_convolutions(layout, middle, extra):
    body = f"a = {CONV.format('x')}; b = {middle}; return {CONV.format('b')}"
    result = converted(rx.parse(function(body, PARAMS)), layout)
    assert extra is None or transposes(result) == 2 + extra


@pytest.mark.parametrize(
    ("tail", "count"),
    [
        ("return R.mean(a, axis=[2, 3])", 1),
        ("return R.sum(a, axis=1)", 1),
        ("return R.sum(a, axis=0)", 2),
        ("return R.squeeze(R.max(a, axis=[2, 3], keepdims=True), [2, 3])", 1),
        ("return R.flatten(R.nn.adaptive_avg_pool2d(a, 1))", 1),
        ("return R.argmax(a)", 2),
        ("return R.permute_dims(R.exp(a), [0, 2, 3, 1])", 1),
        ("return R.split(a, 3, axis=3)", 2),
        ("return (R.exp(a), R.abs(a), a)", 2),
        ("t = (a, x); u = t; return u", 2),
        ("return R.nn.batch_norm(a, g, g, g, R.abs(g), axis=1)", 2),
        ("n = T.int64(); return R.sum(R.match_cast(a, R.Tensor((n, 4, 5, 6), 'float32')))", 2),
        ("b: R.Tensor('float32', ndim=4) = R.exp(a); return b", 2),
        (f"if R.const(False):;   r = {CONV.format('x')}; else:;   r = {CONV.format('a')}; return r", 3),
        (f"@R.function; def f():;   return {CONV.format('a')}; return f()", 2),
    ],
)
def test_transposes_only_where_needed(tail, count):
    module = rx.parse(function(f"a = {CONV.format('x')}; {tail}", PARAMS))
    assert transposes(converted(module, "NHWC")) == count


def test_a_transpose_of_the_input_cancels():
    params = 'x: R.Tensor(("n", "h", 6, 4), "float32"), w: R.Tensor((4, 4, 3, 3), "float32")'
    body = f"a = R.permute_dims(x, [0, 3, 1, 2]); b = R.exp(a)  # why; c = {CONV.format('b')}; "
    module = rx.parse(function(body + "return R.permute_dims(c, [0, 2, 3, 1])", params))
    result = converted(module, "NHWC", shapes=[(2, 5, 6, 4), SHAPES["w"]])
    assert transposes(result) == 0
    assert 'b: R.Tensor((n, h, 6, 4), "float32") = R.exp(x)  # why' in result.script()


def test_weights_follow_on_request():
    result = converted(rx.parse(function(NETWORK, PARAMS)), "NHWC", "HWIO")
    assert result.script().count('kernel_layout="HWIO"') == 2
    assert result.script().count("R.permute_dims(w,") == 1


@pytest.mark.parametrize("layout", ["NWC", "NDHWC"])
def test_other_ranks(layout):
    shapes = [(2, 3, 4, 5, 6)[: len(layout)], (4, 3, 2, 2, 2)[: len(layout)]]
    params = f'x: R.Tensor({shapes[0]}, "float32"), w: R.Tensor({shapes[1]}, "float32")'
    module = rx.parse(function(f"return R.nn.conv{len(layout) - 2}d(x, w)", params))
    assert layout in converted(module, layout, shapes=shapes).script()
    assert convert_layout(module, "NHWC").script() == module.script()


def test_a_tensor_that_is_written_to_is_not_copied():
    body = f"a = {CONV.format('x')}; R.call_packed('clear', a); return {CONV.format('a')}"
    module = convert_layout(rx.parse(function(body, PARAMS)), "NHWC")
    main = rx.Interpreter(module, {"clear": lambda array: array.fill(0)})["main"]
    assert not main(*(np.ones(shape, "float32") for shape in SHAPES.values())).any()
