import numpy as np
import pytest

from relaxscript.debug.tolerance import Tolerance, compare

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("found", "expected", "dtype", "tolerance", "problem"),
    [
        ([1.00001, 1e-7], [1, 0], "float32", (), None),
        ([1.00001], [1], "float64", (), "1 of 1 elements differ"),
        ([1.005], [1], "float16", (), None),
        ([2e-20], [1e-20], "float32", (), "expected 1e-20, found 2e-20"),
        ([-1e9, -1e9, 2], [-1e9, -1e9, 1], "float32", (), "worst is at [2]"),
        ([[1, 9], [5, 1]], [[1, 1], [1, 1]], "float32", (), "2 of 4 elements differ; the worst is at [0, 1]"),
        ([NAN, INF, -INF, 1], [NAN, INF, -INF, 1], "float32", (), None),
        ([NAN, 1], [0, 1], "float32", (1, 1e30), "expected 0.0, found nan"),
        ([0, 1], [NAN, 1], "float32", (), "expected nan, found 0.0"),
        ([1e30], [INF], "float32", (1, 1), "expected inf"),
        ([INF], [-INF], "float32", (), "expected -inf, found inf"),
        ([1.2e-7], [6e-8], "float16", (), None),
        ([], [], "float32", (), None),
        (2, 1, "float32", (), "at []: expected 1.0, found 2.0"),
        ([2**62 + 1], [2**62], "int64", (0.5, None), "off by 1,"),
        ([-128], [127], "int8", (None, 1), "off by 255"),
        ([3], [4], "uint8", (None, 1), None),
        ([True], [False], "bool", (), "expected False, found True"),
    ],
)
def test_agreement(found, expected, dtype, tolerance, problem):
    (verdict,) = compare(
        {"y": np.array(found, dtype)}, {"y": np.array(expected, dtype)}, Tolerance(*tolerance)
    )
    assert verdict.problem is None if problem is None else problem in verdict.problem


def test_dtypes_must_match():
    (verdict,) = compare({"y": np.ones(2, "float16")}, {"y": np.ones(2, "float32")}, Tolerance())
    assert verdict.problem == "expected float32 (2,), found float16 (2,)"
