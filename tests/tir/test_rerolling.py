"""Unrolled statements run as loops again, and their errors still point at the right line."""

import numpy as np
import pytest

import relaxscript as rx
from relaxscript.interpreter.tir import stores

VECTOR = 'T.Buffer((8,), "float32")'


def kernel(*lines, params=f"A: {VECTOR}, B: {VECTOR}"):
    return rx.parse("\n    ".join([f"@T.prim_func\ndef main({params}):", *lines]))


def failure(module, **options):
    with pytest.raises(rx.Error) as caught:
        rx.Interpreter(module, **options)["main"](np.arange(8, dtype="float32"), np.zeros(8, "float32"))
    return caught.value.diagnostics[0]


def test_an_unrolled_product_is_one_matrix_product(monkeypatch):
    products, plan = [], stores._matrix_product
    monkeypatch.setattr(stores, "_matrix_product", lambda *args: products.append(args) or plan(*args))
    steps = [(i, j, k) for k in range(5) for i in range(3) for j in range(2)]
    module = kernel(
        *(f"C[{i}, {j}] = C[{i}, {j}] + A[{i}, {k}] * B[{k}, {j}]" for i, j, k in steps),
        params='A: T.Buffer((3, 5), "int32"), B: T.Buffer((5, 2), "int32"), C: T.Buffer((3, 2), "int32")',
    )
    a, b, c = (np.arange(m * n, dtype="int32").reshape(m, n) for m, n in [(3, 5), (5, 2), (3, 2)])
    expected = c + a @ b
    rx.run(module, "main", a, b, c)
    assert (c == expected).all() and len(products) == 1


def test_copies_whose_quotients_carry_are_one_statement(monkeypatch):
    planned, plan = [], stores.plan_assignment
    monkeypatch.setattr(stores, "plan_assignment", lambda *args: planned.append(args) or plan(*args))
    lines = (f"    B[t, {i}] = A[(t * 4 + {i}) // 3 + (t * 4 + {i}) % 3]" for i in range(7))
    module = kernel(
        "for t in range(5):", *lines, params='A: T.Buffer((16,), "int32"), B: T.Buffer((5, 7), "int32")'
    )
    b, places = np.zeros((5, 7), "int32"), np.arange(5)[:, None] * 4 + np.arange(7)
    rx.run(module, "main", np.arange(16, dtype="int32"), b)
    assert (b == places // 3 + places % 3).all() and len(planned) == 1


def test_a_copy_that_is_out_of_step_keeps_its_own_index():
    order = [0, 1, 2, 3, 7, 5, 6, 7]
    b = np.zeros(8, "float32")
    rx.run(
        kernel(*(f"B[{i}] = A[{j}]" for i, j in enumerate(order))), "main", np.arange(8, dtype="float32"), b
    )
    assert b.tolist() == order


def test_an_index_out_of_range_is_reported_at_its_copy():
    found = failure(kernel("for t in range(2):", *(f"    B[{i}] = A[t + {i + 1}]" for i in range(7))))
    assert (found.code, found.span.text) == ("index-out-of-range", "B[6] = A[t + 7]")
    assert found.message == "index 8 is out of range for axis 0 of `A`, of size 8"


def test_an_undefined_value_is_reported_at_its_copies():
    found = failure(
        kernel(
            'S = T.alloc_buffer((8,), "int32")',
            'U = T.alloc_buffer((8,), "int32")',
            *(f"S[{i}] = 1" for i in range(8) if i != 5),
            *(f"U[{i}] = S[{i}]" for i in range(8)),
            *(f"B[{i}] = A[U[{i}]]" for i in range(8)),
        )
    )
    assert (found.code, found.span.text) == ("undefined-value", "U[5] = S[5]")
    assert [label[0].text for label in found.labels][-1] == "B[5] = A[U[5]]"


def test_a_race_is_reported_at_its_copies():
    found = failure(
        kernel(
            'S = T.alloc_buffer((16,), "float32", scope="shared")',
            'for t in T.thread_binding(2, thread="threadIdx.x"):',
            *(f"    S[t * 8 + {i}] = A[{i}] + t" for i in range(8)),
            *(f"    B[t] = B[t] + S[t * 8 + {i} + (1 - t) * 3]" for i in range(7)),
        ),
        explicit_barriers=True,
    )
    assert (found.code, found.span.text) == ("race", "B[t] = B[t] + S[t * 8 + 5 + (1 - t) * 3]")
    assert found.labels[0][0].text == "S[t * 8 + 0] = A[0] + t"
