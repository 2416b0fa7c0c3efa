"""Deduces the regions that a block reads and writes, as TVM does where a script leaves them out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from relaxscript.ir import FloatImm, IntImm, Node, PrimExpr, PrimOp, SymVar, dtypes, scalar, tir
from relaxscript.ir.arith.indices import gap, simplify
from relaxscript.ir.arith.ranges import Interval, combine, extreme, union
from relaxscript.ir.buffers import kind_of, owner_of, region_part
from relaxscript.ir.traversal import rewrite, variables_in, walk

# For each buffer, the accesses to it: an interval for each dimension, or None for the whole dimension.
Accesses = dict[tir.Buffer, list[Sequence[Interval | None]]]
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
# A variable whose value has more nodes than this counts as unknown, which keeps the work linear.
_MAX_VALUE_NODES = 100


def deduce(
    axes: Iterable[tir.Axis],
    allocations: Iterable[tir.Allocate],
    matches: Iterable[tir.Match],
    init: tir.Body | None,
    body: tir.Body,
) -> tuple[tuple[tir.Region, ...], tuple[tir.Region, ...]]:
    """What a block with these parts reads, and what it writes."""
    finder = _Finder({match.buffer: match.source for match in matches})
    finder.local.update(allocation.buffer for allocation in allocations)
    finder.expressions(bound for axis in axes for bound in (axis.start, axis.extent))
    finder.statements((*(init or ()), *body))
    # A reduction's own accumulator does not count as read, since its init writes it first.
    reads = {
        buffer: found for buffer, found in finder.reads.items() if init is None or buffer not in finder.writes
    }
    return finder.regions(reads), finder.regions(finder.writes)


class _Finder:
    def __init__(self, matches: dict[tir.Buffer, tir.Region]) -> None:
        self.matches = matches
        self.reads: Accesses = {}
        self.writes: Accesses = {}
        self.local: set[tir.Buffer] = set()
        # The loops inside the block, and its other variables with the values that they stand for.
        self.loops: dict[Any, Interval | None] = {}
        self.values: dict[Any, PrimExpr] = {}
        self.sizes: dict[Any, int] = {}

    def statements(self, body: tir.Body) -> None:
        for statement in body:
            if isinstance(statement, tir.Store):
                self.access(self.writes, statement.buffer, statement.indices)
                self.expressions((statement.value, *statement.indices))
            elif isinstance(statement, tir.For):
                self.expressions((statement.start, statement.extent))
                self.loop(statement.var, tir.Range(statement.start, statement.extent), statement.body)
            elif isinstance(statement, tir.Block):
                self.block(statement)
            elif isinstance(statement, tir.If):
                self.branches(statement.condition, self.statements, statement.then, statement.otherwise)
            else:
                self.other(statement)

    def other(self, statement: Any) -> None:
        self.expressions(
            [getattr(statement, part, None) for part in ("value", "condition", "extent", "data")]
        )
        if isinstance(statement, tir.Launch):
            zero = IntImm(0, statement.extent.dtype)
            self.loop(statement.var, tir.Range(zero, statement.extent), statement.body)
        elif isinstance(statement, tir.Let):
            self.bind(statement.var, statement.value)
        elif isinstance(statement, tir.Allocate | tir.Declare | tir.Describe):
            self.local.add(statement.buffer)
        else:
            self.statements(getattr(statement, "body", ()))

    def bind(self, var: PrimExpr, value: PrimExpr) -> None:
        size = sum(self.sizes.get(part, 1) for part in walk(value))
        if size > _MAX_VALUE_NODES:
            self.loops[var] = None
        else:
            self.values[var], self.sizes[var] = self.substituted(value), size

    def loop(self, var: SymVar, domain: tir.Range, body: tir.Body) -> None:
        self.loops[var] = self.covered(domain)
        self.statements(body)

    def block(self, block: tir.Block) -> None:
        for axis in block.axes:
            self.bind(axis.var, axis.value)
        for accesses, regions in ((self.reads, block.reads), (self.writes, block.writes)):
            for region in regions:
                self.access(accesses, region.buffer, region.ranges)
        self.local.update(part.buffer for part in (*block.allocations, *block.matches))  # type: ignore[attr-defined]

    def expressions(self, exprs: Iterable[Any]) -> None:
        for expr in exprs:
            if type(expr) is tir.Load:
                self.access(self.reads, expr.buffer, expr.indices)
                self.expressions(expr.indices)
            elif type(expr) is PrimOp:
                self.call(expr)
            elif type(expr) is tuple:
                self.expressions(expr)
            elif type(expr) is tir.LetIn:
                self.bind(expr.var, expr.value)
                self.expressions((expr.value, expr.body))

    def call(self, expr: PrimOp) -> None:
        if expr.op == "if_then_else":
            self.branches(expr.args[0], self.expressions, expr.args[1:2], expr.args[2:])
        elif expr.op == "buffer_data":
            self.whole(expr.args[0], 3)
        elif expr.op == "tvm_access_ptr" and (buffer := owner_of(expr.args[1])):
            self.whole(buffer, getattr(expr.args[4], "value", 3))
        else:
            self.expressions(expr.args)

    def whole(self, buffer: tir.Buffer, mask: int) -> None:
        """Whoever is handed a pointer may touch all of the buffer."""
        ranges = [region_part(IntImm(0, size.dtype), size) for size in buffer.shape]
        for bit, accesses in ((1, self.reads), (2, self.writes)):
            if mask & bit:
                self.access(accesses, buffer, ranges)

    def branches(self, condition: PrimExpr, visit: Any, then: Any, otherwise: Any) -> None:
        self.expressions((condition,))
        for holds, branch in ((True, then), (False, otherwise)):
            outer = self.loops
            if outer:
                self.loops = dict(outer)
                self.assume(self.substituted(condition), holds)
            visit(branch)
            self.loops = outer

    def assume(self, condition: PrimExpr, holds: bool) -> None:
        """Narrow the loops that a condition bounds."""
        if not isinstance(condition, PrimOp):
            return
        if condition.op in ("not", "likely", "and" if holds else "or"):
            for part in condition.args:
                self.assume(part, holds != (condition.op == "not"))
        op = condition.op if holds else _NEGATED.get(condition.op, "")
        if op in scalar.MIRRORED and op != "!=" and kind_of(condition.args[0]) == "int":
            left, right = condition.args
            self.bound(left - right, op)
            self.bound(right - left, scalar.MIRRORED[op])

    def bound(self, excess: PrimExpr, op: str) -> None:
        """Narrow a loop's range by the condition `excess op 0`, if `excess` is its variable plus an
        invariant.
        """
        varying = [var for var in variables_in(excess) if var in self.loops]
        if len(varying) != 1 or not isinstance(var := varying[0], SymVar) or not (known := self.loops[var]):
            return
        limit = simplify(var - excess)
        if var not in variables_in(limit):
            low = known.low if op in ("<", "<=") else extreme("max", [known.low, limit + int(op == ">")])
            high = known.high if op in (">", ">=") else extreme("min", [known.high, limit - int(op == "<")])
            self.loops[var] = Interval(low, high) if low and high else None

    def access(self, accesses: Accesses, buffer: tir.Buffer, parts: Sequence[PrimExpr | tir.Range]) -> None:
        if buffer in self.matches:
            source = self.matches[buffer]
            dropped = len(source.ranges) - len(parts)
            shifted = [_shifted(*pair) for pair in zip(source.ranges[dropped:], parts, strict=True)]
            buffer, parts = source.buffer, (*source.ranges[:dropped], *shifted)
        accesses.setdefault(buffer, []).append([self.covered(part) for part in parts])

    def substituted(self, expr: PrimExpr) -> PrimExpr:
        def value_of(node: Node) -> Node | None:
            value = self.values.get(node)
            return value and scalar.cast(value, node.dtype)  # type: ignore[attr-defined]

        return rewrite(expr, value_of) if self.values else expr

    def covered(self, part: PrimExpr | tir.Range) -> Interval | None:
        if type(part) is SymVar and not self.loops and not self.values:
            return Interval(part, part)
        if not isinstance(part, tir.Range):
            return self.interval(self.substituted(part))
        first, last = self.covered(part.start), self.covered(simplify(part.start + part.extent - 1))
        return first and last and Interval(first.low, last.high)

    def interval(self, expr: PrimExpr) -> Interval | None:
        """The values that an index takes as the loops run."""
        if expr in self.loops:
            return self.loops[expr]
        if isinstance(expr, tir.Load | SymVar) and dtypes.info(expr.dtype).lanes != 1:
            return None
        if isinstance(expr, tir.Load):
            varies = expr.buffer in self.local or any(map(self.varies, expr.indices))
            return None if varies or kind_of(expr) == "float" else Interval(expr, expr)
        if isinstance(expr, tir.LetIn | FloatImm):
            return None
        if not isinstance(expr, PrimOp):
            return Interval(expr, expr)
        if expr.op == "Ramp":
            base, stride, lanes = expr.args
            return union([self.interval(base), self.interval(base + stride * (lanes - 1))])
        if expr.op == "Broadcast":
            return self.interval(expr.args[0])
        if expr.op == "Select":
            return union([self.interval(arg) for arg in expr.args[1:]])
        if expr.op not in scalar.BINARY and expr.op != "Cast":
            return None
        operands = [self.interval(arg) for arg in expr.args]
        if all(each and each.low is each.high is arg for each, arg in zip(operands, expr.args, strict=True)):
            return Interval(expr, expr)
        return combine(expr, operands)

    def varies(self, expr: PrimExpr) -> bool:
        return any(var in self.loops for var in variables_in(expr))

    def regions(self, accesses: Accesses) -> tuple[tir.Region, ...]:
        return tuple(
            tir.Region(buffer, tuple(map(_range, map(union, zip(*found, strict=True)), buffer.shape)))
            for buffer, found in accesses.items()
            if buffer not in self.local
        )


def _shifted(outer: PrimExpr | tir.Range, inner: PrimExpr | tir.Range) -> PrimExpr | tir.Range:
    start = outer.start if isinstance(outer, tir.Range) else outer
    return tir.Range(start + inner.start, inner.extent) if isinstance(inner, tir.Range) else start + inner


def _range(interval: Interval | None, size: PrimExpr) -> PrimExpr | tir.Range:
    if interval is None:
        return region_part(IntImm(0, "int32"), size)
    low, high = interval
    if low is high:
        return low
    low, high = scalar.unify(low, high)
    count = gap(high, low)
    if count is not None:
        return region_part(simplify(low), scalar.literal(count + 1, low.dtype))
    low, stop = simplify(low), simplify(high + 1)
    bounded = isinstance(low, PrimOp) and low.op in ("min", "max")
    return tir.Range(low, stop - low if bounded else simplify(stop - low))
