"""What the first release stored must open in every later one. Never regenerate these fixtures."""

from pathlib import Path

import pytest

import relaxscript as rx
from relaxscript.testing import cases

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"


@pytest.mark.parametrize("name", ["constants", "loose", "model"])
def test_a_stored_script_opens_and_survives_printing(name):
    module = rx.load(RELEASED / f"{name}.rx")
    rx.assert_structural_equal(module, rx.parse(module.script()))


def test_stored_constants_keep_their_values():
    fields = rx.load(RELEASED / "constants.rx")["main"].body.result.fields
    signed, unsigned = ([n % 4 + start for n in range(70)] for start in (-2, 0))
    assert [(field.ty.dtype, field.numpy().tolist()) for field in fields] == [
        ("float4_e2m1fn", signed),
        ("float6_e2m3fn", signed),
        ("int4", signed),
        ("uint4", unsigned),
        ("uint2", unsigned),
        ("float8_e4m3fn", signed),
        ("bfloat16", unsigned),
        ("float32", signed),
        ("bool", [bool(n) for n in unsigned]),
        ("int4", [1, -8]),
        ("float4_e2m1fn", [0.5, 6]),
    ]


@pytest.mark.parametrize(("name", "outputs"), [("loose", 1), ("model", 2)])
def test_a_recorded_case_replays(name, outputs):
    (path,) = RELEASED.rglob(f"{name}*.npz")
    case = cases.load(str(path))
    assert [len(expected.outputs) for _, expected, _ in case.runs] == [outputs]
    assert cases.replay(rx.load(RELEASED / f"{name}.rx"), case) == []
