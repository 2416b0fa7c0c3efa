import ml_dtypes
import numpy as np
import pytest
from support.operands import noise, tensor
from support.ops import assert_close, infer, refuse, run_op
from support.windows import PLAIN, in_layout, visits

import relaxscript as rx
from relaxscript.interpreter.kernels import convolution

X, W = tensor(2, 4, 8, 8), tensor(6, 4, 3, 3)


@pytest.mark.parametrize(
    ("call", "x", "w", "expected"),
    [
        ("conv1d(x, w, 2, 1)", tensor(2, 4, 9), tensor(6, 4, 3), tensor(2, 6, 5)),
        ("conv2d(x, w, padding=(1, 2))", X, W, tensor(2, 6, 8, 10)),
        ("conv2d(x, w, strides=[2], dilation=2)", X, W, tensor(2, 6, 2, 2)),
        ("conv2d(x, w, out_layout='NHWC4c')", X, W, tensor(2, 6, 6, 2, 4)),
        (
            "conv2d(x, w, out_dtype='int32')",
            X,
            tensor(6, 4, 3, 3, dtype="int8"),
            tensor(2, 6, 6, 6, dtype="int32"),
        ),
        ("conv2d(x, w)", tensor("n", 4, "h", 8), W, 'R.Tensor((n, 6, h - 2, 6), "float32")'),
        ("conv2d(x, w)", "R.Tensor((2, 4, 8, 8))", W, "R.Tensor((2, 6, 6, 6))"),
        ("conv2d(x, w)", 'R.Tensor(dtype="float32")', W, 'R.Tensor(dtype="float32", ndim=4)'),
        ("conv3d(x, w, groups=2)", tensor(1, 4, 5, 5, 5), tensor(6, 2, 1, 2, 3), tensor(1, 6, 5, 4, 3)),
        ("conv1d_transpose(x, w, 2, 1, 1)", tensor(2, 4, 5), tensor(4, 3, 3), tensor(2, 3, 10)),
        ("conv2d_transpose(x, w, groups=2)", X, tensor(4, 3, 3, 3), tensor(2, 6, 10, 10)),
        ("conv3d_transpose(x, w)", tensor(1, 4, 2, 2, 2), tensor(4, 1, 1, 2, 3), tensor(1, 1, 2, 3, 4)),
    ],
)
def test_types(call, x, w, expected):
    assert infer(f"R.nn.{call}", x=x, w=w) == expected


@pytest.mark.parametrize(
    ("call", "w", "message"),
    [
        ("conv2d(x, w)", tensor(6, 3, 3, 3), "expected 3 channels in `data`, which `weight` takes, found 4"),
        ("conv2d(x, w, groups=2)", tensor(5, 2, 3, 3), "output channels that divide into 2 groups, found 5"),
        ("conv2d(x, w, groups=0)", W, "at least one group"),
        ("conv2d(x, w, strides=0)", W, "at least 1, found [0]"),
        ("conv2d(x, w, padding=(1, 2, 3))", W, "1, 2 or 4 integers for `padding`"),
        ("conv2d(x, w, kernel_layout='NHWC')", W, "an order of the axes OIHW for `kernel_layout`"),
        ("conv2d(x, w, kernel_layout='OIHW4o')", tensor(1, 4, 3, 3, 2), "expected 4 at axis 4 of `weight`"),
        ("conv2d(x, w)", tensor(6, 4, 3), "rank 4 for `weight` in layout OIHW"),
        ("conv2d(x, w)", tensor(6, 4, 3, 3, dtype="int8"), "expected one dtype"),
        ("conv2d(x, w)", tensor(6, 4, 11, 3), "fits in the padded size 8, found one of 11"),
        ("conv2d(x, w)", tensor(6, 4, 0, 3), "a window that is not empty"),
        ("conv2d_transpose(x, w, output_padding=1)", tensor(4, 1, 3, 3), "below the strides [1, 1]"),
        ("conv2d_transpose(x, w, padding=6)", tensor(4, 1, 3, 3), "padding of at most 10 in all, found 12"),
    ],
)
def test_errors(call, w, message):
    refuse(f"R.nn.{call}", message, x=X, w=w)


def test_short_forms_equal_the_dump():
    dump = "strides=[2, 2], padding=[1, 2, 1, 2], dilation=[1, 1], out_layout='NCHW', out_dtype=None"
    short, full = (
        rx.parse(f"@R.function\ndef main(x: {X}, w: {W}):\n    return R.nn.conv2d(x, w, {attributes})\n")
        for attributes in ("2, (1, 2)", dump)
    )
    rx.assert_structural_equal(short, full)


