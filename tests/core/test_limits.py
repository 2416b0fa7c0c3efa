import pytest

import relaxscript as rx
from relaxscript import limits

HEADER = '@R.function\ndef main(x: R.Tensor(("n",), "float32"), c: T.bool):\n'


def function(*lines):
    return HEADER + "".join(f"    {line}\n" for line in lines) + "    return x\n"


CASES = {
    "brackets": (["y = " + "(" * 100_000], "nesting of brackets"),
    "signs": (["y = " + "-" * 5_000 + "x"], "depth of this expression"),
    "long sum": (["y = " + "+".join(["n"] * 1_000)], "depth of this expression"),
    "power": (["y = 2 ** 2 ** 100"], "number of digits"),
    "shift": (["y = 1 << 10**12"], "number of digits"),
    "digits": (["y = " + "9" * 100_000], "length of this number"),
    "rank": (['y = R.zeros((1,) * 1000, "int8")'], "a rank of 1000"),
    "repeated lists": (["y = R.const([[[0] * 20000] * 20000] * 20000)"], "parts in this value"),
    "doubled lists": (["t = [1, 1]", *["t = [t, t]"] * 60, "y = R.const(t)"], "parts in this value"),
    "doubled dicts": (["t = {}", *['t = {"a": t, "b": t}'] * 60, "R.func_attr(t)"], "parts in this value"),
    "doubled tuples": (["t = x", *["t = I.meta_var(R.tuple(t, t))"] * 60, "y = t"], "parts in this value"),
    "doubled types": (["t = x", *["t = (t, t)"] * 60], "parts in this type"),
    "nested lists": (["t = [1]", *["t = [t]"] * 300], "nesting of this value"),
    "branches": (["if c:", " y = x", *["elif c:", " y = x"] * 500, "else:", " y = x"], "nesting of branches"),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_past_a_limit_is_refused(case):
    lines, message = CASES[case]
    with pytest.raises(rx.Error) as caught:
        rx.parse(function(*lines))
    (found,) = caught.value.diagnostics
    assert found.code == "limit"
    assert message in found.message
    assert 3 <= found.line <= len(lines) + 2


@pytest.mark.parametrize(
    "lines",
    [
        ["y = " + "+".join(["n"] * limits.EXPRESSION_DEPTH)],
        ["y = " + "+".join(["x"] * limits.EXPRESSION_DEPTH)],
        ["if c:", " y = x", *["elif c:", " y = x"] * (limits.BRANCH_DEPTH - 3), "else:", " y = x"],
        ["t = [[0.5] * 200] * 200", "y = R.const(t)"],
    ],
    ids=["scalars", "tensors", "branches", "lists"],
)
def test_what_is_just_within_survives_a_round_trip(lines):
    module = rx.parse(function(*lines))
    rx.assert_structural_equal(module, rx.parse(module.script()))


def test_a_file_past_the_limit_is_not_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_CHARACTERS", 20)
    (tmp_path / "large.rx").write_text(function())
    with pytest.raises(
        rx.Error, match=r"large.rx:1:1: limit: the size of the file in bytes is past the limit of 20"
    ):
        rx.load(tmp_path / "large.rx")
