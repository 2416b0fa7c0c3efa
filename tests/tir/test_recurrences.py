"""Scratch that is refilled, running maxima and rescaled sums give what running in order gives.

RELAXSCRIPT_NESTS=20000 tries that many changes.
"""

import os
import random

import numpy as np
import pytest

import relaxscript as rx
from relaxscript.interpreter.tir import recurrences, schedule

COUNT = int(os.environ.get("RELAXSCRIPT_NESTS", 100))
HEADER = """
@T.prim_func
def main(
    Q: T.Buffer((3, 8), "float64"),
    K: T.Buffer((12, 8), "float64"),
    rows: T.Buffer((13,), "int32"),
    out: T.Buffer((3, 10), "float64"),
):
"""
SCRATCH = {**dict.fromkeys(["top", "new", "old", "total", "s", "f"], 1), "acc": 8, "key": 8, "tile": 2}
# Two ways to write an online softmax. Each line has its depth in the nest.
START = [
    (0, "for h in range(3):"),
    (1, "top[0] = T.float64(-9)"),
    (1, "total[0] = T.float64(1)"),
    (1, "for d in range(8): acc[d] = T.float64(0)"),
]
END = [
    (1, "for d in range(8): out[h, d] = acc[d]"),
    (1, "out[h, 8] = total[0]"),
    (1, "out[h, 9] = top[0]"),
]
BY_ROW = [
    (1, "for r in range(COUNT):"),
    (2, "for d in range(8): key[d] = K[rows[r], d]"),
    (2, "s[0] = T.float64(0)"),
    (2, "for d in range(8): s[0] = s[0] + Q[h, d] * key[d]"),
    (2, "new[0] = T.max(top[0], s[0])"),
    (2, "f[0] = T.exp(top[0] - new[0])"),
    (2, "total[0] = total[0] * f[0] + T.exp(s[0] - new[0])"),
    (2, "for d in range(8): acc[d] = acc[d] * f[0]"),
    (2, "top[0] = new[0]"),
    (2, "for d in range(8): acc[d] = acc[d] + key[d] * T.exp(s[0] - top[0])"),
]
BY_TILE = [
    (1, "for r in range(COUNT // 2):"),
    (2, "old[0] = top[0]"),
    (2, "for j in range(2):"),
    (3, "for d in range(8): key[d] = Q[h, d] * K[rows[r * 2 + j], d]"),
    (3, "s[0] = T.float64(0)"),
    (3, "for d in range(8): s[0] = s[0] + key[d]"),
    (3, "tile[j] = s[0]"),
    (3, "top[0] = T.max(top[0], tile[j])"),
    (2, "new[0] = total[0]"),
    (2, "total[0] = new[0] * T.exp(old[0] - top[0])"),
    (2, "for d in range(8): acc[d] = acc[d] * T.exp(old[0] - top[0])"),
    (2, "for j in range(2):"),
    (3, "tile[j] = T.exp(tile[j] - top[0])"),
    (3, "total[0] = total[0] + tile[j]"),
    (3, "for d in range(8): acc[d] = acc[d] + tile[j] * K[rows[r * 2 + j], d]"),
]
SCALARS = [f"{name}[0]" for name in SCRATCH]
GUARDS = ["h != 1", "rows[h] < 6", "s[0] > 0", "top[0] < 1", "r < rows[12]", "r != 2", "r < rows[h]"]


def kernel(lines, count="rows[12]"):
    text = [f'{name} = T.alloc_buffer(({size},), "float64")' for name, size in SCRATCH.items()]
    text += [f"for d in range({size}): {name}[d] = T.float64(0.5)" for name, size in SCRATCH.items()]
    text += ["    " * depth + line.replace("COUNT", count) for depth, line in lines]
    return HEADER + "".join(f"    {line}\n" for line in text)


def arguments(seed):
    generator = np.random.default_rng(seed)
    rows = np.int32([*generator.permutation(12), generator.integers(4, 13)])
    return generator.normal(0, 0.5, (3, 8)), generator.normal(0, 1, (12, 8)), rows, np.zeros((3, 10))


def in_python(text, *args):
    """The kernel's text is valid Python."""

    class T:
        float64, exp, max, min = np.float64, np.exp, np.maximum, np.minimum
        prim_func, Buffer = (lambda function: function), (lambda *_: None)
        alloc_buffer = np.zeros

    exec(text, namespace := {"T": T})
    with np.errstate(all="ignore"):
        namespace["main"](*args)


