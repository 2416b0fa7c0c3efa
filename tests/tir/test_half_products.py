"""A float16 sum of products has the very bits of a loop that rounds each product and each sum."""

import numpy as np
import pytest

import relaxscript as rx
from relaxscript.interpreter.tir import half_products, tiling

MATMUL = rx.parse("""
@T.prim_func
def main(a: T.handle, b: T.handle, c: T.handle):
    m, n, depth = T.int64(), T.int64(), T.int64()
    A = T.match_buffer(a, (m, depth), "float16")
    B = T.match_buffer(b, (depth, n), "float16")
    C = T.match_buffer(c, (m, n), "float16")
    for i, j, k in T.grid(m, n, depth):
        C[i, j] = C[i, j] + A[i, k] * B[k, j]
""")
HALVES = np.arange(2**16, dtype="uint16").view("float16")


def check(a, b, c):
    a, b, c = (np.array(x, "float16") for x in (a, b, c))
    expected = c
    with np.errstate(all="ignore"):
        for column, row in zip(a.T, b, strict=True):
            expected = expected + column[:, None] * row
    rx.run(MATMUL, "main", a, b, c)
    np.testing.assert_array_equal(c, expected)
    assert (np.signbit(c) == np.signbit(expected))[~np.isnan(c)].all()


@pytest.mark.parametrize("scale", [1e-4, 1e-3, 0.01, 1, 30, 70, 200])
@pytest.mark.parametrize("small_tiles", [False, True])
def test_sums_from_subnormal_to_overflowing(scale, small_tiles, monkeypatch):
    if small_tiles:
        monkeypatch.setattr(half_products, "BLOCK", 700)
        monkeypatch.setattr(tiling, "MATRIX", 600)
    random = np.random.default_rng(0)
    check(*(random.standard_normal(shape) * scale for shape in [(40, 70), (70, 33), (40, 33)]))


@pytest.mark.parametrize("factor", [1, 0.5, -1.5, 0.333, 2**-11, 3 * 2**-12])
def test_every_value_and_its_ties(factor):
    values = HALVES[(abs(HALVES) < 8000) & (HALVES != 0)]
    check([[factor, 2**-11], [3 * 2**-11, factor]], [values, values[::-1]], [values, np.roll(values, 1500)])


@pytest.mark.parametrize("start", [0.0, -0.0])
def test_signed_zeros(start):
    check(np.full((20, 3), -1e-5), np.full((3, 20), 1e-5), np.full((20, 20), start))


def test_an_overflow_is_not_undone_by_a_later_term():
    check([[200, 200, -200, -200]] * 20, np.full((4, 20), 200), np.zeros((20, 20)))
    check([[300, 1]] * 20, np.full((2, 20), 300), np.full((20, 20), -30000))
