"""Ops of every family, each beside the plain NumPy way to get the same result."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special
from timing import fastest

import relaxscript as rx

# The value of `n` in each case.
SIZES = {"small": 8, "large": 512}


class Case(NamedTuple):
    # Of the operands `a`, `b`, ...; `n`, `k` and `c` stand for numbers.
    call: str
    # For each operand its sizes, then a dtype if not float32. Integers are indices below `n`.
    operands: str
    plain: Any


def _softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _attention(*operands):
    query, key, value = (x.swapaxes(1, 2) for x in operands)
    return (_softmax(query @ key.swapaxes(2, 3) / query.shape[3] ** 0.5) @ value).swapaxes(1, 2)


def _windows(x):
    return sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))


def _layer_norm(x, gamma, beta):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gamma + beta


def _batch_norm(x, *statistics):
    gamma, beta, mean, variance = (values[:, None, None] for values in statistics)
    return (x - mean) / np.sqrt(variance + 1e-5) * gamma + beta


def _scatter(x, indices, updates):
    result = x.copy()
    np.add.at(result, indices[:, 0], updates)
    return result


def _take_backward(gradient, x, indices):
    return _scatter(np.zeros_like(x), indices[:, None], gradient)


def _grid_sample(x, grid):
    (across, down), result = (grid[0] + 1) * (x.shape[2] - 1) / 2, 0
    for row in np.floor(down), np.floor(down) + 1:
        for column in np.floor(across), np.floor(across) + 1:
            at = (index.astype(int).clip(0, x.shape[2] - 1) for index in (row, column))
            result = result + x[:, :, *at] * ((1 - abs(down - row)) * (1 - abs(across - column)))
    return result


def _suppress(boxes, scores):
    low, high = np.minimum(boxes[0, :, :2], boxes[0, :, 2:]), np.maximum(boxes[0, :, :2], boxes[0, :, 2:])
    areas, rows = (high - low).prod(1), []
    for label, row in enumerate(scores[0]):
        left = np.argsort(-row)[: (row > 0.5).sum()]
        while len(left):
            best, left = left[0], left[1:]
            rows.append((0, label, best))
            shared = (np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])).clip(0).prod(1)
            left = left[shared / (areas[best] + areas[left] - shared) < 0.5]
    return np.array(rows)


_IMAGE = "1 c k k"
CASES = {
    "unary: exp": Case("R.exp(a)", "n n", np.exp),
    "unary: erf": Case("R.erf(a)", "n n", special.erf),
    "unary: astype": Case('R.astype(a, "float32")', "n n float16", lambda a: a.astype("float32")),
    "binary: add": Case("R.add(a, b)", "n n, n", np.add),
    "binary: by a constant": Case("R.multiply(a, R.const(0.5))", "n n", lambda a: a * 0.5),
    "binary: by a scalar": Case("R.multiply(a, T.float32(0.5))", "n n", lambda a: a * 0.5),
    "binary: float16": Case("R.add(a, b)", "n n float16, n n float16", np.add),
    "activation: relu": Case("R.nn.relu(a)", "n n", lambda a: np.maximum(a, 0)),
    "activation: gelu": Case("R.nn.gelu(a)", "n n", lambda a: a * (1 + special.erf(a * 0.5**0.5)) / 2),
    "activation: softmax": Case("R.nn.softmax(a)", "n n", _softmax),
    "statistical: sum": Case("R.sum(a, axis=1)", "n n", lambda a: a.sum(1)),
    "statistical: max": Case("R.max(a, axis=2)", "n k 8", lambda a: a.max(2)),
    "statistical: cumsum": Case("R.cumsum(a, axis=1)", "n n", lambda a: a.cumsum(1)),
    "linear algebra: matmul": Case("R.matmul(a, b)", "n n, n n", np.matmul),
    "linear algebra: float16": Case("R.matmul(a, b)", "k n float16, n n float16", np.matmul),
    "linear algebra: int8": Case(
        'R.matmul(a, b, out_dtype="int32")', "k n int8, n n int8", partial(np.matmul, dtype="int32")
    ),
    "linear algebra: einsum": Case(
        'R.einsum((a, b), "ij,kj->ik")', "n n, n n", partial(np.einsum, "ij,kj->ik", optimize=True)
    ),
    "convolution: dense": Case(
        "R.nn.conv2d(a, b, padding=1)",
        f"{_IMAGE}, c c 3 3",
        lambda a, b: np.einsum("ncxyij,ocij->noxy", _windows(a), b, optimize=True),
    ),
    "convolution: depthwise": Case(
        "R.nn.conv2d(a, b, padding=1, groups=c)",
        f"{_IMAGE}, c 1 3 3",
        lambda a, b: np.einsum("ncxyij,cij->ncxy", _windows(a), b[:, 0], optimize=True),
    ),
    "pooling: max": Case("R.nn.max_pool2d(a, 3, padding=1)", _IMAGE, lambda a: _windows(a).max((4, 5))),
    "normalization: layer": Case("R.nn.layer_norm(a, b, d, axes=-1)", "n n, n, n", _layer_norm),
    "normalization: batch": Case(
        "R.nn.batch_norm(a, b, d, e, f, axis=1, training=False)[0]", f"{_IMAGE}, c, c, c, c", _batch_norm
    ),
    "attention": Case("R.nn.attention(a, b, d)", "1 n 4 k, 1 n 4 k, 1 n 4 k", _attention),
    "manipulate: permute_dims": Case("R.permute_dims(a)", "n n", lambda a: a.T.copy()),
    "joining: concat": Case("R.concat((a, b), axis=1)", "n n, n n", lambda a, b: np.concatenate((a, b), 1)),
    "slicing: strided_slice": Case(
        "R.strided_slice(a, [1], [0], [n], [2])", "n n", lambda a: a[:, ::2].copy()
    ),
    "index: take": Case("R.take(a, b, axis=0)", "n n, n int64", lambda a, b: a[b]),
    "scatter: scatter_nd": Case('R.scatter_nd(a, b, d, "add")', "n n, n 1 int64, n n", _scatter),
    "search: where": Case("R.where(a < b, a, b)", "n n, n n", lambda a, b: np.where(a < b, a, b)),
    "search: argmax": Case("R.argmax(a, axis=1)", "n n", lambda a: a.argmax(1)),
    "sorting: sort": Case("R.sort(a)", "n n", np.sort),
    "sorting: topk": Case('R.topk(a, 4, ret_type="values")', "n n", lambda a: np.sort(a)[:, :-5:-1]),
    "create: tril": Case("R.tril(a)", "n n", np.tril),
    "padding: pad": Case("R.nn.pad(a, [1, 1, 1, 1])", "n n", lambda a: np.pad(a, 1)),
    "quantize: quantize": Case(
        'R.quantize(a, R.const(0.25), R.const(1, "int8"))',
        "n n",
        lambda a: (np.rint(a / 0.25) + 1).clip(-128, 127).astype("int8"),
    ),
    "quantize: dequantize": Case(
        'R.dequantize(a, R.const(0.25), R.const(1, "int8"))',
        "n n int8",
        lambda a: (a.astype("float32") - 1) * 0.25,
    ),
    "loss: nll_loss": Case(
        "R.nn.nll_loss(a, b)", "n n, n int64", lambda a, b: -a[np.arange(len(b)), b].mean()
    ),
    "grad: take_backward": Case("R.grad.take_backward(a, b, d, axis=0)", "n n, n n, n int64", _take_backward),
    "image: resize2d": Case(
        'R.image.resize2d(a, (2 * k, 2 * k), method="nearest_neighbor")',
        _IMAGE,
        lambda a: a.repeat(2, 3).repeat(2, 2),
    ),
    "image: grid_sample": Case(
        "R.image.grid_sample(a, b, align_corners=True)", f"{_IMAGE}, 1 2 k k", _grid_sample
    ),
    "vision: suppression": Case(
        'R.vision.all_class_non_max_suppression(a, b, R.const(n, "int64"), R.const(0.5), R.const(0.5))[0]',
        "1 n 4, 1 8 n",
        _suppress,
    ),
}


def _operand(words, n, generator):
    dtype = "float32" if words[-1].isdigit() else words.pop()
    shape = tuple(map(int, words))
    return (generator.integers(0, n, shape) if "int" in dtype else generator.random(shape)).astype(dtype)


def _measure(case, n, seconds):
    numbers = {"n": n, "k": max(n // 8, 4), "c": max(n // 8, 2)}
    call, operands = (re.sub(r"\b[nkc]\b", lambda found: str(numbers[found[0]]), text) for text in case[:2])
    generator = np.random.default_rng(0)
    arrays = [_operand(words.split(), n, generator) for words in operands.split(",")]
    params = [f'{name}: R.Tensor({x.shape}, "{x.dtype}")' for name, x in zip("abdef", arrays, strict=False)]
    main = rx.Interpreter(rx.parse(f"@R.function\ndef main({', '.join(params)}):\n    return {call}"))["main"]
    np.testing.assert_allclose(main(*arrays), case.plain(*arrays), rtol=2e-3, atol=1e-4, err_msg=call)
    return [fastest(partial(function, *arrays), seconds) for function in (main, case.plain)]


def measure(pattern, seconds):
    """For each case whose name has the pattern, our time and NumPy's at each size."""
    return {
        name: [_measure(case, n, seconds) for n in SIZES.values()]
        for name, case in CASES.items()
        if re.search(pattern, name)
    }
