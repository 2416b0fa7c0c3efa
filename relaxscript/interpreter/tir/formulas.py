"""A simple kernel as a formula: a list of whole-array operations, which its caller's plan takes over.

A kernel is simple if it fills each of its buffers once, before any read, and each access covers a whole
buffer in some order of its axes. Such a kernel cannot fail, race or leave an element undefined, so its calls
need no checks. Most of what TVM makes of elementwise ops, transposes, reductions and products is simple.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from relaxscript.interpreter.kernels.elementwise import PASS, in_parts
from relaxscript.interpreter.kernels.linear_algebra import matmul
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.tir import algebra, operations, stores
from relaxscript.interpreter.tir.evaluation import Evaluator, function_of
from relaxscript.interpreter.tir.statements import Allocate, Statement, Store, common_loops, is_inside
from relaxscript.interpreter.tir.stores import Axes, volume
from relaxscript.interpreter.tir.terms import Load, Loop, Memory, Op, Role, Term, linear_index
from relaxscript.interpreter.tir.tiling import CHUNK
from relaxscript.ir import TensorType

Shape = tuple[int, ...]
_RANK = 16


class Operation(NamedTuple):
    """A call, whose result is new memory. With no function it is a transpose by `axes`, or else a reshape."""

    function: Callable[..., Array] | None
    sources: tuple[int, ...]
    takes_out: bool = False
    axes: tuple[int, ...] = ()


class Formula(NamedTuple):
    """Values are numbered: first the kernel's inputs, and then one for each operation."""

    # An array stands for itself.
    operations: list[tuple[Operation | Array, TensorType]]
    # For each output: the value that has its elements in order, and the value whose memory that may use.
    results: list[tuple[int, int]]


class _NotSimple(Exception):
    pass


def _require(condition: Any) -> None:
    if not condition:
        raise _NotSimple


def formula_of(statements: list[Statement], memories: list[Memory | None], outputs: int) -> Formula | None:
    """`memories` has each argument's memory, and the last `outputs` of them are new."""
    try:
        return _Translation(memories, len(memories) - outputs).of(statements)
    except (_NotSimple, RecursionError):
        return None


