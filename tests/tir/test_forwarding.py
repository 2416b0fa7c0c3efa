"""Reading a tile's source in place of the tile changes no result and no error."""

import os
import random

import numpy as np
import pytest
from support.in_order import Fault, UndefinedUse, run_in_order
from support.unrolling import unrolled

import relaxscript as rx
from relaxscript.interpreter.tir import forwarding, stores

COUNT = int(os.environ.get("RELAXSCRIPT_NESTS", 400)) // 8
TILED = """
@T.prim_func(s_tir=True)
def main(A: T.Buffer((8, 12), "int32"), B: T.Buffer((12,), "int32"), C: T.Buffer((8,), "int32")):
    S = T.alloc_buffer((24,), "int32", scope="shared")
    L = T.alloc_buffer((4,), "int32", scope="local")
    for b in T.thread_binding(2, thread="blockIdx.x"):
        for t in T.thread_binding(4, thread="threadIdx.x"):
            {before}
            for k in range(3):
                T.tvm_storage_sync("shared")
                for e in range({count}):
                    if {guard}:
                        S[{stored}] = {value}
                T.tvm_storage_sync("shared")
                {between}
                for e in range(4):
                    L[e] = {copied}
                for j in range({steps}):
                    C[b * 4 + t] = C[b * 4 + t] + {read} * L[j]
"""
# The first of each is what a schedule would have.
CHOICES = {
    "before": ["T.evaluate(0)", "for e in range(6): S[t * 6 + e] = e"],
    "count": ["4", "3", "5", "t + 1"],
    "guard": ["t < 9", "t < 3", "k < 2", "e > 0", "b == 0", "B[k] > 0"],
    "stored": [
        "e * 5 + t",
        "t * 5 + e",
        "e * 4 + t",
        "e * 2 + t",
        "15 - e * 5 + t",
        "e * 5 + t + k",
        "e * 7 + t",
    ],
    "value": [
        "A[b * 4 + e, k * 4 + t]",
        "A[b * 4 + e, k * 4 + t + 1]",
        "T.if_then_else(k * 4 + t > 0, A[b * 4 + e, k * 4 + t - 1], 0)",
        "B[e + t] * k + b",
        "A[b * 4 + e, k * 4 + t] // B[t]",
        "B[B[e * 2 + t] % 12]",
    ],
    "between": ["T.evaluate(0)", "for e in range(4): A[b * 4 + e, k * 4 + t] = 1"],
    "copied": ["B[k * 4 + e]", "B[t + e]", "S[t * 5 + e]", "t + e"],
    "steps": ["4", "3"],
    "read": [
        "S[t * 5 + j]",
        "S[j * 5 + t]",
        "S[t * 4 + j]",
        "S[t * 5 + j + 1]",
        "S[t * 5 + j + k]",
        "S[j]",
        "S[(t + 1) % 4 * 5 + j // 2]",
        "(S[t * 5 + j] - S[j * 5])",
        "T.if_then_else(k < 2, S[t * 5 + j], 1)",
    ],
}


def tiled(**changes):
    text = TILED.format(**{name: options[0] for name, options in CHOICES.items()} | changes)
    lines = []
    for line in text.splitlines():
        head, _, body = line.partition(": ") if line.strip().startswith(("for", "if")) else (line, "", "")
        lines += [f"{head}:", " " * (len(head) - len(head.lstrip()) + 4) + body] if body else [line]
    return rx.parse("\n".join(lines))


def arguments(seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(-9, 10, shape).astype("int32") for shape in [(8, 12), 12, 8]]


def test_a_tiled_product_is_one_product_without_tiles(monkeypatch):
    calls, plan = [], stores._matrix_product

    def counted(*args):
        product = plan(*args)
        return lambda *frame: calls.append(1) or product(*frame)

    monkeypatch.setattr(stores, "_matrix_product", counted)
    a, b, c = arguments()
    expected = c + a @ b
    rx.run(tiled(), "main", a, b, c)
    assert (c == expected).all() and len(calls) == 1


def test_a_fault_in_filling_a_tile_is_reported_at_its_unrolled_copy():
    module = rx.parse(
        "\n    ".join(
            [
                '@T.prim_func\ndef main(A: T.Buffer((8,), "int32"), B: T.Buffer((8,), "int32")):',
                'L = T.alloc_buffer((8,), "int32", scope="local")',
                *(f"L[{i}] = A[{i + 1}]" for i in range(8)),
                "for i in range(8):\n        B[i] = L[7 - i]",
            ]
        )
    )
    with pytest.raises(rx.Error, match="index 8 is out of range for axis 0 of `A`") as caught:
        rx.run(module, "main", *np.zeros((2, 8), "int32"))
    assert caught.value.diagnostics[0].span.text == "L[7] = A[8]"


def test_variants_of_a_tiled_product_match_a_simulation_of_their_threads(monkeypatch):
    dropped, forward = [], forwarding._forward
    monkeypatch.setattr(forwarding, "_forward", lambda s: dropped.append(len(forward(s)[1])) or forward(s))
    for seed in range(COUNT):
        chance = random.Random(seed)
        changes = {name: chance.choice(CHOICES[name]) for name in chance.sample(list(CHOICES), 3)}
        module, expected, found = tiled(**changes), arguments(seed), arguments(seed)
        kernel = rx.Interpreter(unrolled(module) if seed % 4 == 0 else module, explicit_barriers=True)["main"]
        try:
            run_in_order(module["main"], *expected, barriers_complete=False)
        except (Fault, UndefinedUse):
            with pytest.raises(rx.Error, match="index-out-of-range|division-by-zero|undefined-value|race"):
                kernel(*found)
        else:
            kernel(*found)
            np.testing.assert_equal(found, expected, str(changes))
    assert {0, 2, 4} <= set(dropped)
