"""The domains of a kernel's parameters, from how its statements use what they load."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from relaxscript.analysis.kernel_aliases import kernel_aliases
from relaxscript.diagnostics import Error
from relaxscript.ir import Dim, IntImm, PrimOp, SymVar, dtypes, scalar, tir
from relaxscript.ir.arith.dims import evaluate
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.ops.domains import ABOVE_ONE, POSITIVE, SHIFT, WITHIN_ONE, Domain, is_small_whole_power

_FREE = Domain()
# What an intrinsic needs of its first argument, and an operator of its second.
_FIRST = {
    **dict.fromkeys(("sqrt", "rsqrt", "log", "log2", "log10", "log1p", "pow"), POSITIVE),
    **dict.fromkeys(("asin", "acos", "atanh"), WITHIN_ONE),
    "acosh": ABOVE_ONE,
}
_SECOND = {**dict.fromkeys(scalar.DIVISIONS, POSITIVE), "shift_left": SHIFT, "shift_right": SHIFT}
# The result is one of the arguments.
_CHOOSING = ("Cast", "if_then_else", "Select", "Broadcast", "Ramp")


def kernel_domains(
    kernel: tir.PrimFunc, outputs: Mapping[Any, Domain], size: Callable[[Dim], int]
) -> dict[Any, Domain]:
    """outputs: what the caller needs of the parameters that the kernel writes."""
    flow = _Flow(kernel, outputs, size)
    return {param: flow.needed(param) for param in kernel.params}


class _Flow:
    def __init__(
        self, kernel: tir.PrimFunc, outputs: Mapping[Any, Domain], size: Callable[[Any], int]
    ) -> None:
        self._size, self._needs = size, dict(outputs)
        self._aliases = kernel_aliases(kernel, lambda callee: None)[0]
        # The largest value of each loop variable, and of what is computed from those.
        self._largest: dict[Any, int] = {}
        # The extent of each reduce axis and of each serial loop.
        self._reduced: dict[Any, int] = {}
        self._serial: dict[Any, int] = {}
        nodes = [node for node in walk(kernel.body) if isinstance(node, tir.Stmt)]
        for node in nodes:
            self._define(node)
        for node in reversed(nodes):
            self._statement(node)

    def _define(self, node: tir.Stmt) -> None:
        if isinstance(node, tir.For | tir.Launch | tir.Axis):
            extent = self._value(node.extent)
            self._largest[node.var] = extent - 1
            if getattr(node, "kind", None) in ("reduce", "serial", "unroll"):
                (self._reduced if isinstance(node, tir.Axis) else self._serial)[node.var] = extent
        elif isinstance(node, tir.Let) and dtypes.is_integer(node.var.dtype):
            self._largest[node.var] = self._value(node.value)

    def _value(self, expr: Any) -> int:
        """Its value in the last iteration of each loop, or 1 if the data decides it."""
        if isinstance(expr, IntImm):
            return expr.value
        known = {v: self._largest[v] if v in self._largest else self._size(v) for v in variables_in(expr)}
        try:
            return int(evaluate(expr, known))
        except Error:
            return 1

    def needed(self, variable: Any) -> Domain:
        domain = _FREE
        for origin in self._memory(variable):
            domain = domain.merged(self._needs.get(origin, _FREE))
        return domain

    def _memory(self, variable: Any) -> set[Any]:
        """A view shares its domain with the buffers that it lies in."""
        if isinstance(variable, SymVar):
            return {variable}
        return {origin for origin in self._aliases.origins(variable) if isinstance(origin, tir.Buffer)}

    def _statement(self, node: tir.Stmt) -> None:
        if isinstance(node, tir.Store):
            self._expression(node.value, self.needed(node.buffer), node)
            self._indices(node)
        elif isinstance(node, tir.Let | tir.Axis):
            self._expression(node.value, self.needed(node.var))
        elif isinstance(node, tir.For | tir.Launch):
            self._expression(node.extent, POSITIVE)
            self._expression(getattr(node, "start", None), POSITIVE)
        elif isinstance(node, tir.Allocate):
            for extent in node.buffer.shape:
                self._expression(extent, POSITIVE)
        elif isinstance(node, tir.While):
            for part in walk(node.condition):
                if isinstance(part, tir.Load | SymVar) and dtypes.is_integer(part.dtype):
                    self._expression(part, POSITIVE)
        else:
            for field in "condition", "where", "value":
                self._expression(getattr(node, field, None), _FREE)

    def _indices(self, access: tir.Load | tir.Store) -> None:
        for index, extent in zip(access.indices, access.buffer.shape, strict=False):
            if self._has_data(index):
                self._expression(index, Domain(bound=self._value(extent)))

    def _has_data(self, expr: Any) -> bool:
        """Whether it may hold more than loop variables and numbers."""
        if isinstance(expr, PrimOp):
            return any(map(self._has_data, expr.args))
        return isinstance(expr, tir.Load) or (isinstance(expr, SymVar) and expr not in self._serial)

    def _expression(self, expr: Any, domain: Domain, store: tir.Store | None = None) -> None:
        if isinstance(expr, tir.Load | SymVar):
            for origin in self._memory(getattr(expr, "buffer", expr)) if domain != _FREE else ():
                self._needs[origin] = self._needs.get(origin, _FREE).merged(domain)
            if isinstance(expr, tir.Load):
                self._indices(expr)
        elif isinstance(expr, tir.LetIn):
            self._expression(expr.body, domain, store)
            self._expression(expr.value, self.needed(expr.var))
        elif isinstance(expr, PrimOp):
            for arg, wanted in zip(expr.args, self._operands(expr, domain, store), strict=True):
                self._expression(arg, wanted, store)

    def _operands(self, expr: PrimOp, result: Domain, store: tir.Store | None) -> list[Domain]:
        op, args = expr.op, expr.args
        if expr.dtype == "void":
            return [_FREE] * len(args)
        distinct = len({getattr(arg, "buffer", arg) for arg in args}) > 1
        domains = [result if op in _CHOOSING else _FREE] * len(args)
        if not dtypes.is_float(expr.dtype) and op in ("+", "-", "*", "min", "max") and result != _FREE:
            return [
                self._part(op, result, other) if self._has_data(arg) else _FREE
                for arg, other in (args, args[::-1])
            ]
        if op in ("+", "*", "/") and distinct:
            domains = [Domain(result.interval)] * 2
        if op in _FIRST and not (op == "pow" and is_small_whole_power(args[1])):
            domains[0] = _FIRST[op]
        elif op in _SECOND:
            if op in ("/", "//") and not dtypes.is_float(expr.dtype):
                domains[0] = result
            domains[1] = _SECOND[op]
        elif op == "*" and distinct and dtypes.is_float(expr.dtype):
            domains = [domains[0]._replace(fan_in=self._fan_in(expr, store))] * 2
        return domains

    def _part(self, op: str, whole: Domain, other: Any) -> Domain:
        """The domain of one operand of integer arithmetic. A flat index is a sum of indices times strides."""
        if whole.bound is None or op in ("min", "max", "-"):
            return whole
        if op == "*":
            return Domain(bound=-(-whole.bound // max(self._value(other), 1)))
        room = whole.bound - self._value(other)
        # If the other operand leaves no room, the sum must be wrapping negative indices, which are never
        # drawn.
        return Domain(bound=min(room, whole.bound)) if room >= 1 else whole

    def _fan_in(self, product: PrimOp, store: tir.Store | None) -> int:
        """How many such products are summed: over a block's reduce axes, or else over plain loops."""
        used = set(variables_in(product))
        summed = [self._reduced[var] for var in used & self._reduced.keys()]
        if (
            not summed
            and store
            and any(getattr(n, "buffer", None) is store.buffer for n in walk(store.value))
        ):
            summed = [
                self._serial[var] for var in used & self._serial.keys() - set(variables_in(store.indices))
            ]
        return math.prod(summed)
