import ml_dtypes
import numpy as np
import pytest
from support.operands import noise, tensor
from support.ops import assert_close, infer, refuse, run_op

X, G = tensor(2, 4, 3), tensor(4)
RANK_3 = 'R.Tensor(dtype="float32", ndim=3)'


@pytest.mark.parametrize(
    ("call", "x", "expected"),
    [
        ("batch_norm(x, g, g, g, g, 1)", X, f"R.Tuple({X}, {G}, {G})"),
        ("layer_norm(x, g, g, -2)", X, X),
        ("layer_norm(x, g, g, 1)", tensor(2, "c", 3), RANK_3),
        ("rms_norm(x, g)", RANK_3, RANK_3),
        ("group_norm(x, g, g, 2, 1, [2])", tensor(2, "c", 3), 'R.Tensor((2, c, 3), "float32")'),
        ("instance_norm(x, g, g, 1, 2)", X, X),
    ],
)
def test_types(call, x, expected):
    assert infer(f"R.nn.{call}", x=x, g=G) == expected


@pytest.mark.parametrize(
    ("call", "x", "message"),
    [
        ("batch_norm(x, g, g, g, g, 2)", X, "found 3 in `data` and 4 in `gamma`"),
        ("batch_norm(x, g, g, g, g, 3)", X, "an axis from -3 to 2"),
        ("layer_norm(x, g, g, [1, 2])", X, "expected rank 2 for `gamma`"),
        ("layer_norm(x, g, g, [1, -2])", X, "distinct axes"),
        ("layer_norm(x, g, g, 1)", tensor(2, 4, 3, dtype="int32"), "a float dtype for `data`"),
        ("rms_norm(x, g, 1)", tensor(2, 4, 3, dtype="float16"), "float16, for `weight`, found float32"),
        ("group_norm(x, g, g, 3, 1, [2])", X, "divide into 3 groups, found 4"),
        ("group_norm(x, g, g, 0, 1, [2])", X, "at least one group"),
        ("instance_norm(x, g, g, 1, [-2])", X, "other than the channel axis 1"),
    ],
)
def test_errors(call, x, message):
    refuse(f"R.nn.{call}", message, x=x, g=G)


def standardised(x, axes, centres=True):
    x = x.astype("float64")
    if not x.size:
        return x
    x = x - x.mean(axes, keepdims=True) * centres
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((2, 3, 8), (-1,)), ((9, 100), (1,)), ((2, 3, 4), (2, 1)), ((2, 3, 4), (0,)), ((0, 4), (1,)), ((), ())],
)
def test_layer_and_rms(shape, axes, dtype):
    x = noise(*shape, dtype=dtype)
    g, b = (noise(*(shape[axis] for axis in axes), dtype=dtype, seed=seed) for seed in (1, 2))
    others = (1,) * (x.ndim - len(axes))
    gain, shift = (
        np.moveaxis(p.astype("float64").reshape(p.shape + others), range(p.ndim), axes) for p in (g, b)
    )
    assert_close(
        run_op(f"R.nn.layer_norm(x, g, b, {axes})", x=x, g=g, b=b), standardised(x, axes) * gain + shift
    )
    assert_close(run_op(f"R.nn.rms_norm(x, g, {axes})", x=x, g=g), standardised(x, axes, False) * gain)


@pytest.mark.parametrize("length", [8, 512])
def test_a_large_offset_does_not_spoil_the_variance(length):
    x, g = noise(4, length) + 1000, np.ones(length, "float32")
    assert_close(run_op("R.nn.layer_norm(x, g, g, -1)", x=x, g=g), standardised(x, -1) + 1, 1e-3)


@pytest.mark.parametrize("call", ["layer_norm(x, g, g, 1", "group_norm(x, g, g, 1, 1, []"])
def test_center_and_scale_can_be_left_out(call):
    x = noise(3, 4)
    assert_close(run_op(f"R.nn.{call}, center=False, scale=False)", x=x, g=noise(4)), standardised(x, 1))


@pytest.mark.parametrize("batch", [0, 2])
@pytest.mark.parametrize(("call", "groups"), [("group_norm(x, g, b, 2,", 2), ("instance_norm(x, g, b,", 6)])
def test_group_and_instance(call, groups, batch):
    x, g, b = noise(batch, 6, 5), noise(6, seed=1), noise(6, seed=2)
    expected = (
        standardised(x.reshape(batch, groups, 30 // groups), 2).reshape(x.shape) * g[:, None] + b[:, None]
    )
    assert_close(run_op(f"R.nn.{call} 1, [2])", x=x, g=g, b=b), expected)
    assert_close(run_op(f"R.nn.{call} -1, [1])", x=x.swapaxes(1, 2), g=g, b=b), expected.swapaxes(1, 2))


@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_batch_norm(axis, training, affine):
    x = noise(5, 4, 3)
    g, b, m, v = (abs(noise(3, seed=seed)) for seed in range(4))
    mean, var = (x.mean((0, 1)), x.var((0, 1))) if training else (m, v)
    expected = (x - mean) / np.sqrt(var + 1e-5)
    expected = np.moveaxis(expected * g + b if affine else expected, -1, axis)
    call = f"R.nn.batch_norm(x, g, b, m, v, {axis}, center={affine}, scale={affine}, training={training})"
    found = run_op(call, x=np.moveaxis(x, -1, axis), g=g, b=b, m=m, v=v)
    assert_close(found, (expected, 0.9 * m + 0.1 * mean, 0.9 * v + 0.1 * var))
