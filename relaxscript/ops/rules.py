"""Checks that type rules share. Keyword names are the op's parameters, so that errors underline them."""

from collections.abc import Iterable, Sequence

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, Expr, ShapeExpr, TensorType, Var, dims, dtypes
from relaxscript.ir.text import Names, parenthesise


def shape_text(shape: Iterable[Dim]) -> str:
    return parenthesise(map(Names().dim, shape))


def common_dtype(**tensors: TensorType) -> str | None:
    """The dtype that all have, or None if any is unknown."""
    known = [(name, ty.dtype) for name, ty in tensors.items() if ty.dtype]
    for name, dtype in known[1:]:
        if dtype != known[0][1]:
            message = f"expected one dtype, found {known[0][1]} for `{known[0][0]}` and {dtype} for `{name}`"
            raise fault(
                "dtype-mismatch", message, blame=[name, known[0][0]], help="convert one with R.astype"
            )
    return known[0][1] if len(known) == len(tensors) else None


def require_float(**tensors: TensorType) -> None:
    for name, ty in tensors.items():
        if ty.dtype and not dtypes.is_float(ty.dtype):
            raise fault(
                "dtype-mismatch", f"expected a float dtype for `{name}`, found {ty.dtype}", blame=[name]
            )


def require_integer(**tensors: TensorType) -> None:
    for name, ty in tensors.items():
        if ty.dtype and not dtypes.is_integer(ty.dtype):
            message = f"expected an integer dtype for `{name}`, found {ty.dtype}"
            raise fault("dtype-mismatch", message, blame=[name])


def require_rank(rank: int, **tensors: TensorType) -> None:
    for name, ty in tensors.items():
        if ty.ndim not in (-1, rank):
            raise fault("rank-mismatch", f"expected rank {rank} for `{name}`, found {ty}", blame=[name])


def require_same(what: str, **sizes: Dim) -> None:
    """Refuse dimensions that are provably different: `require_same("channels", data=c, weight=i)`."""
    (first, size), *others = sizes.items()
    for name, other in others:
        if dims.differ(size, other):
            message = f"expected equal {what}, found {size} in `{first}` and {other} in `{name}`"
            raise fault("shape-mismatch", message, blame=[name, first])


def normal_axis(axis: int, rank: int, name: str = "axis") -> int:
    """The axis counted from the front, for a known rank."""
    if not -rank <= axis < rank:
        wanted = f"an axis from {-rank} to {rank - 1}" if rank else "no axis"
        raise fault("bad-axis", f"expected {wanted} for rank {rank}, found {axis}", blame=[name])
    return axis % rank


def normal_axes(axes: Iterable[int], rank: int, name: str = "axis") -> tuple[int, ...]:
    normal = tuple(normal_axis(axis, rank, name) for axis in axes)
    if len(set(normal)) < len(normal):
        raise fault("bad-axis", f"expected distinct axes, found {list(normal)}", blame=[name])
    return normal


def broadcast(**shapes: Sequence[Dim]) -> tuple[Dim, ...] | None:
    """The shape that NumPy's broadcasting gives, or None if that depends on the variables."""
    rank = max(map(len, shapes.values()))
    result: list[tuple[Dim, str]] = [(1, "")] * rank
    known = True
    for name, shape in shapes.items():
        for axis, dim in enumerate(shape, rank - len(shape)):
            size, owner = result[axis]
            if dims.equal(size, 1):
                result[axis] = dim, name
            elif not (dims.equal(dim, 1) or dims.equal(dim, size)):
                if isinstance(dim, int) and isinstance(size, int):
                    pair = f"{shape_text(shapes[owner])} with {shape_text(shape)}"
                    message = (
                        f"cannot broadcast {pair}: expected {size} or 1 at axis {axis - rank}, found {dim}"
                    )
                    raise fault("shape-mismatch", message, blame=[name, owner])
                known = False
    return tuple(size for size, _ in result) if known else None


def shaped(shape: Expr, dtype: str | None) -> TensorType:
    """The tensor whose shape is an operand of kind `Shape`."""
    if isinstance(shape, ShapeExpr):
        return TensorType(shape.values, dtype)
    return TensorType(shape if isinstance(shape, Var) else None, dtype)
