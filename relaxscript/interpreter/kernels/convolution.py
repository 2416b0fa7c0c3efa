"""Convolution as a matrix product of the filters and a copy of the windows, made a piece at a time."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from relaxscript.interpreter import parallel
from relaxscript.interpreter.kernels import products
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.cuts import Cut, Shape
from relaxscript.interpreter.kernels.elementwise import stored, working_dtype
from relaxscript.interpreter.kernels.layouts import from_plain, to_plain
from relaxscript.interpreter.kernels.linear_algebra import product
from relaxscript.interpreter.kernels.registry import Array, planner
from relaxscript.interpreter.kernels.windows import (
    Step,
    add_windows,
    band,
    band_viewer,
    plain_shape,
    tiles,
)
from relaxscript.ir import TensorType
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ops.families.convolution import convolution_layouts
from relaxscript.ops.families.windows import SPATIAL, Window, windows

# Elements of copied windows at a time: enough to keep BLAS busy, and few enough to stay in the last cache.
SCRATCH = 2**21
# With few filters to a group the copy is most of the work, so it had better stay in the core's own cache.
SMALL_SCRATCH = 2**17
FEW_FILTERS = 4
# Positions from which BLAS spends little on its copy of the weight, so that less scratch memory is better.
_LONG_PRODUCT = 512
# From this many, a depthwise convolution is faster with its channels last.
MANY_CHANNELS = 16
# Moving many channels last costs more than it gains, unless each has fewer elements than this.
SMALL_IMAGE = 1024

_Run = Callable[[Array, Array], Array]
# The pieces of the work for a number of threads.
_Split = Callable[[int], list[Any]]


class _Geometry(NamedTuple):
    """A convolution's sizes. The channels and filters are those of one group."""

    batch: int
    groups: int
    channels: int
    filters: int
    sizes: tuple[int, ...]
    taps: tuple[int, ...]
    counts: tuple[int, ...]
    moves: list[Window]
    multiply: Callable[..., Array]

    @property
    def depth(self) -> int:
        """How many products are summed for each element of the result."""
        return self.channels * math.prod(self.taps)

    @property
    def to_last(self) -> tuple[int, ...]:
        """The order of axes that puts the channels last."""
        return (0, *range(2, 2 + len(self.taps)), 1)

    @property
    def to_first(self) -> tuple[int, ...]:
        return (0, 1 + len(self.taps), *range(1, 1 + len(self.taps)))

    @property
    def cost(self) -> float:
        """In nanoseconds, for the products and for the copies of the windows."""
        positions = self.batch * self.groups * math.prod(self.counts)
        return products.cost(positions * self.filters * self.depth, positions * (self.depth + self.filters))

    @property
    def has_large_weight(self) -> bool:
        """Whether there are more filters than positions, so that the weight outweighs the windows."""
        return self.filters > self.batch * math.prod(self.counts)

    @property
    def is_pointwise(self) -> bool:
        """Whether the windows are the data itself."""
        return self.depth == self.channels and all(
            m.stride == 1 and m.before == m.after == 0 for m in self.moves
        )

    def bands_last(self, room: int) -> _Split:
        """Pieces of channels-last data: images, rows, and a viewer as (batch, *taps, *counts, channels)."""

        def viewer(batch: slice, rows: slice) -> Step:
            shape = batch.stop - batch.start, *self.sizes, self.groups * self.channels
            return band_viewer(shape, 1, self.moves, self.taps, self.counts, rows)

        grid = self.batch, self.counts[0]
        return cache(lambda threads: [(*tile, viewer(*tile)) for tile in tiles(grid, room, threads)])

    def room(self, unit: int) -> int:
        """How many times `unit` elements fit in the scratch memory."""
        if self.filters <= FEW_FILTERS and self.groups > 1:
            return SMALL_SCRATCH // unit
        return min(max(SCRATCH // 4, _LONG_PRODUCT * self.depth), SCRATCH) // unit

    def sharing_cost(self) -> float:
        """Where the weight is the larger operand, threads share each product and not the windows."""
        return 0 if self.has_large_weight and self.groups == 1 else self.cost


def _exact_product(a: Array, b: Array, out: Array | None = None) -> Array:
    return stored(product(a, b), out)


def _copy(view: Array, runs: int) -> Array:
    """A contiguous copy of the view. Up to `runs` last axes are copied as one block, if contiguous."""
    if view.flags.c_contiguous:
        return view
    whole, size = 0, view.itemsize
    while whole < runs and view.strides[-whole - 1] == size:
        whole += 1
        size *= view.shape[-whole]
    if not whole:
        return view.copy()
    # NumPy spends more on starting an inner loop than on a short row, so make each row one element.
    rows = view.reshape(*view.shape[:-whole], -1).view(f"V{size}")
    return rows.copy().view(view.dtype).reshape(view.shape)


def _channels_first(g: _Geometry) -> _Run:
    rank, row, depth = len(g.taps), math.prod(g.counts[1:]), g.depth
    # Small images go side by side, in one wider product.
    together = g.batch if row * g.counts[0] < (256 if g.groups > 1 else 1024) else 1
    grid = g.batch // together, g.groups, together, g.counts[0]
    room = math.prod(grid[1:]) if g.is_pointwise and together == 1 else g.room(depth * row)
    order = (1, 2, *range(3, 3 + rank), 0, *range(3 + rank, 3 + 2 * rank))
    cost = 0 if g.is_pointwise and grid[0] == together == 1 else g.sharing_cost()

    def viewer(groups: slice, batch: slice, rows: slice) -> Step:
        shape = batch.stop - batch.start, groups.stop - groups.start, g.channels, *g.sizes
        return band_viewer(shape, 3, g.moves, g.taps, g.counts, rows)

    @cache
    def pieces(threads: int) -> list[Any]:
        sharers = threads // math.gcd(threads, grid[0])
        parts = [(*tile, viewer(*tile)) for tile in tiles(grid[1:], room, sharers)]
        return [(index, *part) for index in range(grid[0]) for part in parts]

    def run(data: Array, weight: Array) -> Array:
        matrix = weight.reshape(g.groups, g.filters, depth)
        images = data.reshape(-1, together, g.groups, g.channels, *g.sizes)
        result = np.empty((len(images), together, g.groups, g.filters, g.counts[0] * row), data.dtype)

        def convolve(piece: Any) -> None:
            index, groups, batch, rows, windows_of = piece
            columns = _copy(windows_of(images[index, batch, groups]).transpose(order), rank)
            columns = columns.reshape(len(columns), depth, -1)
            target = result[index, batch, groups, :, rows.start * row : rows.stop * row]
            if len(target) == 1:
                g.multiply(matrix[groups], columns, out=target[0])
            else:
                sums = g.multiply(matrix[groups], columns)
                target[...] = sums.reshape(len(sums), g.filters, len(target), -1).transpose(2, 0, 1, 3)

        parallel.if_worthwhile(convolve, pieces, cost)
        return result.reshape(g.batch, -1, *g.counts)

    return run


def _channels_last(g: _Geometry) -> _Run:
    rank = len(g.taps)
    order = (0, *range(1 + rank, 1 + 2 * rank), *range(1, 1 + rank), 1 + 2 * rank)
    last, first, cost = g.to_last, g.to_first, g.sharing_cost()
    if g.is_pointwise:
        shape = g.batch, *g.counts, g.filters

        def pointwise(data: Array, weight: Array) -> Array:
            rows, matrix = data.transpose(last).reshape(-1, g.channels), weight.reshape(g.filters, -1).T
            return g.multiply(rows, matrix).reshape(shape).transpose(first)

        return pointwise
    pieces = g.bands_last(g.room(g.depth * math.prod(g.counts[1:])))

    def run(data: Array, weight: Array) -> Array:
        matrix, images = weight.transpose(last).reshape(g.filters, g.depth).T, data.transpose(last)
        result = np.empty((g.batch, *g.counts, g.filters), data.dtype)

        def convolve(piece: Any) -> None:
            batch, rows, windows_of = piece
            patches = _copy(windows_of(images[batch]).transpose(order), 1 + rank).reshape(-1, g.depth)
            g.multiply(patches, matrix, out=result[batch, rows].reshape(-1, g.filters))

        parallel.if_worthwhile(convolve, pieces, cost)
        return result.transpose(first)

    return run


def _depthwise_last(g: _Geometry) -> _Run:
    """Depthwise convolution with the channels last, which needs no copy of the windows."""
    rank = len(g.taps)
    last, first, cost = g.to_last, g.to_first, g.cost
    pieces = g.bands_last(g.room(g.groups * math.prod(g.sizes[1:]) * g.moves[0].stride))
    taps, positions = "ijk"[:rank], "xyz"[:rank]
    subscripts = f"n{taps}{positions}c,{taps}c->n{positions}c"
    # Neighbouring windows follow each other in memory, so with the filters repeated a row is one long loop.
    joined = g.counts[-1] if g.moves[-1].stride == 1 and rank > 1 else 1

    def run(data: Array, weight: Array) -> Array:
        filters = np.ascontiguousarray(weight.transpose(1, *last[1:-1], 0)).reshape(*g.taps, 1, -1)
        filters = filters.repeat(joined, rank).reshape(*g.taps, -1)
        images = data.transpose(last)
        result = np.empty((g.batch, *g.counts[:-1], g.counts[-1] // joined, joined * g.groups), data.dtype)

        def convolve(piece: Any) -> None:
            batch, rows, windows_of = piece
            view = windows_of(images[batch])
            view = view.reshape(*view.shape[:-2], -1, joined * g.groups)
            np.einsum(subscripts, view, filters, out=result[batch, rows])

        parallel.if_worthwhile(convolve, pieces, cost)
        return result.reshape(g.batch, *g.counts, -1).transpose(first)

    return run


def _forward(g: _Geometry, data_layout: str) -> _Run:
    """Choose the way to convolve that moves the least memory.

    Whatever the layout, a result may have its channels last in memory, and the next ops keep them there.
    """
    depthwise = g.channels == g.filters == 1
    if depthwise and (data_layout.endswith("C") or g.groups >= MANY_CHANNELS):
        last = _depthwise_last(g)
        moves_cheaply = len(g.taps) > 1 and (
            g.groups <= 2 * MANY_CHANNELS or math.prod(g.sizes) < SMALL_IMAGE
        )
    elif g.groups > 1:
        return _channels_first(g)
    else:
        last, moves_cheaply = _channels_last(g), False
    if moves_cheaply:
        return last
    first = _channels_first(g)
    # With the channels last, a weight that has its taps last in memory is copied into another order.
    reorders_cheaply = depthwise or g.depth == g.channels or not g.has_large_weight

    def run(data: Array, weight: Array) -> Array:
        has_filters_last = not depthwise and weight.strides[0] == weight.itemsize and g.filters > 1
        is_last = data_layout.endswith("C") or _has_channels_last(data)
        return (last if has_filters_last or (is_last and reorders_cheaply) else first)(data, weight)

    return run


def _has_channels_last(data: Array) -> bool:
    return data.strides[1] == data.itemsize and not data.flags.c_contiguous


def _transposed(g: _Geometry) -> _Run:
    """Each input element gives a whole window, and the windows are added where they overlap."""

    def run(data: Array, weight: Array) -> Array:
        matrix = weight.swapaxes(0, 1).reshape(g.groups, g.channels, -1).swapaxes(1, 2)
        result = np.zeros((g.batch, g.groups, g.filters, *g.counts), data.dtype)
        room = SCRATCH // (g.groups * matrix.shape[1] * math.prod(g.sizes[1:]))
        for batch, rows in tiles((g.batch, g.sizes[0]), room):
            part = data[batch, :, rows]
            spread = g.multiply(matrix, part.reshape(len(part), g.groups, g.channels, -1))
            shifted = g.moves[0]._replace(before=g.moves[0].before - rows.start * g.moves[0].stride)
            spread = spread.reshape(len(part), g.groups, g.filters, *g.taps, *part.shape[2:])
            add_windows(result[batch], spread, [shifted, *g.moves[1:]])
        return result.reshape(g.batch, -1, *g.counts)

    return run


def _cut(attributes: Any, shapes: list[Shape], result: Shape, axis: int, rows: slice) -> Cut | None:
    moves = windows(attributes["strides"], attributes["dilation"], attributes["padding"])
    names = (attributes[name] for name in ("data_layout", "kernel_layout", "out_layout"))
    source, kernel, target = layouts = convolution_layouts(len(moves), *names)
    if any(layout.packed for layout in layouts) or (letter := target.text[axis]) not in (
        "N",
        target.plain[2],
    ):
        return None
    (data, weight), place, changed = shapes, source.text.index(letter), {}
    if letter != "N":
        taps = weight[kernel.text.index(letter)]
        # Otherwise some rows would need no data at all.
        if not all(0 <= pad < moves[0].span(taps) for pad in (moves[0].before, moves[0].after)):
            return None
        rows, move = band(moves[0], taps, data[place], rows)
        moves[0] = move
        changed["padding"] = (*(move.before for move in moves), *(move.after for move in moves))
    filters, size = weight[kernel.text.index("O")], math.prod(result)
    terms = size * math.prod(weight) // max(filters, 1)
    cost = products.cost(terms, size + math.prod(weight) + terms * attributes["groups"] // max(filters, 1))
    return Cut([(place, rows), None], changed, cost, products.cost(0, math.prod(weight)))


@planner(*(f"nn.conv{count}d" for count in SPATIAL), widens_itself=True, cut=_cut)
@planner(*(f"nn.conv{count}d_transpose" for count in SPATIAL), widens_itself=True)
def convolution(
    data: TensorType,
    weight: TensorType,
    *,
    strides: tuple[int, ...],
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
    data_layout: str,
    kernel_layout: str,
    out_layout: str,
    result: TensorType,
    output_padding: tuple[int, ...] | None = None,
) -> _Run:
    source, kernel, target = convolution_layouts(len(strides), data_layout, kernel_layout, out_layout)
    (batch, channels, *sizes), (filters, _, *taps) = plain_shape(data, source), plain_shape(weight, kernel)
    moves = windows(strides, dilation, padding)
    if output_padding is None:
        filters //= groups
        counts: Any = tuple(map(Window.positions, moves, sizes, taps))
    else:
        counts = tuple(map(Window.covered, moves, sizes, taps, output_padding))
    dtype, working = numpy_dtype(str(result.dtype)), working_dtype(str(result.dtype))
    if 0 in (batch, channels, filters, *sizes, *counts):
        return lambda data, weight: from_plain(np.zeros((batch, groups * filters, *counts), dtype), target)
    multiply = products.matmul if working.kind == "f" else _exact_product
    g = _Geometry(
        batch, groups, channels // groups, filters, tuple(sizes), tuple(taps), counts, moves, multiply
    )
    method = _forward(g, data_layout) if output_padding is None else _transposed(g)

    plain = all(layout.text == layout.plain for layout in (source, kernel, target))
    if plain and data.dtype == weight.dtype == result.dtype and dtype == working:
        return method

    def run(data: Array, weight: Array) -> Array:
        # As in TVM, the operands take the result's dtype before they are multiplied.
        data, weight = convert(convert(data, dtype), working), convert(convert(weight, dtype), working)
        sums = method(to_plain(data, source), to_plain(weight, kernel))
        return from_plain(convert(sums, dtype), target)

    return run
