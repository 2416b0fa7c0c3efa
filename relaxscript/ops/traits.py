"""What a record can declare about an op's use of memory and about the functions that it calls."""

from enum import Enum, auto
from typing import Literal, NamedTuple


class Sharing(Enum):
    """How the memory of an op's result relates to that of its operands.

    Except under ALIAS, the result is a value of its own. Sharing is then only a way to avoid a copy,
    which the interpreter takes when neither side is written to afterwards.
    """

    # The result is new memory.
    NONE = auto()
    # The first operand as it is, such as one that is only marked. A compiler leaves it where it lies.
    IDENTITY = auto()
    # The first operand's elements in the same order, in another shape. A compiler makes it a view.
    RESHAPE = auto()
    # The first operand with its axes in the order of the attribute `axes`, or reversed.
    TRANSPOSE = auto()
    # Elements of the first operand that strides can pick, such as a slice.
    STRIDED = auto()
    # Sharing is the op's meaning: the result holds the first operand, and the items of any tuple after it.
    ALIAS = auto()


class Convention(NamedTuple):
    """How an op calls its first operand with the items of its second."""

    # "host": a function found by its name, which may keep its arguments and whose result must be checked.
    callee: Literal["kernel", "host", "closure"]
    # Destination-passing style: new tensors of the types `out_ty` follow the arguments, and are the result.
    # The call is pure, so a kernel that writes to an argument is given a copy.
    outputs: bool = False
    # The arguments at the positions in the attribute `inplace_indices` are overwritten and returned.
    in_place: bool = False


class Folding(Enum):
    """When a call can be replaced by its value before the program runs."""

    # When all of its operands are constants.
    CONSTANTS = auto()
    # Also when its type gives the whole value, as a static shape's does.
    TYPE = auto()
    # It is random in training, depends on the host or a device, or is a mark that a compiler looks for.
    NEVER = auto()
