"""For rules that insist on knowing a rank or a dtype, which an omitted constant cannot tell them."""

from relaxscript.diagnostics import fault
from relaxscript.ir import TensorType


def is_opaque(ty: TensorType) -> bool:
    """Whether nothing is known of the tensor, as of a constant that a dump left out."""
    return ty.ndim == -1 and ty.dtype is None


def require_known_rank(rank: int, **tensors: TensorType) -> None:
    for name, ty in tensors.items():
        if ty.ndim != rank and not is_opaque(ty):
            raise fault("rank-mismatch", f"expected rank {rank} for `{name}`, found {ty}", blame=[name])
