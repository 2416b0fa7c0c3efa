from itertools import permutations, product

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.tracing import evaluate, export, spec

import relaxscript as rx
from relaxscript import nn

ORDERS = ["".join(order) for order in permutations("NCHW")]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 12, 7, 5)).astype("float32")
FILTER = RANDOM.normal(size=(3, 12, 3, 2)).astype("float32")
BIAS = np.float32([1, 2, 3])
every_order = pytest.mark.parametrize("order", ORDERS)


def arranged(array, order, source="NCHW"):
    return np.einsum(f"{source}->{order}", array)


def check(function, expected, order, x=X):
    """The function of `x` in this order has that order, and the values that are given in NCHW."""
    result, traced = evaluate(function, arranged(x, order), orders=[order])
    assert traced.order == order
    np.testing.assert_allclose(result, arranged(expected, order), rtol=1e-4, atol=1e-5, strict=True)


def patches(x, size, stride, padding, dilation=(1, 1), fill=0):
    """Indexed by N, C, H, W, and the row and column in the window."""
    padded = np.pad(x, [(0, 0), (0, 0), *((width, width) for width in padding)], constant_values=fill)
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(size, dilation, strict=True)]
    views = sliding_window_view(padded, spans, axis=(2, 3))
    return views[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def columns(x, *window):
    found = np.einsum("nchwij->nijchw", patches(x, *window))
    return found.reshape(len(x), -1, *found.shape[-2:])


def image_of(x, size, stride, padding, dilation, sizes):
    parts = x.reshape(len(x), *size, -1, *x.shape[2:])
    image = np.zeros((len(x), parts.shape[3], sizes[0] + 2 * padding[0], sizes[1] + 2 * padding[1]), x.dtype)
    for i, j, h, w in product(*map(range, (*size, *x.shape[2:]))):
        image[:, :, h * stride[0] + i * dilation[0], w * stride[1] + j * dilation[1]] += parts[
            :, i, j, :, h, w
        ]
    return image[:, :, padding[0] : padding[0] + sizes[0], padding[1] : padding[1] + sizes[1]]


def normalized(x, n, k, alpha, beta):
    sums = [np.square(x[:, max(c - n // 2, 0) : c + n // 2 + 1]).sum(1) for c in range(x.shape[1])]
    return x / (k + alpha * np.stack(sums, 1)) ** beta


def grouped_norm(x):
    groups = x.reshape(2, 3, -1)
    return ((groups - groups.mean(2)[..., None]) / np.sqrt(groups.var(2)[..., None] + 1e-5)).reshape(x.shape)


CONVOLVED = np.einsum("nchwij,ocij->nohw", patches(X, (3, 2), (2, 1), (1, 0)), FILTER) + BIAS[:, None, None]
WINDOW = (3, 2), (2, 1), (1, 0)
DILATED = (2, 3), (1, 2), (0, 2), (3, 2)
const = nn.Tensor.from_const
OPS = {
    "conv2d": (lambda x: nn.conv2d(x, const(FILTER), const(BIAS), (2, 1), (1, 0)), CONVOLVED),
    "max_pool2d": (lambda x: nn.max_pool2d(x, *WINDOW), patches(X, *WINDOW, fill=-np.inf).max((4, 5))),
    "avg_pool2d": (lambda x: nn.avg_pool2d(x, *WINDOW), patches(X, *WINDOW).mean((4, 5))),
    "tiled pool": (lambda x: nn.max_pool2d(x, 2), patches(X, (2, 2), (2, 2), (0, 0)).max((4, 5))),
    "global pool": (lambda x: nn.adaptive_avg_pool2d(x, 1), X.mean((2, 3), keepdims=True)),
    "im2col": (lambda x: nn.im2col(x, *WINDOW), columns(X, *WINDOW)),
    "dilated im2col": (lambda x: nn.im2col(x, *DILATED), columns(X, *DILATED)),
    "col2im": (lambda x: nn.col2im(x, *WINDOW), image_of(X, *WINDOW, (1, 1), (13, 6))),
    "sized col2im": (lambda x: nn.col2im(x, *DILATED, (10, 10)), image_of(X, *DILATED, (10, 10))),
    "lrn": (lambda x: nn.local_response_normalization(x, 5, 2, 0.1, 0.75), normalized(X, 5, 2, 0.1, 0.75)),
    "numbers": (lambda x: 1 - abs(-nn.relu(2 * x)).maximum(0.5) / 4, 1 - np.maximum(2 * X, 0.5) / 4),
    "astype": (lambda x: (x > 0).astype("int8"), (X > 0).astype("int8")),
    "softmax": (lambda x: nn.softmax(x, "C"), np.exp(X) / np.exp(X).sum(1, keepdims=True)),
    "centred": (lambda x: x - nn.mean(x, "HN"), X - X.mean((0, 2), keepdims=True)),
    "channels": (lambda x: x * const(X[0, :, 0, 0], order="C"), X * X[:1, :, :1, :1]),
    "where": (lambda x: nn.where(x > 0, x.transpose("WHCN"), 0), np.maximum(X, 0)),
    "concat": (lambda x: nn.concat([x, x.transpose("CWNH")], "H"), np.concatenate([X, X], 2)),
    "split": (lambda x: nn.split(x, 2, "C")[1], X[:, 6:]),
    "group_norm": (lambda x: nn.group_norm(x, 3, None, None), grouped_norm(X)),
    "interpolate": (lambda x: nn.interpolate(x, scale_factor=(2, 3)), X.repeat(2, 2).repeat(3, 3)),
}


@every_order
@pytest.mark.parametrize("name", OPS)
def test_an_op_gives_the_same_values_in_every_order(name, order):
    check(*OPS[name], order)


@every_order
def test_a_filter_may_be_in_any_order(order):
    for names in order, order.replace("N", "O").replace("C", "I"):
        weight = const(arranged(FILTER, order), order=names)
        check(lambda x, weight=weight: nn.conv2d(x, weight, const(BIAS), (2, 1), (1, 0)), CONVOLVED, "NHWC")


def test_a_convolution_keeps_to_layouts_that_tvm_compiles():
    module, _ = export(nn.conv2d, spec(5, 2, 7, 1, order="WCHN"), spec(2, 3, 4, 2, order="WHOI"))
    assert 'data_layout="HCWN", kernel_layout="HWOI"' in module.script()


@every_order
def test_operands_meet_by_name(order):
    for other in ORDERS:
        operands = arranged(X, order), arranged(X * X, other)
        result, traced = evaluate(lambda x, y: x - y, *operands, orders=[order, other])
        assert traced.order == order
        np.testing.assert_array_equal(result, arranged(X - X * X, order))


@every_order
def test_gemm_sums_over_the_shared_axes(order):
    y = RANDOM.normal(size=(5, 3, 12)).astype("float32")
    for other in map("".join, permutations("WKC")):
        operands = arranged(X, order), arranged(y, other, "WKC")
        result, traced = evaluate(nn.gemm, *operands, orders=[order, other])
        assert traced.order == order.replace("C", "").replace("W", "") + "K"
        np.testing.assert_allclose(result, np.einsum(f"NCHW,WKC->{traced.order}", X, y), atol=1e-4)
    result, _ = evaluate(lambda a, b: nn.gemm(a, b, over="C", order="KNHW"), *operands, orders=[order, other])
    np.testing.assert_allclose(result, np.einsum("NCHW,WKC->KNHW", X, y), atol=1e-4)


@pytest.mark.parametrize(("flip_a", "flip_b", "named"), list(product([False, True], repeat=3)))
def test_gemm_takes_transposed_matrices(flip_a, flip_b, named):
    a, b = X[0, 0], X[0, 1, :5, :3]
    orders = ["KM" if flip_a else "MK", "NK" if flip_b else "KN"] if named else [None, None]
    operands = a.T if flip_a else a, b.T if flip_b else b
    result, _ = evaluate(lambda a, b: nn.gemm(a, b, flip_a, flip_b), *operands, orders=orders)
    np.testing.assert_allclose(result, a @ b, atol=1e-5)


@every_order
def test_axes_are_moved_dropped_added_and_combined(order):
    def model(x):
        assert x.shape_dict == {"N": 2, "C": 12, "H": 7, "W": 5} and list(x.shape_dict) == list(order)
        row = nn.max(x, "H", keepdims=True)
        like = x.transpose_like(x.named(order[::-1]))
        return (
            x.transpose("NHWC"),
            like,
            row.squeeze("H"),
            row.squeeze().expand_dims("H"),
            x.combine_axes("WH", "H"),
        )

    results, traced = evaluate(model, arranged(X, order), orders=[order])
    rest, start = order.replace("H", ""), min(order.index("H"), order.index("W"))
    others = rest.replace("W", "")
    assert [x.order for x in traced] == [
        "NHWC",
        order[::-1],
        rest,
        rest + "H",
        others[:start] + "H" + others[start:],
    ]
    combined = arranged(X, "NCWH").reshape(2, 12, 35)
    expected = [
        (X, "NCHW"),
        (X, "NCHW"),
        (X.max(2), "NCW"),
        (X.max(2, keepdims=True), "NCHW"),
        (combined, "NCH"),
    ]
    for result, x, (values, source) in zip(results, traced, expected, strict=True):
        np.testing.assert_array_equal(result, arranged(values, x.order, source), strict=True)


@pytest.mark.parametrize(
    ("function", "order", "shape"),
    [
        (lambda x: x.reshape([2, -1], order="NC"), "NC", [2, 12]),
        (lambda x: x.reshape(2, 12), None, [2, 12]),
        (lambda x: x.expand_dims("T", 1), "NTHWC", [2, 1, 1, 4, 3]),
        (lambda x: x.combine_axes(["H", "W", "C"], "F"), "NF", [2, 12]),
        (lambda x: x.permute_dims(3, 0, -2, 1), "CNWH", [3, 2, 4, 1]),
        (lambda x: x.permute_dims(), "CWHN", [3, 4, 1, 2]),
        (lambda x: nn.squeeze(x, 1), "NWC", [2, 4, 3]),
        (lambda x: nn.argmax(x, "C"), "NHW", [2, 1, 4]),
        (lambda x: nn.sum(x, [0, "C"]), "HW", [1, 4]),
        (lambda x: nn.sum(x) + x, "NHWC", [2, 1, 4, 3]),
        (lambda x: nn.sum(x, "NHW") + x, "CNHW", [3, 2, 1, 4]),
        (lambda x: x + nn.ones([5, 6]).named("HT"), "NHWCT", [2, 5, 4, 3, 6]),
        (lambda x: nn.ones([3]) + x, "NHWC", [2, 1, 4, 3]),
        (lambda x: x @ nn.ones([3, 7]), "NHWC", [2, 1, 4, 7]),
        (lambda x: x.repeat(2, "W"), "NHWC", [2, 1, 8, 3]),
    ],
)
def test_the_order_of_a_result(function, order, shape):
    _, traced = export(function, spec(2, 1, 4, 3, order="NHWC"))
    assert (traced.order, traced.shape) == (order, shape)


def test_sizes_may_be_symbolic():
    def model(x):
        windows = nn.im2col(x, *WINDOW)
        restored = nn.col2im(windows, *WINDOW, output_size=[x.shape_dict[axis] for axis in "HW"])
        return nn.local_response_normalization(restored + x, 3, 2, 0.1, 0.75)

    module, _ = export(model, spec("n", "h", "w", "c", order="NHWC"))
    expected = normalized(image_of(columns(X, *WINDOW), *WINDOW, (1, 1), (7, 5)) + X, 3, 2, 0.1, 0.75)
    result = rx.run(rx.parse(module.script()), "forward", arranged(X, "NHWC"))
    np.testing.assert_allclose(result, arranged(expected, "NHWC"), rtol=1e-4)


def test_nothing_is_bound_when_nothing_moves():
    module, _ = export(lambda x: x.transpose("NC").squeeze().combine_axes("C", "F"), spec(2, 3, order="NC"))
    assert [binding.var.name for binding in module["forward"].body.bindings] == ["gv"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.transpose("NCH"), "transpose: expected an order of the axes NHWC, found NCH"),
        (lambda x: x.transpose("NCHH"), "the order NCHH names the axis H twice"),
        (lambda x: x.transpose(None), "expected a letter for each axis"),
        (lambda x: x.transpose_like(x.named(None)), "named axes for transpose_like"),
        (lambda x: x.named(None).shape_dict, "named axes for shape_dict"),
        (lambda x: x.named(["N"]), "expected a letter for each axis"),
        (lambda x: x.squeeze("W"), "size 1 for the axis W of NHWC, found 4"),
        (lambda x: x.squeeze("T"), "there is no axis T in the order NHWC"),
        (lambda x: x.expand_dims("C"), "NHWC has the axis C already"),
        (lambda x: x.combine_axes("HW", "C"), "NHWC has the axis C outside HW"),
        (lambda x: x.combine_axes("HH", "H"), "names the axis H twice"),
        (lambda x: x.reshape([2, 12], order="NHC"), "the order NHC names 3 axes, but the tensor has 2"),
        (lambda x: x + x.named("NHCW"), "add: the axis C has size 3 in one operand and 4 in"),
        (lambda x: x + nn.ones([1] * 5), "more axes than NHWC"),
        (lambda x: nn.softmax(x, "HW"), "there is no axis HW"),
        (lambda x: nn.softmax(x.named(None), "C"), "named axes for the axis C"),
        (lambda x: nn.max_pool2d(x.named("NTWC"), 1), "expected an order of the axes NCHW, found NTWC"),
        (lambda x: nn.conv2d(x, x, data_layout="NCHW"), "given as NCHW, but the tensor's order is NHWC"),
        (lambda x: nn.conv2d(x, x.named("ABCD")), "weight: expected an order of the axes OIHW"),
        (lambda x: nn.im2col(x, 0), "at least 1"),
        (lambda x: nn.im2col(x, (1, 2, 3)), "expected 1 or 2 integers for `kernel_size`"),
        (lambda x: nn.im2col(x, 2), "im2col: a window of 2 does not fit along H"),
        (lambda x: nn.col2im(x, 2), "a multiple of 4 along C, found 3"),
        (lambda x: nn.col2im(x, 1, output_size=(1, 9)), "9 windows along W, but there are 4"),
        (lambda x: nn.gemm(x, x), "the orders NHWC and NHWC do not say"),
        (lambda x: nn.gemm(x, x.named("CXYZ")), "the axis C has size 3 in NHWC and 2 in CXYZ"),
        (lambda x: nn.gemm(x, x.named("NXYZ"), over="C"), "there is no axis C in the order NXYZ"),
    ],
)
def test_a_mistake_names_the_axes(function, message):
    with pytest.raises(rx.Error, match=message):
        export(function, spec(2, 1, 4, 3, order="NHWC"))
