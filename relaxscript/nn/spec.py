"""What the arguments of an exported method are. A tuple or list of specs is one too."""

from relaxscript.ir import Dim
from relaxscript.nn import tensor


class Int:
    """A size. The method gets it as a symbolic dimension, and the function takes it as `R.Shape([n])`."""

    def __repr__(self) -> str:
        return "int"


class Object:
    """Something that only the runtime looks into, such as a paged cache. Its type is `R.Any`."""

    def __repr__(self) -> str:
        return "object"


class Tensor:
    """A tensor. A string in `shape` is a symbolic size, and `order` has a letter for each axis."""

    def __init__(self, shape: tensor.Sizes, dtype: str, order: str | None = None) -> None:
        self.placeholder = tensor.Tensor.placeholder(shape, dtype, order=order)
        self.shape, self.dtype, self.order = list(shape), dtype, order

    @property
    def shape_dict(self) -> dict[str, Dim | str]:
        return dict(zip(self.placeholder.shape_dict, self.shape, strict=True))

    def __repr__(self) -> str:
        return repr(self.placeholder)