class _Translation:
    def __init__(self, memories: list[Memory | None], inputs: int) -> None:
        self._outputs = memories[inputs:]
        self._sizes: dict[Any, int] = {m: math.prod(m.shape) for m in memories if m and m.shape is not None}
        _require(all(self._sizes.values()) and all(memory in self._sizes for memory in self._outputs))
        # To compute more elements at once is better left to the scheduler, which works in tiles.
        self._largest = min(max(CHUNK, *self._sizes.values()), 8 * CHUNK)
        self._operations: list[Any] = []
        # By value. A scalar input has no shape.
        self._shapes: list[Any] = [memory and memory.shape for memory in memories[:inputs]]
        self._dtypes: list[Any] = [memory and memory.dtype for memory in memories[:inputs]]
        self._owners = list(range(inputs))
        # The value of each memory that is complete, and the statement that completed it.
        self._values = {m: i for i, m in enumerate(memories[:inputs]) if m in self._sizes}
        self._writers: dict[Memory | None, Statement] = {}
        self._known: dict[tuple[Term, Axes], int] = {}

    def of(self, statements: list[Statement]) -> Formula:
        if len(statements) == 1 and (box := statements[0].box):
            statements = [statements[0].within(box)]
        reduced = {memory for statement in statements if statement.reduction for memory in statement.written}
        inits: dict[Memory, Statement] = {}
        for statement in statements:
            action = statement.action
            if isinstance(action, Allocate) and not statement.loops and action.size:
                self._sizes[action.memory] = action.size
                continue
            if not isinstance(action, Store) or (memory := action.target.memory) in self._values:
                raise _NotSimple
            axes, loops = self._axes(action.target), statement.loops
            _require(len(loops) <= _RANK and all(loop.is_plain and loop.extent for loop in loops))
            # Threads may have memory of their own, and need barriers between statements.
            unordered = {loop for loop in loops if loop.role}
            _require(len(statements) == 1 or all(loop.role is Role.PARALLEL for loop in unordered))
            _require(unordered.issubset(axes))
            if memory in reduced and memory not in inits:
                inits[memory] = statement
                continue
            _require(not statement.guards)
            for load in statement.reads - {action.target}:
                _require(load.memory in self._values)
                _require(_follows(self._writers.get(load.memory), statement, load))
            if memory in reduced:
                value = self._reduction(statement, action.target, axes, inits[memory])
            else:
                _require(set(axes) == set(loops))
                value = self._spread(action.value, axes)
            self._values[memory], self._writers[memory] = value, statement
        _require(all(memory in self._values for memory in (*self._outputs, *inits)))
        results = [self._values[memory] for memory in self._outputs]
        return Formula(self._operations, [(value, self._owners[value]) for value in results])

    def _axes(self, load: Load) -> Axes:
        """The loops that take an access through its whole memory in order, outermost first."""
        steps: dict[Any, int] = load.offset.factors
        _require(load.is_linear and all(map(is_inside, load.indices)) and load.dtype == load.memory.dtype)
        _require(all(isinstance(atom, Loop) for atom in steps))
        axes = tuple(sorted(steps, key=steps.__getitem__, reverse=True))
        _require(load.offset == linear_index(axes) and volume(axes) == self._sizes.get(load.memory))
        return axes

    def _add(self, operation: Any, shape: Shape, dtype: str) -> int:
        value = len(self._shapes)
        is_view = isinstance(operation, Operation) and operation.function is None
        self._operations.append((operation, TensorType(shape, dtype)))
        self._shapes.append(shape)
        self._dtypes.append(dtype)
        self._owners.append(self._owners[operation.sources[0]] if is_view else value)
        return value

    def _reshaped(self, value: int, shape: Shape) -> int:
        if shape == self._shapes[value]:
            return value
        return self._add(Operation(None, (value,)), shape, self._dtypes[value])

    def _arranged(self, value: int, order: Axes, axes: Axes) -> int:
        """A value whose elements follow the loops in `order`, as an array that broadcasts over `axes`."""
        wanted = tuple(axis for axis in axes if axis in order)
        _require(len(wanted) == len(order))
        if wanted != order:
            source = self._reshaped(value, _extents(order))
            transpose = Operation(None, (source,), axes=tuple(map(order.index, wanted)))
            value = self._add(transpose, _extents(wanted), self._dtypes[value])
        return self._reshaped(value, _shape(order, axes))

    def _value(self, term: Term, axes: Axes) -> int:
        if (term, axes) not in self._known:
            self._known[term, axes] = self._new_value(term, axes)
        return self._known[term, axes]

    def _new_value(self, term: Term, axes: Axes) -> int:
        if isinstance(term, Load):
            _require(term.memory in self._values)
            return self._arranged(self._values[term.memory], self._axes(term), axes)
        _require(term.loops.issubset(axes) and volume(term.loops) <= self._largest)
        if term.safe:
            _require(volume(term.loops) <= CHUNK)
            constant = np.array(Evaluator(axes, [term]).value(term)({}))
            constant = constant.reshape(_shape(term.loops, axes) if term.loops else ())
            return self._add(constant, constant.shape, term.dtype)
        if not isinstance(term, Op) or term.may_fail or term.name == "reinterpret":
            raise _NotSimple
        # No operand can fail, so both sides of a choice may be computed.
        function, args = (np.where, term.args) if term.name == "Select" else function_of(term, axes)
        sources = tuple(self._value(arg, axes) for arg in args)
        shape = np.broadcast_shapes(*(self._shapes[source] for source in sources))
        if function is np.where:
            return self._add(Operation(function, sources), shape, term.dtype)
        function = in_parts(function, TensorType(shape, term.dtype), PASS)
        return self._add(Operation(function, sources, takes_out=True), shape, term.dtype)

    def _spread(self, term: Term, axes: Axes) -> int:
        """The term in every iteration, also of the axes that it does not use."""
        value, shape = self._value(term, axes), _extents(axes) or (1,)
        if not term.safe and self._shapes[value] == shape:
            return value
        _require(volume(axes) <= self._largest)
        return self._add(Operation(partial(_filled, shape), (value,)), shape, term.dtype)

    def _reduction(self, update: Statement, target: Load, kept: Axes, init: Statement) -> int:
        reduction, dtype, start = update.reduction, target.dtype, self._start(init)
        if reduction is None or stores.accumulator(dtype) != dtype or not _follows(init, update, target):
            raise _NotSimple
        summed = tuple(loop for loop in update.loops if loop not in kept)
        operands = stores.matrix_operands(reduction, target, update.loops)
        if operands and start == 0 and dtype in ("float32", "float64"):
            left, right = operands
            if left.loops != right.loops and (left.loops | right.loops).issuperset(kept):
                return self._product(left, right, kept, summed)
        # The scheduler knows faster ways to reduce large arrays.
        _require(volume(update.loops) <= CHUNK // 4)
        axes = kept + summed
        values = self._spread(reduction.term, axes)
        reduce: Any = operations.ufunc(reduction.name).reduce
        inner = tuple(range(len(kept), len(axes)))
        total = Operation(lambda x: reduce(x, inner, dtype, None, True, start), (values,))
        return self._add(total, _extents(kept) + (1,) * len(summed) or (1,), dtype)

    def _start(self, init: Statement) -> Any:
        """The constant with which a statement fills its memory, in the first iteration of any other loop."""
        assert isinstance(init.action, Store)
        target, start = init.action.target, algebra.value_of(init.action.value)
        axes = self._axes(target)
        first = {loop: (0, 0) for loop in init.loops if loop not in axes}
        _require(start is not None and init.box == first and not init.within(first).guards)
        return start

    def _product(self, left: Term, right: Term, kept: Axes, summed: Axes) -> int:
        batch = tuple(axis for axis in kept if axis in left.loops and axis in right.loops)
        if [axis for axis in kept if axis not in batch][-1] in left.loops:
            left, right = right, left
        rows, columns = (tuple(a for a in kept if a in x.loops and a not in batch) for x in (left, right))
        # Many products of vectors, as in a depthwise convolution, are no work for BLAS.
        _require(not batch or rows or volume(kept + summed) <= CHUNK)

        def matrices(term: Term, outer: Axes, inner: Axes) -> tuple[int, TensorType]:
            shape = (*_extents(batch), volume(outer), volume(inner))
            value = self._reshaped(self._spread(term, batch + outer + inner), shape)
            return value, TensorType(shape, term.dtype)

        (a, a_type), (b, b_type) = matrices(left, rows, summed), matrices(right, summed, columns)
        shape = (*_extents(batch), volume(rows), volume(columns))
        function = matmul(a_type, b_type, result=TensorType(shape, left.dtype))
        total = self._add(Operation(function, (a, b)), shape, left.dtype)
        return self._arranged(total, batch + rows + columns, kept)


def _follows(writer: Statement | None, reader: Statement, load: Load) -> bool:
    """Whether the writer is done with each element before it is read, though the two may share loops."""
    if writer is None:
        return True
    assert isinstance(writer.action, Store)
    shared = common_loops(writer.loops, reader.loops)
    steps = writer.action.target.strides(shared)
    # A shared loop must pick the same elements on both sides. Only an init acts before such a loop ends.
    return steps == load.strides(shared) and (all(steps) or bool(writer.guards))


def _extents(axes: Sequence[Loop]) -> Shape:
    return tuple(axis.extent for axis in axes)


def _shape(used: Any, axes: Axes) -> Shape:
    """The shape that broadcasts over `axes` when only some are `used`, without its leading ones."""
    first = next((position for position, axis in enumerate(axes) if axis in used), len(axes))
    return tuple(axis.extent if axis in used else 1 for axis in axes[first:]) or (1,)


def _filled(shape: Shape, value: Array) -> Array:
    array = np.empty(shape, value.dtype)
    array[...] = value
    return array
