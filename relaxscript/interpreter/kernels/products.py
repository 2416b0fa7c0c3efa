"""`np.matmul` for floats, shared among threads. Every product that may be large goes through it."""

import math
import platform
from functools import lru_cache
from typing import Any

import numpy as np

from relaxscript.interpreter import parallel
from relaxscript.interpreter.kernels.registry import Array

# Multiplications up to which BLAS uses no threads, and need not be held back.
SMALL_PRODUCT = 2**17
# Pieces start at a multiple of this many rows or columns, which fills BLAS's vectors.
ALIGNMENT = 16
_ALL = slice(None)
# On x86, OpenBLAS gives the same bits wherever a matrix by a vector is cut, if the cut is at a multiple of 4
# rows (`ALIGNMENT` where it is stored by columns) and the vector is `_DEEP` long or more.
_CUTS_KEEP_BITS = platform.machine() in ("x86_64", "AMD64")
_DEEP = 64
# With AVX-512, OpenBLAS multiplies up to this many terms without first copying the operands, and is fastest
# with this many rows.
_UNPACKED_TERMS, _PANEL_ROWS = 10**6, 64


def cost(multiplications: int, elements: int) -> float:
    """In nanoseconds, for a product whose operands and result have this many elements."""
    return multiplications / 100 + elements / 8


def matmul(a: Array, b: Array, out: Array | None = None) -> Array:
    """The result is an array, also at rank 0."""
    if a.size * b.size <= SMALL_PRODUCT * a.shape[-1]:
        return np.asarray(np.matmul(a, b, out))
    if parallel.in_piece():
        return _on_one_thread(a, b, out)
    if out is not None and (np.may_share_memory(a, out) or np.may_share_memory(b, out)):
        out[...] = matmul(a, b)
        return out
    left, right = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    batch = left.shape[:-2]
    if batch != right.shape[:-2]:
        batch = np.broadcast_shapes(batch, right.shape[:-2])
    rows, depth, columns = *left.shape[-2:], right.shape[-1]
    if out is None:
        out = np.empty((*batch, *[rows][: a.ndim - 1], *[columns][: b.ndim - 1]), np.result_type(a, b))
    work = cost(out.size * depth, a.size + b.size + out.size)
    if out.size in (rows, columns) and out.size > 1 and depth >= _DEEP and _CUTS_KEEP_BITS:
        matrix, vector = (right.reshape(depth, -1).T, a) if rows == 1 else (left.reshape(-1, depth), b)
        if matrix.flags.forc and out.flags.c_contiguous and a.dtype == b.dtype == out.dtype:
            _matrix_by_vector(matrix, vector.ravel(), out.ravel(), work)
            return out
    target = out.reshape(*batch, rows, columns)
    if batch:
        left, right = (
            x if x.shape[:-2] == batch else np.broadcast_to(x, batch + x.shape[-2:]) for x in (left, right)
        )
    parallel.for_each(
        lambda piece: _on_one_thread(left[piece[0]], right[piece[1]], target[piece[2]]),
        lambda threads: _pieces(batch, rows, columns, threads, work),
        work,
    )
    return out


def _on_one_thread(a: Array, b: Array, out: Array | None) -> Array:
    """A few rows by a transposed weight go in small blocks, which spares BLAS a copy of the weight."""
    is_transposed = a.ndim == b.ndim == 2 and b.flags.f_contiguous and a.dtype == b.dtype == np.float32
    width = _block_width(*a.shape, b.shape[1]) if is_transposed else 0
    if not width or (out is not None and np.may_share_memory(b, out)):
        return np.asarray(np.matmul(a, b, out))
    out = np.empty((len(a), b.shape[1]), a.dtype) if out is None else out
    parts = [slice(top, top + _PANEL_ROWS) for top in range(0, len(a), _PANEL_ROWS)]
    blocks = b.reshape(len(b), -1, width).swapaxes(0, 1)
    for part, panel in [(part, a[part].copy("F")) for part in parts]:
        np.matmul(panel, blocks, out[part].reshape(len(panel), -1, width).swapaxes(0, 1))
    return out


@lru_cache(maxsize=1024)
def _block_width(rows: int, depth: int, columns: int) -> int:
    """Zero where blocks gain nothing. OpenBLAS takes 6 columns at a time."""
    if not (16 <= rows <= _PANEL_ROWS or rows == 2 * _PANEL_ROWS) or min(depth, columns) < 2 * _PANEL_ROWS:
        return 0
    widths = range(6, min(_UNPACKED_TERMS // (min(rows, _PANEL_ROWS) * depth), columns) + 1)
    fitting = [width for width in widths if columns % width == 0 and parallel.has_unpacked_products()]
    return max(fitting, key=lambda width: (width % 6 == 0, width), default=0)


def prefers_transposed(rows: int, depth: int, columns: int) -> bool:
    """Whether this product is faster if its right operand, of float32, is stored by columns."""
    return rows % ALIGNMENT == 0 and _block_width(rows, depth, columns) > 0


@lru_cache(maxsize=1024)
def _pieces(
    batch: tuple[int, ...], rows: int, columns: int, threads: int, work: float
) -> list[tuple[Any, Any, Any]]:
    """Indices of the two operands and of the result."""
    longest = max(batch, default=1)
    groups = threads if longest >= 4 * threads else math.gcd(longest, threads)
    lead = (_ALL,) * batch.index(longest) if batch else ()
    matrices = [(*lead, part) for part in parallel.slices(longest, groups, 1, work)] if batch else [()]
    # Each piece copies its rows and its columns into BLAS's own layout, so square pieces cost least.
    count = threads // groups
    down = min(
        (n for n in range(1, count + 1) if count % n == 0), key=lambda n: rows / n + columns * n / count
    )
    return [
        ((*some, ..., i, _ALL), (*some, ..., j), (*some, ..., i, j))
        for some in matrices
        for i in parallel.slices(rows, down, ALIGNMENT, work)
        for j in parallel.slices(columns, count // down, ALIGNMENT, work)
    ]


def _matrix_by_vector(matrix: Array, vector: Array, out: Array, work: float) -> None:
    # Unlike `matmul`, `dot` frees the GIL for a short result too, but it copies an operand that has gaps.
    multiply: Any
    multiply, multiple = (np.dot, 4) if matrix.flags.c_contiguous else (np.matmul, ALIGNMENT)
    parallel.for_each_or_blas(
        lambda part: multiply(matrix[part], vector, out[part]), len(out), multiple, work
    )
