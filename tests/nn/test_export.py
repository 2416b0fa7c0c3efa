import numpy as np
import pytest
from support.tracing import export, spec

import relaxscript as rx
from relaxscript import nn

RANDOM = np.random.default_rng(0)


class Small(nn.Module):
    def __init__(self):
        self.layers = nn.ModuleList([nn.Linear(4, 2), nn.ReLU()])

    def forward(self, x):
        return self.layers(x) + 1

    def filled(self, x, unused=None, k=None):
        return nn.zeros([k, x.shape[0]]), [x]


def test_an_export_in_debug_mode():
    module, params = Small().export({"forward": {"x": spec("n", 4)}}, debug=True)
    expected = rx.parse("""
@I.ir_module
class Module:
    @R.function
    def _initialize_effect():
        with R.dataflow():
            _io = R.null_value()
            lv = (_io,)
            gv = lv
            R.output(gv)
        return gv

    @R.function
    def forward(
        x: R.Tensor(("n", 4), "float32"),
        _io: R.Any,
        layers_0_weight: R.Tensor((2, 4), "float32"),
        layers_0_bias: R.Tensor((2,), "float32"),
    ):
        R.func_attr({"num_input": 2})
        with R.dataflow():
            permute_dims = R.permute_dims(layers_0_weight)
            matmul = R.matmul(x, permute_dims)
            add = R.add(matmul, layers_0_bias)
            relu = R.nn.relu(add)
            add1 = R.add(relu, R.const(1, "float32"))
            gv1 = (add1, (_io,))
            R.output(gv1)
        return gv1
""")
    assert module.script() == expected.script()
    assert [name for name, _ in params] == ["layers.0.weight", "layers.0.bias"]
    (io,) = rx.run(module, "_initialize_effect")
    result, effects = rx.run(
        module, "forward", np.ones((1, 4), "f"), io, np.ones((2, 4), "f"), np.ones(2, "f")
    )
    assert (result.tolist(), effects) == ([[6, 6]], (io,))


@pytest.mark.parametrize("size", [nn.spec.Int(), nn.spec.Int, int])
def test_a_size_is_passed_as_a_shape(size):
    module, _ = Small().export({"filled": {"k": size, "x": spec("n"), "$": {"param_mode": "none"}}})
    zeros, (same,) = rx.run(module, "filled", np.ones(2, "f"), (3,))
    assert (zeros.shape, same.shape) == ((3, 2), (2,))


def test_a_tuple_of_specs_is_one_input():
    module, _ = export(lambda pair: pair[0] + pair[1][0], (spec("n"), [spec("n")]))
    assert rx.run(module, "forward", (np.ones(2, "f"), (np.ones(2, "f"),))).tolist() == [2, 2]


def test_a_name_is_one_size_in_inputs_and_parameters():
    model = nn.Linear("n", "m")
    specs = {"forward": {"x": spec(1, "n")}}
    first, second = model.export(specs)[0], model.export(specs)[0]
    x, weight, bias = (param.ty.shape for param in first["forward"].params)
    assert weight == (bias[0], x[1])
    assert first.script() == second.script()


@pytest.mark.parametrize("mode", ["plain", "packed"])
def test_a_cache_is_carried_from_call_to_call(mode):
    class Model(nn.Module):
        def __init__(self):
            self.scale, self.cache = nn.Parameter([2]), nn.KVCache(4, [2])

        def step(self, x, total):
            self.cache.append(x * self.scale)
            return self.cache.view(total)

    options = {"param_mode": mode, "effect_mode": mode}
    module, _ = Model().export({"step": {"x": spec("n", 2), "total": int, "$": options}})
    state, weights = rx.run(module, "_initialize_effect"), (np.float32([1, 2]),)
    for total in 1, 2:
        rest = (state, weights) if mode == "packed" else (*state, *weights)
        rows, state = rx.run(module, "step", np.full((1, 2), total, "f"), (total,), *rest)
    assert rows.tolist() == [[1, 2], [2, 4]]


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def pointwise(x, w, b):
    return np.moveaxis(np.moveaxis(x, 1, -1) @ w.reshape(w.shape[:2]).T + b, -1, 1)


