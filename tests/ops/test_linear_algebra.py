import numpy as np
import pytest
from support.operands import FLOATS, sample, types_in
from support.ops import assert_close, infer, refuse, run_op


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.matmul(nm, w)", 'R.Tensor((n, 4), "float32")'),
        ("R.matmul(row, cube)", 'R.Tensor((2, 4), "float32")'),
        ("R.matmul(row, row)", 'R.Tensor((), "float32")'),
        ("R.matmul(rank2, row)", 'R.Tensor(dtype="float32", ndim=1)'),
        ("R.matmul(unranked, w)", 'R.Tensor(dtype="float32")'),
        ("R.matmul(untyped, w)", "R.Tensor((2, 4))"),
        ('R.matmul(i, w, "float16")', 'R.Tensor((2, 4), "float16")'),
        ("R.linear(f, f, scalar)", 'R.Tensor((2, 2), "float32")'),
        ("R.outer(row, row)", 'R.Tensor((3, 3), "float32")'),
        ("R.outer(row, opaque)", 'R.Tensor(dtype="float32", ndim=2)'),
        ('R.einsum((nm, w), "ij,jk")', 'R.Tensor((n, 4), "float32")'),
        ('R.einsum([cube], "...j -> j...")', 'R.Tensor((4, 2, 3), "float32")'),
        ('R.einsum((column, f), "ij,ij->ij")', 'R.Tensor((2, 3), "float32")'),
        ('R.einsum((rank2,), "ij->i")', 'R.Tensor(dtype="float32", ndim=1)'),
        ('R.einsum((f, opaque), "ij,jk->ik")', 'R.Tensor(dtype="float32")'),
    ],
)
def test_type(call, expected):
    assert infer(call, **types_in(call)) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.matmul(f, f)", "cannot multiply (2, 3) by (2, 3): expected 3 rows in `x2`, found 2"),
        ("R.matmul(scalar, w)", "expected rank 1 or more for `x1`"),
        ("R.matmul(i, w)", "expected one dtype"),
        ("R.outer(f, row)", "expected rank 1 for `x1`"),
        ('R.einsum((f, f), "ij,jk")', "expected one size for `j`, found 3 and 2"),
        ('R.einsum((f,), "ij,jk")', "expected 2 operands for these subscripts, found 1"),
        ('R.einsum((f,), "ijk")', "expected rank 3 for the term 'ijk', found rank 2"),
        ('R.einsum((f,), "ij->k")', "also in an input, found `k`"),
        ('R.einsum((f,), "i1")', "expected letters and at most one `...`"),
        ('R.einsum((f, i), "ij,ij")', "expected one dtype, found float32 and int32"),
    ],
)
def test_refusal(call, message):
    refuse(call, message, **types_in(call))


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32])
@pytest.mark.parametrize(("left", "right"), [
    ((2, 3), (3, 4)), ((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((2, 5, 3), (3, 4)),
    ((2, 1, 5, 3), (4, 3, 2)), ((2, 0), (0, 3)), ((2, 0, 3), (3, 2)), ((70, 60), (60, 50)),
])  # fmt: skip
def test_matmul(left, right, dtype):
    a, b = sample(left, dtype), sample(right, dtype, seed=1)
    assert_close(run_op("R.matmul(a, b)", a=a, b=b), a.astype(float) @ b.astype(float))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_products_are_exact_and_wrap(dtype):
    ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    a, b = np.random.default_rng(0).integers(*ends, (2, 40, 40), dtype)
    assert_close(run_op("R.matmul(a, b)", a=a, b=b), a @ b)
    assert_close(run_op('R.matmul(a, b, "int64")', a=a, b=b), a.astype(np.int64) @ b.astype(np.int64))


def test_half_precision_accumulates_in_float32():
    x = np.ones(1000, FLOATS[-1])
    for call in ("R.matmul(x, x)", 'R.einsum((x, x), "i,i")'):
        assert_close(run_op(call, x=x), 1000)


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32])
def test_linear_and_outer(dtype):
    x, w, b = (sample(shape, int).astype(dtype) for shape in [(2, 3), (4, 3), (4,)])
    assert_close(run_op("R.linear(x, w, b)", x=x, w=w, b=b), x.astype(float) @ w.T.astype(float) + b)
    assert_close(run_op("R.outer(b, c)", b=b, c=x[0]), b[:, None] * x[0])
    assert_close(run_op("R.outer(b, c)", b=b, c=b[:0]), np.ones((4, 0)))


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32])
@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ii", [(3, 3)]),
        ("bA", [(2, 3)]),
        ("...ik, ...jk -> ...ij", [(2, 1, 3, 4), (5, 2, 4)]),
        ("ij,ij->j", [(2, 1), (2, 3)]),
        ("bij,bjk,kl->bil", [(4, 10, 20), (4, 20, 10), (10, 5)]),
        (",i", [(), (0,)]),
    ],
)
def test_einsum(subscripts, shapes, dtype):
    arrays = {f"x{i}": sample(shape, dtype, 0, 2, seed=i) for i, shape in enumerate(shapes)}
    expected = np.einsum(subscripts, *(x.astype(float) for x in arrays.values()))
    assert_close(run_op(f'R.einsum([{", ".join(arrays)}], "{subscripts}")', **arrays), expected)


def test_einsum_sums_an_ellipsis_that_the_output_lacks():
    x = sample((2, 3, 4))
    assert_close(run_op('R.einsum((x,), "...j->j")', x=x), x.sum((0, 1)))
