"""Matrix products that find their axes by name."""

from relaxscript.diagnostics import fault
from relaxscript.ir.arith import dims
from relaxscript.nn import axes
from relaxscript.nn.tensor import Tensor, grouped, reshaped


def gemm(
    a: Tensor,
    b: Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    *,
    over: str | None = None,
    order: str | None = None,
    name: str = "gemm",
) -> Tensor:
    """A matrix product. Either operand may be stored transposed.

    Of named tensors, it sums `over` these axes, by default all that both have; the names say which
    way round an operand is, so the flags are only read for matrices without them. The result has the
    other shared axes, then those of `a`, then those of `b`, unless `order` says otherwise.
    """
    if a.order is None or b.order is None:
        if over is not None or a.ndim != 2 or b.ndim != 2:
            raise fault(
                "bad-argument", f"gemm: expected two matrices or two named tensors, found {a} and {b}"
            )
        a, b = a.permute_dims() if transpose_a else a, b.permute_dims() if transpose_b else b
        return a.matmul(b, name=name).named(order)
    rows, columns = axes.without(a.order, b.order), axes.without(b.order, a.order)
    shared = axes.without(a.order, rows)
    if over is None and not (shared and rows + columns):
        message = f"gemm: the orders {a.order} and {b.order} do not say which axes to sum over"
        raise fault("bad-axis", message, help="name the operands apart, as MK and KN, or pass over=")
    summed = shared if over is None else axes.names(b.order, axes.names(a.order, over))
    sizes = b.shape_dict | a.shape_dict
    for axis in shared:
        if not dims.equal(sizes[axis], other := b.shape_dict[axis]):
            message = f"gemm: the axis {axis} has size {sizes[axis]} in {a.order} and {other} in {b.order}"
            raise fault("shape-mismatch", message)
    batch = axes.without(shared, summed)
    product = grouped(a, [*batch, rows, summed]).matmul(grouped(b, [*batch, summed, columns]), name=name)
    kept = batch + rows + columns
    return reshaped(product, [sizes[axis] for axis in kept], kept).transpose(order or kept)