def check(text, seed=0):
    expected, found = arguments(seed), arguments(seed)
    in_python(text, *expected)
    rx.run(rx.parse(text), "main", *found)
    np.testing.assert_allclose(found[-1], expected[-1], 1e-7, 1e-9, err_msg=text)


def changed(lines, chance):
    """With a statement dropped, moved, repeated, guarded, or given another operand."""
    lines = list(lines)
    simple = [i for i, (_, line) in enumerate(lines) if not line.endswith(":")]
    i = chance.choice(simple)
    depth, line = lines[i]
    match chance.randrange(6):
        case 0:
            lines[i] = depth, "f[0] = f[0]" if chance.random() < 0.2 else "old[0] = T.float64(1)"
        case 1 | 2 as kind:
            j = chance.choice([j for j in simple if lines[j][0] == depth])
            lines[i], lines[j] = lines[j], lines[i] if kind == 1 else lines[j]
        case 3:
            guard = chance.choice(GUARDS if depth > 1 else GUARDS[:4])
            lines[i] = depth, f"if {guard}:\n{'    ' * (depth + 2)}{line}" if "if" not in line else line
        case 4:
            lines[i] = (
                depth,
                line.replace(
                    chance.choice([x for x in SCALARS if x in line] or "@"), chance.choice(SCALARS), 1
                ),
            )
        case 5:
            swaps = [("max", "min"), (" - ", " + "), (" * ", " + "), (" + ", " * "), ("range(8)", "range(7)")]
            lines[i] = depth, line.replace(*chance.choice(swaps), 1)
    return lines


@pytest.fixture
def unfolded(monkeypatch):
    """The extent of each loop that has run at once with a scaled sum."""
    extents, unfold = [], recurrences.unfold

    def spy(group, depth, fixed):
        found = unfold(group, depth, fixed)
        extents.extend([group[0].loops[depth].extent] if found and found.checks else [])
        return found

    monkeypatch.setattr(recurrences, "unfold", spy)
    return extents


@pytest.mark.parametrize(("body", "extent"), [(BY_ROW, 12), (BY_TILE, 6)])
def test_an_online_softmax_runs_at_once_for_all_heads(body, extent, unfolded):
    check(kernel(START + body + END, "12"))
    assert unfolded == [extent]


def test_a_loop_whose_body_is_guarded_by_a_length_stops_there(unfolded):
    body = [BY_ROW[0], (2, "if r < rows[12]:"), *((depth + 1, line) for depth, line in BY_ROW[1:])]
    check(kernel(START + body + END, "100"))
    assert unfolded == [arguments(0)[2][12]]


@pytest.mark.parametrize(
    ("start", "factor", "term"),
    [("0", "T.float64(1e200)", "T.min(K[r, 0] * K[r, 0], 0)"), ("1e999", "T.float64(1e-200)", "K[r, 0]")],
)
def test_a_scaled_sum_runs_in_order_where_its_weights_leave_the_range(start, factor, term, unfolded):
    update = f"out[0, 0] = out[0, 0] * {factor} + {term}"
    check(kernel([(0, f"out[0, 0] = T.float64({start})"), (0, "for r in range(12):"), (1, update)]))
    assert unfolded == [12]


def test_a_bad_index_in_an_unfolded_loop_is_reported_at_its_statement():
    *inputs, rows, out = arguments(0)
    rows[3] = 12
    with pytest.raises(rx.Error, match="index 12 is out of range for axis 0 of `K`") as caught:
        rx.run(rx.parse(kernel(START + BY_ROW + END)), "main", *inputs, rows, out)
    assert caught.value.diagnostics[0].span.text == "key[d] = K[rows[r], d]"


@pytest.mark.parametrize("first", range(0, COUNT, 50))
def test_changed_recurrences_match_in_order_evaluation(first, monkeypatch, unfolded):
    if first // 50 % 2:
        monkeypatch.setattr(schedule, "PRIVATE", 150)
        monkeypatch.setattr(schedule, "_SHORTEST_TILE", 2)
    for seed in range(first, first + 50):
        chance = random.Random(seed)
        lines = START + chance.choice([BY_ROW, BY_TILE]) + END
        for _ in range(chance.randint(1, 3)):
            lines = changed(lines, chance)
        check(kernel(lines, chance.choice(["12", "rows[12]", "rows[h]"])), seed)
    assert len(unfolded) > 5
