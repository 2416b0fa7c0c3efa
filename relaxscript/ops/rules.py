"""Checks that type rules share. Keyword names are the op's parameters, so that errors underline them."""

from collections.abc import Iterable, Sequence

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, Expr, ShapeExpr, ShapeType, TensorType, Var, dtypes
from relaxscript.ir.arith import dims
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


def known_dims(tensor: TensorType) -> tuple[Dim, ...] | None:
    """The dimensions, also when only the type of the tensor's shape variable has them."""
    return shape_values(tensor.shape) if isinstance(tensor.shape, Var) else tensor.dims


def with_plain_shape(tensor: TensorType) -> TensorType:
    """The type without its shape variable, which most ops do not pass on."""
    return TensorType(tensor.dims, tensor.dtype, ndim=tensor.ndim)


def require_known_rank(**tensors: TensorType) -> None:
    """Refuse a tensor of unknown rank, unless it may be a constant that a dump omitted."""
    for name, tensor in tensors.items():
        if tensor.ndim == -1 and not is_opaque(tensor):
            message = f"expected a known rank for `{name}`, found {tensor}"
            raise fault("rank-mismatch", message, blame=[name], help="state it with R.match_cast")


def require_dtype(*allowed: str, **tensors: TensorType) -> None:
    for name, tensor in tensors.items():
        if tensor.dtype not in (None, *allowed):
            options = " or ".join(filter(None, (", ".join(allowed[:-1]), allowed[-1])))
            message = f"expected {options} for `{name}`, found {tensor.dtype}"
            raise fault("dtype-mismatch", message, blame=[name])


def require_at_least(least: int, **counts: int) -> None:
    for name, count in counts.items():
        if count < least:
            raise fault("bad-argument", f"expected {least} or more for `{name}`, found {count}", blame=[name])


def require_sizes(shape: Expr, name: str = "shape") -> tuple[Dim, ...] | None:
    """The dimensions of a shape operand, if known. None may be negative."""
    values = shape_values(shape)
    if values and any(isinstance(dim, int) and dim < 0 for dim in values):
        message = f"expected no negative size in `{name}`, found {shape_text(values)}"
        raise fault("shape-mismatch", message, blame=[name])
    return values


def shape_values(shape: Expr) -> tuple[Dim, ...] | None:
    return shape.ty.values if isinstance(shape.ty, ShapeType) else None


def is_opaque(ty: TensorType) -> bool:
    """Whether nothing is known of the tensor, as of a constant that a dump left out."""
    return ty.ndim == -1 and ty.dtype is None


def require_stated_rank(rank: int, **tensors: TensorType) -> None:
    """Like `require_rank`, but an unknown rank is refused too."""
    for name, ty in tensors.items():
        if ty.ndim != rank and not is_opaque(ty):
            raise fault("rank-mismatch", f"expected rank {rank} for `{name}`, found {ty}", blame=[name])
