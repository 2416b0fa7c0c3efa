"""Random loop nests give what running them one iteration at a time gives.

RELAXSCRIPT_NESTS=20000 runs that many.
"""

import os
import random
import re

import numpy as np
import pytest
from support.in_order import Conflict, Fault, Inexact, UndefinedUse, run_in_order
from support.loop_nests import RANKS, SIZE, Nests
from support.unrolling import unrolled

import relaxscript as rx
from relaxscript.interpreter.tir import arrays, rerolling, schedule, tiling

BATCH = 50
COUNT = int(os.environ.get("RELAXSCRIPT_NESTS", 400))


def arguments(seed, dtype):
    """Some are one array twice, overlap in part, or are not contiguous."""
    random = np.random.default_rng(seed)
    a, b, v, x, y = (random.integers(-3, 4, (SIZE,) * rank).astype(dtype) for rank in RANKS.values())
    match seed % 11:
        case 0:
            x = a
        case 1:
            whole = np.concatenate([a, b])
            a, b = whole[:SIZE], whole[1 : SIZE + 1]
        case 2:
            v, y = a[:, 1], b.T
        case 3:
            a, x = a.T, x[::-1]
    return a, b, v, x, y, random.integers(0, SIZE, SIZE).astype("int32")


def check(seed, transform=lambda module: module):
    """Whether the kernel had values to compare."""
    nests = Nests(seed)
    text = nests.kernel()
    module = rx.parse(text)
    expected, found = arguments(seed, nests.dtype), arguments(seed, nests.dtype)
    try:
        run_in_order(module["main"], *expected)
    except Inexact:
        return False
    except (Fault, UndefinedUse):
        # Of two faults, either may come first.
        with pytest.raises(rx.Error, match="index-out-of-range|division-by-zero|undefined-value"):
            rx.run(transform(module), "main", *found)
        return False
    rx.run(transform(module), "main", *found)
    for name, got, want in zip(RANKS, found, expected, strict=False):
        np.testing.assert_array_equal(got, want, f"`{name}` with seed {seed} in\n{text}")
    return True


def check_parallel(seed):
    """Make one loop parallel. It gives whether a race was reported."""
    nests = Nests(seed)
    serial = nests.kernel()
    loop = random.Random(seed).choice(list(re.finditer(r"for \w+ in (range)\(", serial)) or [None])
    if loop is None or "break" in serial:
        return False
    text = f"{serial[: loop.start(1)]}T.parallel{serial[loop.end(1) :]}"
    # The oracle sees no conflict between arguments that overlap.
    expected, found, tried = (arguments(seed * 11 + 10, nests.dtype) for _ in range(3))
    try:
        run_in_order(rx.parse(serial)["main"], *expected)
    except (Inexact, Fault, UndefinedUse):
        return False
    try:
        rx.run(rx.parse(text), "main", *found)
    except rx.Error as error:
        assert error.diagnostics[0].code == "race", f"seed {seed}:\n{text}"
        with pytest.raises(Conflict):
            run_in_order(rx.parse(text)["main"], *tried)
        return True
    np.testing.assert_equal(found, expected, f"seed {seed}:\n{text}")
    return False


@pytest.mark.parametrize("first", range(0, COUNT // 2, BATCH))
def test_a_parallel_loop_gives_the_serial_result_or_has_a_real_race(first):
    assert 0 < sum(map(check_parallel, range(first, first + BATCH))) < BATCH


@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_random_nests_match_in_order_evaluation(first, monkeypatch):
    if first // BATCH % 2:
        # These small nests then take the paths of large ones.
        for module, name, value in [
            *((tiling, "CHUNK", 7), (tiling, "MATRIX", 10), (tiling, "WORTH_CUTTING", 0)),
            *((schedule, "PRIVATE", 20), (arrays, "_SLICE", 1)),
        ]:
            monkeypatch.setattr(module, name, value)
    compared = sum(map(check, range(first, first + BATCH)))
    assert compared > BATCH * 0.6


@pytest.mark.parametrize("first", range(0, COUNT // 8, BATCH))
def test_unrolled_nests_match_in_order_evaluation(first, monkeypatch):
    monkeypatch.setattr(rerolling, "SHORTEST", 2)
    assert sum(check(seed, unrolled) for seed in range(first, first + BATCH)) > BATCH * 0.6
