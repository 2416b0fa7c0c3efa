"""Findings about kernels follow the ordinary errors."""

import time

import pytest

pytest.importorskip("islpy")

SHIFTED = """\
@T.prim_func
def shift(A: T.Buffer((8,), "float32")):
    for i in range(8):
        A[i] = A[i + 1]
"""


def test_a_finding_is_published_and_goes_with_its_cause(editor):
    editor.open(SHIFTED)
    deadline = time.monotonic() + 30
    while not editor.diagnostics() and time.monotonic() < deadline:
        time.sleep(0.02)
    (found,) = editor.diagnostics()
    assert (found.code, editor.under(found.range)) == ("out-of-bounds", "A[i] = A[i + 1]")
    assert found.message == "`A[8]` is read at i = 7, outside the shape (8,)"
    editor.change(SHIFTED.replace("range(8)", "range(7)"))
    assert editor.diagnostics() == []