@pytest.mark.parametrize(
    ("layer", "shape", "expected"),
    [
        (nn.Linear(4, 3), (2, 4), lambda x, w, b: x @ w.T + b),
        (nn.Linear(4, 3, bias=False), (4,), lambda x, w: w @ x),
        (nn.Conv1D(4, 3, 1), (2, 4, 5), pointwise),
        (nn.Conv2D(4, 3, 1, stride=2), (2, 4, 5, 5), lambda x, w, b: pointwise(x, w, b)[..., ::2, ::2]),
        (
            nn.Conv2D(4, 4, 1, groups=4, bias=False, data_layout="NHWC"),
            (1, 2, 2, 4),
            lambda x, w: x * w.ravel(),
        ),
        (nn.Conv3D(4, 3, 1), (1, 4, 2, 2, 2), pointwise),
        (nn.ConvTranspose1D(4, 3, 1), (2, 4, 5), lambda x, w, b: pointwise(x, w.swapaxes(0, 1), b)),
        (nn.LayerNorm(4), (2, 4), lambda x, w, b: standardized(x, 1) * w + b),
        (nn.LayerNorm((2, 4), elementwise_affine=False), (3, 2, 4), lambda x: standardized(x, (1, 2))),
        (nn.RMSNorm(4, -1), (4,), lambda x, w, b: x / np.sqrt(np.mean(x * x) + 1e-5) * w + b),
        (nn.GroupNorm(1, 4), (2, 4, 3), lambda x, w, b: standardized(x, (1, 2)) * w[:, None] + b[:, None]),
        (nn.ModuleList([nn.Identity(), nn.SiLU()]), (4,), lambda x: x / (1 + np.exp(-x))),
    ],
)
def test_a_layer_gives_numpy_s_values(layer, shape, expected):
    module, params = layer.export({"forward": {"x": spec(*shape)}})
    arrays = [RANDOM.normal(size=size).astype("f") for size in (shape, *(param.shape for _, param in params))]
    np.testing.assert_allclose(rx.run(module, "forward", *arrays), expected(*arrays), atol=1e-5, strict=True)


@pytest.mark.parametrize("indices", [[4, 0], [[1, 2], [4, 0]]])
def test_an_embedding_takes_indices_of_any_rank(indices):
    indices, table = np.int32(indices), RANDOM.normal(size=(5, 3)).astype("f")
    module, _ = nn.Embedding("v", 3).export({"forward": {"x": spec("n", *indices.shape[1:], dtype="int32")}})
    np.testing.assert_array_equal(rx.run(module, "forward", indices, table), table[indices], strict=True)


def test_parameters_are_found_in_every_container():
    model = nn.Module()
    model.parts = nn.ModuleDict({"a": nn.Linear(1, 1, out_dtype="float32")})
    model.parts["a"].owner = model
    model.listed, model.keyed = (
        nn.ParameterList([nn.Parameter([1])]),
        nn.ParameterDict({"k": nn.Parameter([1])}),
    )
    model.to("float16")
    assert {name: param.dtype for name, param in model.state_dict(prefix="m.").items()} == {
        "m.parts.a.weight": "float16",
        "m.parts.a.bias": "float32",
        "m.listed.0": "float16",
        "m.keyed.k": "float16",
    }
    assert list(model.parts) == list(model.parts.values()) == [model.parts["a"]]


def test_a_state_is_loaded_whole_or_not_at_all():
    layer, weight = nn.Linear(2, 1), np.ones((1, 2), "f")
    for state, message in [
        ({"weight": weight, "other": weight}, r"missing \['bias'\], unexpected \['other'\]"),
        ({"weight": weight, "bias": weight}, r"expected shape \[1\] for `bias`, found \[1, 2\]"),
        ({"weight": weight, "bias": np.ones(1)}, "expected float32 for `bias`, found float64"),
        (nn.Linear(2, 1).state_dict(), "expected an array for `weight`, found None"),
    ]:
        with pytest.raises(rx.Error, match=message):
            layer.load_state_dict(state)
        assert layer.weight.data is None
    assert layer.load_state_dict({"weight": weight, "x": weight}, strict=False) == (["bias"], ["x"])
    assert layer.weight.data is weight
    with pytest.raises(rx.Error, match="holds data"):
        layer.to("float16")


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ({"x": spec(4)}, "expected a spec such as"),
        ({"froward": {}}, "Small has no method `froward`; did you mean `forward`"),
        ({"forward": {"y": spec(4)}}, r"has \['y'\], but it takes \['x'\]"),
        ({"forward": {"x": "float32"}}, "expected nn.spec.Tensor or nn.spec.Int for `x` of `forward`"),
        ({"forward": {"x": spec(4), "$": {"param_mode": "zipped"}}}, "expected param_mode and effect_mode"),
        ({"forward": {"x": spec(5)}}, "R.matmul"),
    ],
)
def test_a_bad_spec_is_an_error_and_leaves_the_model_usable(specs, message):
    model = Small()
    with pytest.raises(rx.Error, match=message):
        model.export(specs)
    assert list(model.export({"forward": {"x": spec(4)}})[0]) == ["forward"]


def test_a_long_chain_of_ops_needs_no_recursion():
    module, _ = export(lambda x: sum([x] * 3000), spec(1))
    assert rx.run(module, "forward", np.ones(1, "f")) == 3000


def test_to_gives_the_model_even_if_a_layer_refers_to_it():
    model = nn.ModuleList([nn.LayerNorm(2), nn.Linear(2, 2)])
    model[0].model = model
    assert model.to("float16") is model and model[1].to("float16") is model[1]
    assert [param.dtype for param in model.parameters()] == ["float16"] * 4


def test_the_modes_are_a_mapping():
    with pytest.raises(rx.Error, match="expected param_mode and effect_mode.*found packed"):
        nn.ReLU().export({"forward": {"x": nn.spec.Tensor([1], "float32"), "$": "packed"}})