def convolved(x, w, counts, groups=1, strides=1, padding=(0, 0, 0), dilation=1, transposed=False):
    """For a weight in the order O, I, ..."""
    x, w = (a.astype("float64" if "float" in a.dtype.name else "int64") for a in (x, w))
    filters = np.stack(np.split(w, groups, axis=1 if transposed else 0))
    images = np.stack(np.split(x, groups, axis=1), axis=1)
    result = np.zeros((len(x), groups, filters.shape[1], *counts), x.dtype)
    sizes = (counts, x.shape[2:]) if transposed else (x.shape[2:], counts)
    for window, tap, element in visits(*sizes, w.shape[2:], strides, padding, dilation):
        source, target = (window, element) if transposed else (element, window)
        result[..., *target] += np.einsum("ngi,goi->ngo", images[..., *source], filters[..., *tap])
    return result.reshape(len(x), groups * filters.shape[1], *counts)


GEOMETRIES = [
    ((2, 4, 7), (4, 4, 3), {"strides": 2, "padding": (1, 2)}),
    ((1, 4, 5, 6), (8, 4, 1, 1), {}),
    ((3, 4, 5, 6), (8, 4, 1, 1), {"strides": 2}),
    ((3, 4, 5, 6), (4, 4, 3, 3), {"padding": (1, 1, 1, 1)}),
    ((1, 4, 3, 3), (16, 4, 3, 3), {}),
    ((2, 4, 5, 6), (4, 4, 3, 1), {"padding": (-1, 0, 2, 0)}),
    ((2, 4, 7, 6), (8, 2, 2, 3), {"groups": 2, "dilation": (2, 1), "strides": (1, 3)}),
    ((2, 4, 5, 6), (4, 1, 3, 3), {"groups": 4, "padding": (1, 1, 1, 1)}),
    ((1, 4, 5, 6), (8, 1, 3, 2), {"groups": 4, "strides": 2}),
    ((2, 4, 33, 32), (4, 4, 1, 1), {"padding": (0, 1, 0, 0)}),
    ((2, 4, 3, 4, 5), (4, 4, 2, 2, 3), {"strides": (1, 2, 1), "padding": (1, 0, 1, 0, 1, 1)}),
    ((0, 4, 5, 6), (4, 4, 3, 3), {}),
    ((1, 0, 5, 6), (4, 0, 3, 3), {}),
]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("image", "filters", "attributes"), GEOMETRIES)
def test_values(image, filters, attributes, transposed, monkeypatch):
    rank, groups = len(image) - 2, attributes.get("groups", 1)
    if transposed:
        filters = (filters[0] // groups, image[1], *filters[2:])
    x, w, plain = noise(*image), noise(*filters), PLAIN[rank]
    axes = plain[2:]
    layouts = [
        (plain, f"OI{axes}", plain),
        (f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        (f"N{axes}C", f"OI{axes}", f"{axes}CN"),
        *[(f"{plain}2c", f"IO{axes}1i2o" if filters[0] % 2 == 0 else f"IO{axes}", f"N{axes}C4c")]
        * bool(x.size),
    ]
    expected = None
    for scratch in convolution.SCRATCH, 100:
        monkeypatch.setattr(convolution, "SCRATCH", scratch)
        monkeypatch.setattr(convolution, "SMALL_SCRATCH", scratch)
        for data, kernel, out in layouts:
            keywords = attributes | {"data_layout": data, "kernel_layout": kernel, "out_layout": out}
            text = ", ".join(f"{name}={value!r}" for name, value in keywords.items())
            call = f"R.nn.conv{rank}d{'_transpose' * transposed}(x, w, {text})"
            found = run_op(call, x=in_layout(x, plain, data), w=in_layout(w, f"OI{axes}", kernel))
            if expected is None:
                expected = convolved(x, w, found.shape[2:], transposed=transposed, **attributes)
            assert_close(found, in_layout(expected, plain, out))


@pytest.mark.parametrize("groups", [1, 8])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("dtype", "out"),
    [("float16", None), (ml_dtypes.bfloat16, None), ("float64", None), ("int8", "int32"), ("int8", None)],
)
def test_dtypes(dtype, out, layout, groups):
    x, w = noise(1, 8, 9, 9, dtype=dtype), noise(8, 8 // groups, 3, 3, dtype=dtype)
    call = f"R.nn.conv2d(x, w, groups={groups}, data_layout='{layout}', out_layout='NCHW', out_dtype={out!r})"
    found = run_op(call, x=in_layout(x, "NCHW", layout), w=w)
    assert_close(found, convolved(x, w, (7, 7), groups).astype(out or dtype))


def test_weights_may_change_in_place_between_calls():
    text = f"@R.function\ndef main(x: {X}, w: {W}):\n    return R.nn.conv2d(x, w)\n"
    main, x, w = rx.Interpreter(rx.parse(text))["main"], noise(2, 4, 8, 8), noise(6, 4, 3, 3)
    first = main(x, w)
    w *= 2
    assert_close(main(x, w), first * 2)
