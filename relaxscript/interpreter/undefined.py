"""Which elements of which tensors are undefined, and why.

Computing with an undefined element is no error. It becomes one when the value reaches a result, an index,
a condition or a host function. The state is kept beside the arrays, by the memory that they own, so that
views share it. While `records` is empty, which is nearly always, nothing else here runs.
"""

import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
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


@dataclass(slots=True)
class _Record:
    """The state of one owner's memory. Offsets are in bytes."""

    owner: Callable[[], Array | None]
    # None if every byte is defined.
    origin: Callable[[int], Origin] | None = None
    # None if every byte is alike.
    mask: Array | None = None
    new: bool = False
    # For a tensor in a storage: its offset and its allocation, and the live tensors of that storage.
    start: int = 0
    span: Span | None = None
    neighbours: "weakref.WeakValueDictionary[int, Array] | None" = field(default=None, repr=False)


# By the id of the array that owns the memory.
records: dict[int, _Record] = {}


def _owner(array: Array) -> Array:
    owner = base = array
    while (base := getattr(base, "base", None)) is not None:  # type: ignore[assignment]
        owner = base if isinstance(base, np.ndarray) else owner
    return owner


def _record(owner: Array) -> _Record:
    key = id(owner)
    if key not in records:
        records[key] = _Record(weakref.ref(owner, lambda _, drop=records.pop: drop(key, None)))  # type: ignore[misc]
    return records[key]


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


def holes_in(array: Array) -> Holes | None:
    owner = array if array.base is None else _owner(array)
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
    owner = array if array.base is None else _owner(array)
    if not array.size or (holes is None and id(owner) not in records):
        return
    record = _record(owner)
    whole = array.nbytes == owner.nbytes and (array is owner or array.flags.forc)
    earlier = None if whole else record.origin
    if not whole or (holes and holes.mask is not None):
        # Holes that were found earlier may still refer to the old mask.
        marks = record.mask.copy() if record.mask is not None else np.full(owner.nbytes, bool(earlier))
        overlay(marks, 1, owner, array)[...] = (
            holes is not None if holes is None or holes.mask is None else holes.mask[..., None]
        )
        record.mask = marks
    else:
        record.mask = None
    record.origin, record.new = earlier, (record.new or not earlier) and (holes.new if holes else True)
    if holes:
        place, explain = placement(array, owner), holes.origin

        def origin(offset: int) -> Origin:
            element = place.element(offset)
            return earlier(offset) if element is None and earlier else explain(element or ())

        record.origin = origin
    elif earlier is None or (record.mask is not None and not record.mask.any()):
        record.origin = record.mask = None
        if record.neighbours is None:
            del records[id(owner)]


def name_of(buffer: str, element: Element) -> str:
    return f"`{buffer}[{', '.join(map(str, element)) or '()'}]`"


def new_memory() -> Holes:
    """The holes of a tensor that the running call or allocation has just made."""
    span = running.get()
    return Holes(
        None, lambda element: Origin(f"nothing writes element {list(element)} of this tensor", span), True
    )


def put_in_storage(array: Array, neighbours: "weakref.WeakValueDictionary[int, Array]", start: int) -> None:
    """Note that a new tensor lies in a storage, from that byte on."""
    record = _record(array)
    record.start, record.span, record.neighbours = start, running.get(), neighbours
    neighbours[id(array)] = array


def overwrite(array: Array) -> None:
    """The array is about to be written, which destroys other tensors on the same bytes of its storage."""
    owner = array if array.base is None else _owner(array)
    record = records.get(id(owner))
    if record is None or record.neighbours is None or len(record.neighbours) < 2:
        return
    low, high = (end - owner.ctypes.data + record.start for end in np.lib.array_utils.byte_bounds(array))
    for other in list(record.neighbours.values()):
        victim = records.get(id(other))
        if victim and other is not owner and victim.start < high and low < victim.start + other.nbytes:
            origin = Origin(
                "this call overwrites a tensor that is still in use, since the two share a storage",
                running.get(),
                ((victim.span, "the tensor that is lost"), (record.span, "the tensor that is written")),
            )
            lost = other.reshape(-1).view(np.uint8)[max(low - victim.start, 0) : high - victim.start]
            mark(lost, Holes(None, lambda _, origin=origin: origin))  # type: ignore[misc]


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
        if (holes := holes_in(array)) and holes.new:
            overwrite(array)
            mark(array, None)
    require_defined(args, f"an argument of {function}", running.get())


def forget(value: Any) -> None:
    """These arrays are the caller's from now on, and whatever the caller passes is defined."""
    for array in arrays_in(value):
        records.pop(id(_owner(array)), None)
