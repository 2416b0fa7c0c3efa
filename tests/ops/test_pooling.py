import numpy as np
import pytest
from support.operands import noise, tensor
from support.ops import assert_close, infer, refuse, run_op
from support.windows import PLAIN, in_layout, visits

X = tensor(2, 4, 5, 8)


@pytest.mark.parametrize(
    ("call", "x", "expected"),
    [
        ("max_pool1d(x, 2, 2, 1, ceil_mode=True)", tensor(1, 1, 5), tensor(1, 1, 3)),
        ("max_pool2d(x, 3, 2)", X, tensor(2, 4, 2, 3)),
        ("max_pool2d(x, 3, 2, ceil_mode=True)", X, tensor(2, 4, 2, 4)),
        ("max_pool2d(x, 1, 1, 2, ceil_mode=True)", X, tensor(2, 4, 8, 11)),
        ("avg_pool2d(x, 2, layout='NHWC', out_layout='NCHW4c')", X, tensor(2, 2, 3, 4, 4)),
        ("avg_pool2d(x, 2, 2)", tensor("n", 4, "h", 8), 'R.Tensor((n, 4, h // 2, 4), "float32")'),
        ("avg_pool3d(x)", "R.Tensor", "R.Tensor(ndim=5)"),
        ("adaptive_avg_pool1d(x, 3)", tensor("n", 2, "w"), 'R.Tensor((n, 2, 3), "float32")'),
        ("adaptive_avg_pool2d(x, out_layout='NHWC')", X, tensor(2, 5, 8, 4)),
        ("adaptive_avg_pool3d(x, 1)", "R.Tensor", "R.Tensor(ndim=5)"),
    ],
)
def test_types(call, x, expected):
    assert infer(f"R.nn.{call}", x=x) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("max_pool1d(x)", "rank 3 for `data` in layout NCW"),
        ("max_pool2d(x, 0)", "at least 1, found [0]"),
        ("max_pool2d(x, 7)", "fits in the padded size 5, found one of 7"),
        ("avg_pool2d(x, (1, 2, 3))", "1 or 2 integers for `pool_size`"),
        ("avg_pool2d(x, out_layout='OIHW')", "an order of the axes NCHW for `out_layout`"),
        ("adaptive_avg_pool2d(x, -1)", "at least 0, found [-1]"),
    ],
)
def test_errors(call, message):
    refuse(f"R.nn.{call}", message, x=X)


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("kind", ["max", "avg", "padded avg"])
@pytest.mark.parametrize(
    ("shape", "taps", "strides", "padding", "dilation"),
    [
        ((2, 2, 9), (3,), 2, (1, 1), 1),
        ((1, 2, 30), (10,), 7, (3, 2), 2),
        ((1, 2, 3), (1,), 1, (1, 1), 1),
        ((2, 2, 7, 8), (3, 3), 2, (1, 1, 1, 1), 1),
        ((1, 2, 7, 8), (2, 3), (3, 1), (0, 2, 1, 0), (1, 2)),
        ((1, 2, 2, 2), (3, 3), 1, (2, 1, 2, 1), 1),
        ((1, 2, 3, 4, 5), (2, 1, 3), 2, (1, 0, 0, 0, 0, 1), 1),
        ((2, 2, 5, 6), (3, 4), 1, (2, 1, 2, 2), (2, 1)),
        ((1, 2, 2, 3), (5, 3), 1, (2, 1, 2, 1), 1),
        ((0, 2, 4, 4), (2, 2), 2, (0, 0, 0, 0), 1),
    ],
)
def test_sliding_values(shape, taps, strides, padding, dilation, kind, ceil_mode):
    x, rank = noise(*shape) - 1, len(taps)
    plain = PLAIN[rank]
    arguments = f"x, {taps}, {strides}, {padding}, {dilation}, {ceil_mode}, {kind == 'padded avg'}"
    call = f"R.nn.{kind[-3:]}_pool{rank}d({arguments}"
    found = run_op(f"{call})", x=x)
    counts = found.shape[2:]
    expected, members = (
        np.full(found.shape, float(np.finfo("float32").min) if kind == "max" else 0.0),
        np.zeros(counts),
    )
    combine = np.maximum if kind == "max" else np.add
    for window, _, element in visits(shape[2:], counts, taps, strides, padding, dilation):
        expected[..., *window] = combine(expected[..., *window], x[..., *element])
        members[window] += kind == "avg"
    padded = np.add(shape[2:], padding[:rank]) + padding[rank:]
    for window, _, _ in visits(padded, counts, taps, strides, (0,) * rank, dilation):
        members[window] += kind == "padded avg"
    expected /= np.maximum(members, 1)
    assert_close(found, expected)
    if x.size:
        last = f"N{plain[2:]}C"
        found = run_op(f"{call}, '{last}', '{plain}2c')", x=in_layout(x, plain, last))
        assert_close(found, in_layout(expected, plain, f"{plain}2c"))


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((2, 2, 7), (3,)),
        ((1, 2, 2), (5,)),
        ((2, 2, 6, 7), (1, 1)),
        ((1, 2, 6, 7), (2, 4)),
        ((1, 2, 3, 4, 20), (3, 3, 2)),
    ],
)
def test_adaptive_values(shape, size):
    x, plain = noise(*shape), PLAIN[len(size)]
    expected = np.empty(shape[:2] + size)
    for at in np.ndindex(*size):
        box = [slice(i * n // k, -(-(i + 1) * n // k)) for i, n, k in zip(at, shape[2:], size, strict=True)]
        expected[..., *at] = x[..., *box].mean(tuple(range(2, x.ndim)))
    for layout in plain, f"N{plain[2:]}C":
        found = run_op(
            f"R.nn.adaptive_avg_pool{len(size)}d(x, {size}, '{layout}')", x=in_layout(x, plain, layout)
        )
        assert_close(found, in_layout(expected, plain, layout))


@pytest.mark.parametrize(
    ("call", "dtype", "values", "expected"),
    [
        ("avg_pool1d(x, 2)", "int8", [-1, -2, 100, 100], [-1, 49, 100]),
        ("max_pool1d(x, 2, 1, 1)", "int8", [-128, -5], [-128, -5, -5]),
        ("max_pool1d(x, 2)", "bool", [0, 0, 1], [0, 1]),
        ("max_pool1d(x, 2)", "float16", [np.nan, 1, 2], [np.nan, 2]),
        ("max_pool1d(x, 1, 1, 1)", "float16", [-np.inf], [-65504, -np.inf, -65504]),
        ("adaptive_avg_pool1d(x, 1)", "float16", [60000] * 3000, [60000]),
        ("adaptive_avg_pool1d(x)", "int32", [1, 2], [1, 2]),
        ("adaptive_avg_pool1d(x, 0)", "float32", [1, 2], []),
    ],
)
def test_dtypes(call, dtype, values, expected):
    assert_close(run_op(f"R.nn.{call}", x=np.array([[values]], dtype)), [[expected]])
