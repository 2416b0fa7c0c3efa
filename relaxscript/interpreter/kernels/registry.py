"""How a kernel is declared: one for each op, in a file named like the op's family.

A kernel takes the operands by position and the attributes by keyword, as the op's record stores them:

    @kernel("flip")
    def flip(data: Array, *, axis: int) -> Array: ...

A tensor is an ndarray (also at rank 0), a shape a tuple of ints, a scalar a Python number, a tuple a
tuple, a string or dtype a str, and an operand that was left out None; `*args` come as one tuple.
Attributes that the kernel does not name are not passed. It may also name `result`, to get the op's type
for these very operands.

The interpreter has run the type rule on the actual shapes and dtypes, so a kernel checks only values
(an index out of range), with `fault(...)`, and the interpreter adds the place. It returns the inferred
dtype and shape, and never changes an operand. Unless the record declares `sharing`, the result must be new
memory, since a later op may overwrite it. NumPy's floating-point warnings are off. Threads share a kernel,
so it keeps no scratch memory between calls.

Where work can be done once for a signature, `@planner` declares a function that takes the operands'
actual types (`TensorType`s whose dimensions are ints; other operands as their values) and the
attributes, and returns the function to call with the operands alone.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
_F = TypeVar("_F", bound=Callable[..., Any])


class Kernel(NamedTuple):
    function: Callable[..., Any]
    planned: bool = False
    # It accepts `out=`: an array of the result's shape and dtype, which may be one of the operands.
    # Where the result is a tuple, that is for its first item.
    writes_out: bool = False
    # It is given float32 for narrower floats (float16, bfloat16, float8), and its result is rounded back.
    widen: bool = False
    # It does that by itself, as its operands' dtypes require. Given one narrow dtype, it is as with `widen`.
    widens_itself: bool = False
    # The axes before its `axis` or `axes` are batch axes, so one of size 1 can be dropped and put back.
    rowwise: bool = False
    # Which parts of the operands give some rows of the result: see `cuts`. A `rowwise` kernel needs none.
    cut: Callable[..., Any] | None = None
    # It allocates or calls, and so deals with undefined elements itself. `undefined.running` has its place.
    tracks_holes: bool = False


KERNELS: dict[str, Kernel] = {}


def kernel(*names: str, **options: Any) -> Callable[[_F], _F]:
    """Declare the kernel of these ops. The options are `Kernel`'s."""

    def declare(function: _F) -> _F:
        KERNELS.update(dict.fromkeys(names, Kernel(function, **options)))
        return function

    return declare


def planner(*names: str, **options: Any) -> Callable[[_F], _F]:
    return kernel(*names, planned=True, **options)
