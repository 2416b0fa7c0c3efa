"""Each faster way that a plan or a kernel takes gives what the plain way does."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import relaxscript as rx


def function(lines, **arrays):
    params = ", ".join(f'{name}: R.Tensor({x.shape}, "{x.dtype}")' for name, x in arrays.items())
    body = "".join(f"    {line}\n" for line in lines)
    return rx.Interpreter(rx.parse(f"@R.function\ndef main({params}):\n{body}"))["main"]


def run(*lines, **arrays):
    return function(lines, **arrays)(**arrays)


def random(*shape, dtype="float32"):
    return np.random.default_rng(math.prod(shape)).uniform(-4, 4, shape).astype(dtype)


SHAPES = [(24,), (2, 12), (1, 4, 6), (2, 3, 4), (2, 1, 3, 4), (4, 3, 2, 1), (1, 2, 2, 6), (6, 4)]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_chains_of_views_with_writes_in_between(data):
    x = random(2, 3, 4)
    values, lines = [x], []
    for number in range(1, 9):
        source = max(number - data.draw(st.sampled_from([1, 1, 1, 2, 3])), 0)
        value = values[source]
        shape, axis = data.draw(st.sampled_from(SHAPES)), data.draw(st.integers(0, value.ndim))
        axes = data.draw(st.permutations(range(value.ndim)))
        choices = {
            f"reshape(v{source}, {shape})": value.reshape(shape),
            f"permute_dims(v{source}, {axes})": value.transpose(axes),
            f"permute_dims(v{source}, {[each - value.ndim for each in axes]})": value.transpose(axes),
            f"permute_dims(v{source})": value.T,
            f"expand_dims(v{source}, {axis})": np.expand_dims(value, axis),
            f"squeeze(v{source})": value.squeeze(),
            f"negative(v{source})": -value,
            f"subtract(v{source}, R.negative(v{source}))": 2 * value,
        }
        call = data.draw(st.sampled_from(list(choices)))
        lines.append(f"v{number} = R.{call}")
        values.append(choices[call])
    other = data.draw(st.integers(0, 8))
    results = run(*lines, f"return v8, v{other}", v0=x)
    for result, expected in zip(results, (values[8], values[other]), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)
        assert not np.shares_memory(result, x)
    assert not np.shares_memory(*results)
    np.testing.assert_array_equal(x, random(2, 3, 4))


@pytest.mark.parametrize("shape", [(1, 8), (4, 8), (2, 3, 8), (64, 8), (0, 8)])
def test_a_vector_is_repeated_on_either_side(shape):
    x, v = random(*shape), random(8)
    left, right, scalar = run("return v - (-x), (-x) - v, R.subtract(-x, T.float32(0.5))", x=x, v=v)
    np.testing.assert_array_equal(left, v + x, strict=True)
    np.testing.assert_array_equal(right, -x - v, strict=True)
    np.testing.assert_array_equal(scalar, -x - 0.5, strict=True)


@pytest.mark.parametrize(
    "call",
    [
        *("a + v", "v / a", "a * y", "a - R.reshape(v, (1, 1, 4))", "R.add(a, T.float32(2))", "a < y"),
        *(f"R.nn.softmax(a, axis={axis})" for axis in range(-3, 3)),
        *("R.nn.layer_norm(a, v, v, axes=[-1])", "R.nn.rms_norm(a, x, axes=[-2, -1])"),
        "R.nn.rms_norm(a, y, axes=[-3, -2, -1])",
    ],
)
def test_a_first_axis_of_size_one_may_be_added_last(call):
    arrays = {"x": random(3, 4), "y": random(1, 3, 4) + 1, "v": random(4)}
    expected = run(f"return {call}", a=arrays["x"][None], **arrays)
    np.testing.assert_array_equal(
        run("a = R.expand_dims(x, 0)", f"return {call}", **arrays), expected, strict=True
    )


def test_a_fault_of_a_squeezed_call_is_at_its_binding():
    with pytest.raises(rx.Error, match="^<string>:4:9: division-by-zero"):
        run("a = R.expand_dims(x, 0)", "b = R.divide(a, a)", "return b", x=np.zeros((2, 2), "int32"))


@pytest.mark.parametrize("order", ["C", "F"])
def test_every_float16_widens_exactly(order):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(256, 256).copy(order)
    np.testing.assert_array_equal(run('return R.astype(x, "float32")', x=x), x.astype("float32"), strict=True)


@pytest.mark.parametrize("name", ["max", "min"])
def test_extremes_of_many_short_rows(name):
    x = random(2000, 3)
    x[5, 1] = np.nan
    np.testing.assert_array_equal(run(f"return R.{name}(x, axis=1)", x=x), getattr(x, name)(1), strict=True)


@pytest.mark.parametrize("out", ["int8", "int32", "int64", "uint32"])
@pytest.mark.parametrize(
    "dtypes", [("int8", "int8"), ("uint8", "int8"), ("uint8", "uint8"), ("int16", "int32")]
)
@pytest.mark.parametrize(
    "shapes", [((3, 2500), (2500, 5)), ((20000,), (20000,)), ((2, 2, 2500), (2, 2500, 3)), ((2, 3), (3, 2))]
)
def test_long_integer_products_are_exact(shapes, dtypes, out):
    generator = np.random.default_rng(0)
    tops = [np.iinfo(dtype).max for dtype in dtypes]
    a, b = (
        generator.integers(top - 9, top, shape, dtype)
        for top, shape, dtype in zip(tops, shapes, dtypes, strict=True)
    )
    b = -b
    result = run(f'return R.matmul(a, b, out_dtype="{out}")', a=a, b=b)
    np.testing.assert_array_equal(result, a.astype(out) @ b.astype(out), strict=True)


def convolve(x, w, stride=1):
    reach = w.shape[2] // 2
    padded = np.pad(x.astype("float64"), [(0, 0), (0, 0), (reach, reach), (reach, reach)])
    windows = sliding_window_view(padded, w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return (
        np.einsum("ncxyij,cij->ncxy", windows, w[:, 0])
        if w.shape[1] == 1
        else np.einsum("ncxyij,ocij->noxy", windows, w)
    )


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("shape", [(1, 16, 6, 7), (3, 16, 5, 1), (2, 16, 1, 4)])
def test_channels_may_stay_last_in_memory(shape, size, stride):
    x, depthwise, dense, v = random(*shape), random(16, 1, 3, 3), random(5, 16, size, size), abs(random(16))
    result = run(
        f"a = R.nn.conv2d(x, depthwise, strides={stride}, padding=1, groups=16)",
        "b = R.nn.batch_norm(a, v, v, v, v, axis=1, training=False)",
        f"return R.nn.conv2d(R.nn.relu(b[0]), dense, padding={size // 2})",
        x=x,
        depthwise=depthwise,
        dense=dense,
        v=v,
    )
    v = v[:, None, None]
    normalised = (convolve(x, depthwise, stride) - v) / np.sqrt(v + 1e-5) * v + v
    np.testing.assert_allclose(result, convolve(normalised.clip(0), dense), rtol=1e-4, atol=1e-3)
    assert result.flags.c_contiguous


def test_batch_norm_reads_its_statistics_before_it_overwrites_one():
    x, v = random(4), abs(random(4))
    result, mean, _ = run("m = -v", "return R.nn.batch_norm(x, v, v, m, v, axis=0, training=False)", x=x, v=v)
    np.testing.assert_allclose(result, (x + v) / np.sqrt(v + 1e-5) * v + v, rtol=1e-5)
    np.testing.assert_array_equal(mean, -v)


def test_numpys_settings_are_left_as_they_were():
    before = np.getbufsize(), np.geterr()
    run("return -x", x=random(2))
    assert (np.getbufsize(), np.geterr()) == before


def test_peak_memory_follows_the_live_values():
    x = random(256, 256)
    layer = [
        "x = R.nn.relu(R.matmul(x, x))",
        "x = R.reshape(R.permute_dims(R.reshape(x, (128, 512))), (256, 256))",
    ]
    main = function([*layer * 30, "return x"], x=x)
    main(x)
    tracemalloc.start()
    main(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * x.nbytes
