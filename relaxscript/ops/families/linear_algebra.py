"""Products of vectors, matrices and tensors."""

import re
from collections import Counter
from typing import NamedTuple

from relaxscript import ops
from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, Expr, TensorType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops import domains
from relaxscript.ops.families.binary import promoted_dtype
from relaxscript.ops.kinds import DType, Str, Tensor, Tensors
from relaxscript.ops.record import helper, op
from relaxscript.ops.rules import broadcast, is_opaque, require_stated_rank, shape_text


@op("matmul", domains=[domains.matrix_product])
def matmul(x1: Tensor, x2: Tensor, out_dtype: DType | None = None) -> Type:
    """The matrix product over the last two axes; the others broadcast, and a vector counts as a matrix."""
    dtype = out_dtype or promoted_dtype(x1, x2)
    if -1 in (x1.ndim, x2.ndim):
        return TensorType(None, dtype)
    for name, ty in (("x1", x1), ("x2", x2)):
        if ty.ndim == 0:
            raise fault("rank-mismatch", f"expected rank 1 or more for `{name}`, found {ty}", blame=[name])
    rank = max(x1.ndim, x2.ndim, 2) - (x1.ndim == 1) - (x2.ndim == 1)
    left, right = x1.dims, x2.dims
    if left is None or right is None:
        return TensorType(None, dtype, ndim=rank)
    batch = broadcast(x1=left[:-2], x2=right[:-2])
    if batch is None:
        return TensorType(None, dtype, ndim=rank)
    rows, *columns = right[-2:]
    if dims.differ(left[-1], rows):
        message = (
            f"cannot multiply {shape_text(left)} by {shape_text(right)}: "
            f"expected {left[-1]} rows in `x2`, found {rows}"
        )
        raise fault("shape-mismatch", message, blame=["x2", "x1"])
    return TensorType((*batch, *left[-2:-1], *columns), dtype)


@helper("linear")
def linear(data: Expr, weight: Expr, bias: Expr | None = None, out_dtype: str | None = None) -> Expr:
    """A dense layer: `data` times the transposed `weight`, plus `bias` if there is one."""
    product = matmul(data, ops.get("permute_dims")(weight), out_dtype)
    return product if bias is None else ops.get("add")(product, bias)


@op("outer")
def outer(x1: Tensor, x2: Tensor) -> Type:
    """The matrix of the products of each element of one vector with each of another."""
    require_stated_rank(1, x1=x1, x2=x2)
    return TensorType(x1.dims and x2.dims and x1.dims + x2.dims, x1.dtype, ndim=2)


class Equation(NamedTuple):
    """An einsum's label for each axis. Those that `...` stands for are "-1", "-2" and so on."""

    inputs: list[list[str]]
    output: list[str]


_TERM = re.compile(r"([a-zA-Z]*)(?:(\.\.\.)([a-zA-Z]*))?")


def _labels(term: str, unnamed: int) -> list[str]:
    parts = _TERM.fullmatch(term)
    if not parts:
        message = f"expected letters and at most one `...` in each term, found {term[:40]!r}"
        raise fault("bad-argument", message, blame=["subscripts"])
    return [*parts[1], *map(str, range(-unnamed, 0)), *parts[3]] if parts[2] else list(term)


def equation(subscripts: str, ranks: list[int]) -> Equation:
    """The subscripts spelled out for operands of these ranks, with -1 for one that is unknown."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        message = f"expected {len(terms)} operands for these subscripts, found {len(ranks)}"
        raise fault("bad-argument", message, blame=["operands", "subscripts"])
    inputs = [_labels(t, rank - len(t.replace("...", ""))) for t, rank in zip(terms, ranks, strict=True)]
    for term, labels, rank in zip(terms, inputs, ranks, strict=True):
        if rank not in (-1, len(labels)):
            message = f"expected rank {len(labels)} for the term {term[:40]!r}, found rank {rank}"
            raise fault("rank-mismatch", message, blame=["operands", "subscripts"])
    uses = Counter(label for labels in inputs for label in labels)
    if not arrow:
        right = "..." + "".join(sorted(label for label in uses if label.isalpha() and uses[label] == 1))
    output = _labels(right, sum(not label.isalpha() for label in uses))
    for label, count in Counter(output).items():
        if count > 1 or label not in uses:
            message = f"expected each output label once and also in an input, found `{label}`"
            raise fault("bad-argument", message, blame=["subscripts"])
    return Equation(inputs, output)


def _shared_extent(label: str, a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        if a != b and 1 not in (a, b):
            axis = f"`{label}`" if label.isalpha() else "an axis of `...`"
            message = f"expected one size for {axis}, found {a} and {b}"
            raise fault("shape-mismatch", message, blame=["operands"])
        return b if a == 1 else a
    if not label.isalpha() and (fixed := [size for size in (a, b) if isinstance(size, int) and size != 1]):
        return fixed[0]
    return b if isinstance(a, int) else a if isinstance(b, int) else dims.maximum(a, b)


@op("einsum")
def einsum(operands: Tensors, subscripts: Str) -> Type:
    """A sum of products in Einstein's notation, such as "ij,jk->ik"."""
    # TVM looks no further than the first operand whose shape it does not know.
    seen = next((index for index, ty in enumerate(operands) if ty.dims is None), len(operands))
    stated = (ty for index, ty in enumerate(operands) if ty.dtype or (index <= seen and not is_opaque(ty)))
    found = list(dict.fromkeys(ty.dtype for ty in stated))
    if len(found) > 1:
        message = (
            f"expected one dtype, found {found[0] or 'an unknown one'} and {found[1] or 'an unknown one'}"
        )
        raise fault("dtype-mismatch", message, blame=["operands"])
    dtype = found[0] if found else None
    ranks = [ty.ndim for ty in operands]
    inputs, output = equation(subscripts, ranks)
    if any(ty.dims is None for ty in operands):
        return TensorType(None, dtype, ndim=-1 if -1 in ranks else len(output))
    extents: dict[str, Dim] = {}
    for labels, ty in zip(inputs, operands, strict=True):
        for label, size in zip(labels, ty.dims or (), strict=True):
            extents[label] = _shared_extent(label, extents.get(label, 1), size)
    return TensorType([extents[label] for label in output], dtype)
