"""Finds the domain of each input of a function: the random values that suit its uses.

Domains flow backwards, from the ops and kernels that need something of an operand to the parameters.
An op's needs are in its record.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from relaxscript.analysis.call_graph import CallGraph
from relaxscript.ir import (
    Body,
    Call,
    Dim,
    Expr,
    Function,
    GetItem,
    If,
    MatchCast,
    Module,
    PrimOp,
    TensorType,
    Tuple,
    Var,
    dtypes,
    tir,
)
from relaxscript.ir.traversal import walk
from relaxscript.ops import op_of
from relaxscript.ops.calling import CallSite, call_site
from relaxscript.ops.domains import ABOVE_ONE, POSITIVE, WITHIN_ONE, Domain, Site, is_small_whole_power

# The indices that lead to a value within nested tuples.
Path = tuple[int, ...]


# The domain of each tensor within a value.
Domains = dict[Path, Domain]
# What a kernel's intrinsics need of their first argument.
_INTRINSICS = {
    **dict.fromkeys(("sqrt", "rsqrt", "log", "log2", "log10", "log1p", "pow"), POSITIVE),
    **dict.fromkeys(("asin", "acos", "atanh"), WITHIN_ONE),
    "acosh": ABOVE_ONE,
}
_CALL_DEPTH = 50


class Usage:
    """The domains of the parameters of a module's functions. `size` gives the value of a dimension."""

    def __init__(self, module: Module, size: Callable[[Dim], int]) -> None:
        self._calls, self.size = CallGraph(module), size
        self._found: dict[Any, list[Domains]] = {}
        self._depth = 0

    def of(self, function: Function | tir.PrimFunc, result: Domains | None = None) -> list[Domains]:
        """The domains of each parameter, given those of the result (for a kernel, by parameter)."""
        key = function, tuple(sorted((result or {}).items(), key=lambda item: item[0]))
        if key not in self._found and self._depth < _CALL_DEPTH:
            self._found[key] = []  # A recursive call adds nothing.
            self._depth += 1
            needs: dict[Any, Domains] = {}
            if isinstance(function, Function):
                self._body(function.body, result or {}, needs)
            else:
                self._kernel(function, result or {}, needs)
            self._depth -= 1
            self._found[key] = [needs.get(param, {}) for param in function.params]
        return self._found.get(key, [])

    def _body(self, body: Body, result: Domains, needs: dict[Any, Domains]) -> None:
        _need(needs, body.result, result)
        for binding in reversed(list(body.bindings)):
            self._value(binding.value, needs.get(binding.var, {}), needs)

    def _value(self, value: Expr, domains: Domains, needs: dict[Any, Domains]) -> None:
        if isinstance(value, MatchCast):
            self._value(value.value, domains, needs)
        elif isinstance(value, GetItem):
            _need(needs, value.source, {(value.index, *path): domain for path, domain in domains.items()})
        elif isinstance(value, If):
            self._body(value.then, domains, needs)
            self._body(value.otherwise, domains, needs)
        elif isinstance(value, Function):
            self._body(value.body, {}, needs)
        elif site := call_site(value):
            self._call(site, domains, needs)
        elif isinstance(value, Call):
            self._operands(value, _merged(domains.values()), needs)
        else:
            _need(needs, value, domains)

    def _call(self, site: CallSite, result: Domains, needs: dict[Any, Domains]) -> None:
        function, args = self._calls.target(site.callee), getattr(site.args, "fields", ())
        if function is None:
            return
        if site.outputs:
            result = {(len(args) + sum(path[:1]),): domain for path, domain in result.items()}
        elif not isinstance(function, Function):
            # A kernel that is called directly leaves its results in its arguments.
            result = {(i,): needs[arg][()] for i, arg in enumerate(args) if () in needs.get(arg, ())}
        for arg, wanted in zip(args, self.of(function, result), strict=False):
            _need(needs, arg, wanted)

    def _shape(self, operand: Expr | None) -> list[int]:
        ty = operand and operand.ty
        return list(map(self.size, ty.dims or ())) if isinstance(ty, TensorType) else []

    def _operands(self, call: Call, result: Domain, needs: dict[Any, Domains]) -> None:
        site = Site(call, result, lambda position: self._shape(call.args[position]))
        for rule in op_of(call).domains:
            for position, domain in rule(site):
                operand = call.args[position]
                for tensor in operand.fields if isinstance(operand, Tuple) else (operand,):
                    _need(needs, tensor, {(): domain})

    def _kernel(self, kernel: tir.PrimFunc, outputs: Domains, needs: dict[Any, Domains]) -> None:
        for index, param in enumerate(kernel.params):
            needs[param] = {(): outputs.get((index,), Domain())}
        nodes = list(walk(kernel.body))
        extents = {
            n.var: self.size(n.extent) for n in nodes if isinstance(n, tir.Axis) and n.kind == "reduce"
        }
        for store in reversed([node for node in nodes if isinstance(node, tir.Store)]):
            domain = needs.get(store.buffer, {}).get((), Domain())
            for load, wanted in self._loads(store.value, domain, extents):
                _need(needs, load.buffer, {(): wanted})

    def _loads(self, expr: Any, domain: Domain, extents: dict[Any, int]) -> Iterator[tuple[tir.Load, Domain]]:
        if isinstance(expr, tir.Load):
            yield expr, domain
            for index, extent in zip(expr.indices, expr.buffer.shape, strict=False):
                for inner in walk(index):
                    if isinstance(inner, tir.Load):
                        yield inner, Domain(bound=self.size(extent))
        elif isinstance(expr, PrimOp):
            domains = [domain if expr.op in ("Cast", "if_then_else", "Select") else Domain()] * len(expr.args)
            buffers = {getattr(arg, "buffer", arg) for arg in expr.args}
            if expr.op in ("+", "*", "/") and len(buffers) > 1:
                domains = [Domain(domain.interval)] * 2
            if expr.op in _INTRINSICS and not (expr.op == "pow" and is_small_whole_power(expr.args[1])):
                domains[0] = _INTRINSICS[expr.op]
            elif expr.op in ("/", "//", "%"):
                domains[1] = POSITIVE
            elif expr.op == "*" and len(buffers) > 1 and dtypes.is_float(expr.dtype):
                summed = {node for node in walk(expr) if node in extents}
                domains = [domains[0]._replace(fan_in=math.prod(extents[axis] for axis in summed))] * 2
            for arg, wanted in zip(expr.args, domains, strict=True):
                yield from self._loads(arg, wanted, extents)


def _merged(domains: Iterable[Domain]) -> Domain:
    result = Domain()
    for domain in domains:
        result = result.merged(domain)
    return result


def _need(needs: dict[Any, Domains], value: Any, domains: Domains) -> None:
    for path, domain in domains.items():
        if isinstance(value, Tuple) and path:
            _need(needs, value.fields[path[0]], {path[1:]: domain})
        elif isinstance(value, Var | tir.Buffer):
            found = needs.setdefault(value, {})
            found[path] = found.get(path, Domain()).merged(domain)
