"""State that outlives a call: each exported function takes it, and returns it beside its result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from relaxscript import op
from relaxscript.diagnostics import fault
from relaxscript.ir import ANY, Dim, Expr, ShapeExpr, TensorType
from relaxscript.nn import tracing
from relaxscript.nn.parameter import get_default_dtype
from relaxscript.nn.tensor import Tensor


class Effect(ABC):
    @abstractmethod
    def initial(self) -> Expr:
        """The state that `_initialize_effect` gives."""


class IOEffect(Effect):
    """The `_io` of a module that is exported with `debug=True`."""

    def initial(self) -> Expr:
        return op.null_value()  # type: ignore[no-any-return]


class KVCache(Effect):
    """The keys or values that attention has seen: rows of `unit_shape`, with room for `init_seq_len`."""

    def __init__(self, init_seq_len: int, unit_shape: Sequence[int], dtype: str | None = None) -> None:
        self.init_seq_len, self.unit_shape = init_seq_len, list(unit_shape)
        self.dtype = dtype or get_default_dtype()

    def __repr__(self) -> str:
        return f'KVCache({self.init_seq_len}, {self.unit_shape}, "{self.dtype}")'

    def to(self, dtype: str | None = None) -> None:
        self.dtype = dtype or self.dtype

    def initial(self) -> Expr:
        shape = ShapeExpr((self.init_seq_len, *self.unit_shape))
        empty = tracing.current().emit(op.zeros(shape, self.dtype))
        return op.call_pure_packed(_builtin("create"), empty, shape, 0, ty_args=ANY)  # type: ignore[no-any-return]

    def append(self, new_element: Tensor) -> None:
        if new_element.dtype != self.dtype:
            raise fault("dtype-mismatch", f"expected {self.dtype} for {self}, found {new_element}")
        trace = tracing.current()
        operands = trace.variable(self), new_element.expr
        trace.variables[self] = trace.emit(
            op.call_inplace_packed(_builtin("append"), *operands, inplace_indices=[0], ty_args=ANY)
        )

    def view(self, seq_len: Dim) -> Tensor:
        """All the rows so far, of which there must be `seq_len`."""
        trace, ty = tracing.current(), TensorType((seq_len, *self.unit_shape), self.dtype)
        operands = trace.variable(self), ShapeExpr(ty.dims or ())
        return Tensor(trace.emit(op.call_pure_packed(_builtin("view"), *operands, ty_args=ty)))


def _builtin(action: str) -> str:
    return f"vm.builtin.attention_kv_cache_{action}"
