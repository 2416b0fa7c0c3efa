"""Weights, and the dtype that they have by default."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxscript.diagnostics import fault
from relaxscript.ir import Expr, TensorType, Var
from relaxscript.ir.arith import dims
from relaxscript.ir.text import describe
from relaxscript.nn import tracing
from relaxscript.nn.tensor import Sizes, Tensor, tensor_type

_default_dtype = "float32"


def get_default_dtype() -> str:
    return _default_dtype


def set_default_dtype(dtype: str) -> None:
    """The dtype of the parameters that are made from now on without one."""
    global _default_dtype
    _default_dtype = Tensor.placeholder((), dtype).dtype


class Parameter(Tensor):
    """A weight. Each exported function takes it as an input; `data` may hold an array for it."""

    def __init__(self, shape: Sizes, dtype: str | None = None, order: str | None = None) -> None:
        super().__init__(Var("param", tensor_type(shape, dtype or _default_dtype)), order)
        self._data: NDArray[Any] | None = None
        # For the model's own notes, such as how to shard it.
        self.attrs: dict[str, Any] = {}

    @property
    def expr(self) -> Expr:
        return tracing.current().variable(self)

    @property
    def ty(self) -> TensorType:
        trace = tracing.ACTIVE.get()
        return (trace.variables.get(self, self._expr) if trace else self._expr).ty  # type: ignore[return-value]

    @property
    def data(self) -> NDArray[Any] | None:
        return self._data

    @data.setter
    def data(self, data: Any) -> None:
        self._data = None if data is None else self.checked(data, "this parameter")

    def checked(self, data: Any, what: str) -> NDArray[Any]:
        """The data as an array, which must fit this parameter."""
        array = np.asarray(data)
        if array.dtype == object:
            raise fault("type-mismatch", f"expected an array for {what}, found {describe(data)}")
        if array.ndim != self.ndim or any(map(dims.differ, array.shape, self.shape)):
            raise fault(
                "shape-mismatch", f"expected shape {self.shape} for {what}, found {list(array.shape)}"
            )
        if array.dtype.name != self.dtype:
            raise fault("dtype-mismatch", f"expected {self.dtype} for {what}, found {array.dtype.name}")
        return array

    def to(self, dtype: str | None = None) -> None:
        if dtype is not None and dtype != self.dtype:
            if self._data is not None:
                raise fault("dtype-mismatch", f"{self} holds data, so it cannot become {dtype}")
            self._expr = Var("param", tensor_type(self.shape, dtype))
