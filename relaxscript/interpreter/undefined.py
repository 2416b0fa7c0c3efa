"""Which elements of which tensors are undefined, and why.

Computing with an undefined element is no error. It becomes one when the value reaches a result, an index,
a condition or a host function. The state is kept beside the arrays, by the memory that they own, so that
views share it. While `records` is empty, which is nearly always, nothing else here runs.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from relaxscript.diagnostics import Error, Span, fault
from relaxscript.interpreter.kernels.registry import Array

Element = tuple[int, ...]
CODES = ("undefined-value", "race")
# The call or allocation that the machine is running.
running: ContextVar[Span | None] = ContextVar("running", default=None)


class Origin(NamedTuple):
    """Why a value is undefined. Its span is the place to mend, which may be far from the use."""

    message: str
    span: Span | None
    labels: tuple[tuple[Span | None, str], ...] = ()
    code: str = "undefined-value"
    help: str | None = None

    def reaching(self, use: str, span: Span | None) -> Error:
        labels = [*self.labels, (span, "the value is used here")]
        elsewhere = [(place, text) for place, text in labels if place is not (self.span or span)]
        message = f"{self.message}, and the undefined value reaches {use}"
        return fault(self.code, message, self.span or span, labels=elsewhere, help=self.help)


class Holes(NamedTuple):
    """The undefined elements of an array."""

    # None if all are.
    mask: Array | None
    origin: Callable[[Element], Origin]
    # Whether it was allocated, and has not been given to anything that writes.
    new: bool = False


class _Record(weakref.ref[Array]):
    """The state of the memory that an array owns, for as long as that array lives. Offsets are in bytes."""

    __slots__ = ("key", "mask", "neighbours", "new", "origin", "span", "start")

    def __new__(cls, owner: Array) -> "_Record":
        return super().__new__(cls, owner, _Record.drop)

    def __init__(self, owner: Array) -> None:
        self.key = id(owner)
        # None if every byte is defined.
        self.origin: Callable[[int], Origin] | None = None
        # None if every byte is alike.
        self.mask: Array | None = None
        self.new = False
        # For a tensor in a storage: the live tensors of that storage, its offset, and its allocation.
        self.neighbours: Neighbours | None = None
        self.start, self.span = 0, running.get()
        records[self.key] = self

    def drop(self) -> None:
        # The interpreter may be shutting down, with this module's globals gone.
        if records:
            records.pop(self.key, None)
        if self.neighbours:
            self.neighbours.pop(self.key, None)


# Both are by the id of the array that owns the memory.
Neighbours = dict[int, _Record]
records: dict[int, _Record] = {}


def _owner(array: Array) -> Array:
    owner: Array = array
    base: Any = array.base
    while base is not None:
        owner = base if isinstance(base, np.ndarray) else owner
        base = getattr(base, "base", None)
    return owner


def overlay(marks: Array, unit: int, owner: Array, array: Array) -> Array:
    """`marks` has an item for each `unit` bytes of `owner`. This is the view of it that lies over `array`.

    The view has one more axis, for the items of each element.
    """
    start = array.ctypes.data - np.lib.array_utils.byte_bounds(owner)[0] if array.size else 0
    offset, *strides = (step // unit * marks.itemsize for step in (start, *array.strides, unit))
    return np.ndarray((*array.shape, array.itemsize // unit), marks.dtype, marks, offset, strides)


class _Placement(NamedTuple):
    """Where an array lies in its owner. It converts between elements and bytes, and keeps neither alive."""

    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    def offset(self, element: Any) -> Any:
        return self.start + sum(i * stride for i, stride in zip(element, self.strides, strict=True))

    def element(self, offset: int) -> Element | None:
        past = offset - np.broadcast_to(self.offset(np.indices(self.shape, sparse=True)), self.shape)
        inside = (past >= 0) & (past < self.itemsize)
        return first(inside) if inside.any() else None


def placement(array: Array, owner: Array) -> _Placement:
    start = 0 if array is owner else array.ctypes.data - owner.ctypes.data
    return _Placement(start, array.shape, array.strides, array.itemsize)


def first(mask: Array) -> Element:
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def wholly_undefined(args: Sequence[Array]) -> tuple[int, ...] | None:
    """The positions of the arrays with no defined element. None if some may have both kinds."""
    positions: tuple[int, ...] = ()
    for position, array in enumerate(args):
        record = records.get(id(array if array.base is None else _owner(array)))
        if record is not None and record.origin:
            if record.mask is not None:
                return None
            positions += (position,) * bool(array.size)
    return positions


def holes_in(array: Array) -> Holes | None:
    owner = _owner(array)
    record = records.get(id(owner))
    if record is None or (origin := record.origin) is None or not array.size:
        return None
    mask, marks = None, record.mask
    if marks is not None:
        mask = np.asarray(overlay(marks, 1, owner, array).any(-1))
        if not mask.any():
            return None
    place = placement(array, owner)

    def explain(element: Element) -> Origin:
        offset = place.offset(element)
        # Only some bytes of the element may be undefined.
        return origin(offset if marks is None else offset + int(marks[offset:].argmax()))

    return Holes(None if mask is None or mask.all() else mask, explain, record.new)


def mark(array: Array, holes: Holes | None) -> None:
    """Say which elements of an array are undefined from now on."""
    owner = _owner(array)
    record = records.get(id(owner))
    if not array.size or (holes is None and record is None):
        return
    record = _Record(owner) if record is None else record
    whole = array is owner or (array.nbytes == owner.nbytes and array.flags.forc)
    earlier, marks = None if whole else record.origin, None
    if not whole or (holes and holes.mask is not None):
        # Holes that were found earlier may still refer to the old mask.
        marks = record.mask.copy() if record.mask is not None else np.full(owner.nbytes, bool(earlier))
        inside = holes is not None if holes is None or holes.mask is None else holes.mask[..., None]
        overlay(marks, 1, owner, array)[...] = inside
    if marks is not None and not marks.any():
        holes = earlier = marks = None
    record.mask, record.origin = marks, earlier
    record.new = (record.new or not earlier) and (holes is None or holes.new)
    if holes:
        record.origin = partial(_origin_at, placement(array, owner), holes.origin, earlier)
    elif earlier is None and record.neighbours is None:
        record.drop()


def _origin_at(
    place: _Placement,
    origin: Callable[[Element], Origin],
    earlier: Callable[[int], Origin] | None,
    offset: int,
) -> Origin:
    element = place.element(offset)
    return earlier(offset) if element is None and earlier else origin(element or ())


def name_of(buffer: str, element: Element) -> str:
    return f"`{buffer}[{', '.join(map(str, element)) or '()'}]`"


def _never_written(span: Span | None, _: Any) -> Origin:
    return Origin("nothing writes to this tensor", span)


def new_memory() -> Holes:
    """The holes of an output that the running call has just made."""
    return Holes(None, partial(_never_written, running.get()), True)


def allocated(array: Array, neighbours: Neighbours | None = None, start: int = 0) -> Array:
    """Mark a new array as undefined. It may lie in a storage with other tensors, from byte `start` on."""
    record = _Record(array)
    record.origin, record.new = partial(_never_written, record.span), True
    if neighbours is not None:
        record.neighbours, record.start = neighbours, start
        neighbours[record.key] = record
    return array


def overwrite(array: Array) -> None:
    """The array is about to be written, which destroys other tensors on the same bytes of its storage."""
    owner = _owner(array)
    record = records.get(id(owner))
    if record is None or record.neighbours is None or len(record.neighbours) < 2:
        return
    low, high = (end - owner.ctypes.data + record.start for end in np.lib.array_utils.byte_bounds(array))
    for other in list(record.neighbours.values()):
        victim = other()
        if (
            victim is not None
            and other is not record
            and other.start < high
            and low < other.start + victim.nbytes
        ):
            lost = victim.reshape(-1).view(np.uint8)[max(low - other.start, 0) : high - other.start]
            mark(lost, Holes(None, partial(_overwritten, running.get(), other.span, record.span)))


def to_fill(*outputs: Array) -> None:
    """These are the outputs of a builtin, so what its kernels leave unwritten is undefined."""
    for output in outputs:
        overwrite(output)
        mark(output, new_memory())


def _overwritten(call: Span | None, lost: Span | None, written: Span | None, _: Element) -> Origin:
    message = "this call overwrites a tensor that is still in use, since the two share a storage"
    return Origin(message, call, ((lost, "the tensor that is lost"), (written, "the tensor that is written")))


def arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif type(value) is tuple:
        for item in value:
            yield from arrays_in(item)


def require_defined(value: Any, use: str, span: Span | None) -> None:
    for array in arrays_in(value):
        if holes := holes_in(array):
            element = (0,) * array.ndim if holes.mask is None else first(holes.mask)
            where = f"element {list(element)} of " * bool(element)
            raise holes.origin(element).reaching(where + use, span)


def pass_to_host(args: tuple[Any, ...], function: str) -> None:
    """A host function may read any argument. New tensors are taken to be its outputs, which it fills."""
    for array in arrays_in(args):
        if (holes := holes_in(array)) and holes.new and holes.mask is None:
            overwrite(array)
            mark(array, None)
    require_defined(args, f"an argument of {function}", running.get())


def forget(value: Any) -> None:
    """These arrays are the caller's from now on, and whatever the caller passes is defined."""
    for array in arrays_in(value):
        if (record := records.get(id(_owner(array)))) is not None:
            record.drop()
