"""What tables of integers decide is computed once for each content, and never outlives a change."""

import numpy as np
import pytest

import relaxscript as rx

PAGED = rx.parse("""
@I.ir_module
class Module:
    @T.prim_func
    def gather(
        pages: T.Buffer((5, 2, 8), "float32"),
        ids: T.Buffer((3,), "int32"),
        length: T.Buffer((1,), "int32"),
        filled: T.Buffer((1,), "int32"),
        out: T.Buffer((6, 8), "float32"),
    ):
        for t, d in T.grid(6, 8):
            if t < length[0]:
                out[t, d] = pages[ids[t // 2], t % 2, d] * T.cos(T.Cast("float32", length[0] * d))
            elif t < filled[0]:
                out[t, d] = T.float32(0)

    @R.function
    def main(
        pages: R.Tensor((5, 2, 8), "float32"),
        ids: R.Tensor((3,), "int32"),
        length: R.Tensor((1,), "int32"),
        filled: R.Tensor((1,), "int32"),
    ):
        return R.call_tir(Module.gather, (pages, ids, length, filled), out_ty=R.Tensor((6, 8), "float32"))
""")
PAGES = np.arange(80, dtype="f").reshape(5, 2, 8)


def expected(pages, ids, length):
    rows = np.zeros((6, 8))
    rows[:length] = pages[ids[: -(-length // 2)]].reshape(-1, 8)[:length] * np.cos(length * np.arange(8))
    return rows


def test_results_follow_tables_and_data_that_change_in_place():
    main, pages = rx.Interpreter(PAGED)["main"], PAGES.copy()
    ids, length = np.int32([4, 0, 2]), np.int32([5])
    for array, value in (pages, 7), (pages, -1), (ids, 1), (length, 2), (ids, 3), (length, 6):
        array[0] = value
        found = main(pages, ids, length, np.int32([6]))
        np.testing.assert_allclose(found, expected(pages, ids, length[0]), 1e-5, 1e-5)
        found[...] = np.nan


def test_a_bad_page_is_an_error_once_the_mask_reaches_it():
    main, ids = rx.Interpreter(PAGED)["main"], np.int32([4, 0, 9])
    for _ in range(2):
        found = main(PAGES, ids, np.int32([4]), np.int32([6]))
        np.testing.assert_allclose(found, expected(PAGES, ids, 4), 1e-5, 1e-5)
    for _ in range(2):
        with pytest.raises(rx.Error, match="index 9 is out of range for axis 0 of `pages`") as caught:
            main(PAGES, ids, np.int32([5]), np.int32([6]))
        assert caught.value.diagnostics[0].span.text.startswith("out[t, d] = pages[")


def test_the_search_for_undefined_values_runs_again_when_a_table_changes():
    main, ids, filled = rx.Interpreter(PAGED)["main"], np.int32([4, 0, 2]), np.int32([6])
    for _ in range(2):
        filled[0] = 6
        assert not main(PAGES, ids, np.int32([3]), filled)[3:].any()
        filled[0] = 5
        for _ in range(2):
            with pytest.raises(rx.Error, match=r"reaches element \[5, 0\] of the result"):
                main(PAGES, ids, np.int32([3]), filled)
