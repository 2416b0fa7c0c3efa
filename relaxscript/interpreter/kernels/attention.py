"""Attention, for a bounded number of scores at a time."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter import parallel
from relaxscript.interpreter.kernels.products import matmul
from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.interpreter.kernels.windows import shape_of, tiles
from relaxscript.ir import TensorType

# Scores at a time. The softmax passes over them several times, so they should stay in the cache.
SCORES = 2**18


def _plan(
    shape: tuple[int, ...], length: int, scale: tuple[float, str] | None, mask: str | None, window: int | None
) -> Callable[..., Array]:
    """Make the function that attends with queries of this shape over this many keys."""
    batch, queries, heads, features = shape
    factor = scale[0] if scale else 1 / math.sqrt(features or 1)
    masked = mask is not None or window is not None
    offset = 0 if mask == "TopLeft" else abs(length - queries)
    cost = batch * heads * queries * length * (1 + features / 50)

    @cache
    def pieces(threads: int) -> list[tuple[slice, ...]]:
        # Under a mask, a few queries at a time need not visit the keys that none of them sees.
        height = min(128 if masked else queries, max(SCORES // (length or 1), 32))
        return [
            (*some, rows)
            for (rows,) in tiles([queries], height, 1 if batch * heads >= threads else threads)
            for some in tiles([batch, heads], SCORES // ((rows.stop - rows.start) * length or 1), threads)
        ]

    @lru_cache(maxsize=1)
    def seen(start: int, stop: int) -> tuple[slice, Array]:
        """The keys that any of these queries attends to, and a mask for those that only some do."""
        first = 0 if window is None else min(max(start + offset - window + 1, 0), length - 1)
        keys = slice(first, min(stop + offset, length))
        shared = min(start + offset, length - 1) if window is None else first
        age = np.arange(start + offset, stop + offset) - np.arange(shared, keys.stop)[:, None]
        return keys, age < 0 if window is None else (age < 0) | (age >= window)

    def run(query: Array, key: Array, value: Array, bias: Array | None = None) -> Array:
        dtype = np.float32 if query.dtype == np.float32 else np.float64
        if not cost:
            return np.zeros((batch, queries, heads, value.shape[3]), query.dtype)
        result = np.empty((batch, queries, heads, value.shape[3]), dtype)
        q = np.multiply(query, factor, dtype=dtype).transpose(0, 2, 3, 1)
        k, v = _by_head(key, heads, dtype), _by_head(value, heads, dtype)
        if bias is not None:
            bias = np.broadcast_to(bias, (batch, heads, queries, length)).swapaxes(2, 3)

        def attend(piece: tuple[slice, ...]) -> None:
            batches, some_heads, rows = piece
            keys, hidden = seen(rows.start, rows.stop) if masked else (slice(None), None)
            # Keys by queries, since NumPy reduces across rows faster than along short ones.
            scores = matmul(k[batches, some_heads, keys], q[batches, some_heads, :, rows])
            if bias is not None:
                scores += bias[batches, some_heads, keys, rows]
            if hidden is not None:
                np.copyto(scores[:, :, -len(hidden) :], -np.inf, where=hidden)
            scores -= np.maximum.reduce(scores, 2, keepdims=True)
            weights = np.exp(scores, scores).swapaxes(2, 3)
            target = result[batches, rows, some_heads].swapaxes(1, 2)
            sums = matmul(weights, v[batches, some_heads, keys])
            np.divide(sums, np.add.reduce(weights, 3, keepdims=True), target)

        parallel.if_worthwhile(attend, pieces, cost)
        return result.astype(query.dtype, copy=False)

    return run


def _by_head(tensor: Array, heads: int, dtype: Any) -> Array:
    """As (batch, heads, length, features), with a head repeated for the queries that share it."""
    tensor = tensor.astype(dtype, copy=False).swapaxes(1, 2)
    return tensor if tensor.shape[1] == heads else tensor.repeat(heads // tensor.shape[1], 1)


@planner("nn.attention", widen=True)
def attention(
    query: TensorType,
    key: TensorType,
    value: TensorType,
    bias: TensorType | None,
    *,
    scale: tuple[float, str] | None,
    causal_mask: str | None,
    window_size: int | None,
) -> Callable[..., Array]:
    return _plan(shape_of(query), shape_of(key)[1], scale, causal_mask, window_size)


def _sequences(starts: Array, length: int, name: str) -> list[slice]:
    offsets = starts.tolist()
    valid = starts.ndim == 1 and starts.dtype.kind in "iu" and offsets == sorted(offsets)
    if not (valid and offsets and offsets[0] >= 0 and offsets[-1] <= length):
        found = np.array2string(starts, threshold=12, separator=", ")
        message = f"expected rising integer offsets from 0 to {length} in `{name}`, found {found}"
        raise fault("index-out-of-range", message, blame=[name])
    return [slice(*ends) for ends in pairwise(offsets)]


@kernel("nn.attention_var_len", widen=True)
def attention_var_len(
    queries: Array,
    keys: Array,
    values: Array,
    seqstart_q: Array,
    max_seqlen_q: Array,
    seqstart_k: Array,
    max_seqlen_k: Array,
    *,
    scale: tuple[float, str] | None,
    causal_mask: str | None,
    window_size: int | None,
) -> Array:
    """The maximum lengths matter only to a GPU. Queries outside every sequence give zeros."""
    asking = _sequences(seqstart_q, queries.shape[1], "seqstart_q")
    answering = _sequences(seqstart_k, keys.shape[1], "seqstart_k")
    if len(asking) != len(answering):
        message = f"expected {len(asking)} sequences of keys, as of queries, found {len(answering)}"
        raise fault("shape-mismatch", message, blame=["seqstart_k", "seqstart_q"])
    result = np.zeros((*queries.shape[:3], values.shape[3]), queries.dtype)
    for rows, columns in zip(asking, answering, strict=True):
        query, key = queries[:, rows], keys[:, columns]
        attend = _plan(query.shape, key.shape[1], scale, causal_mask, window_size)
        result[:, rows] = attend(query, key, values[:, columns])
    return result
