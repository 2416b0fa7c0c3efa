"""Finds the domain of each input of a function: the random values that suit its uses.

Domains flow backwards, from the ops and kernels that need something of an operand to the parameters.
An op's needs are in its record.
"""

from collections.abc import Callable, Iterable
from typing import Any

from relaxscript.analysis.call_graph import CallGraph
from relaxscript.interpreter.inputs.kernel_domains import kernel_domains
from relaxscript.ir import (
    Body,
    Call,
    Dim,
    Expr,
    ExternFunc,
    Function,
    GetItem,
    GlobalVar,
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
from relaxscript.ir.traversal import variables_in
from relaxscript.ops import op_of
from relaxscript.ops.calling import CallSite, call_site
from relaxscript.ops.domains import POSITIVE, Domain, Site

# The indices that lead to a value within nested tuples.
Path = tuple[int, ...]


# The domain of each tensor within a value.
Domains = dict[Path, Domain]
_CALL_DEPTH = 50


class Usage:
    """The domains of the parameters of a module's functions. `size` gives the value of a dimension."""

    def __init__(self, module: Module, size: Callable[[Dim], int]) -> None:
        self._calls, self.size = CallGraph(module), size
        self._found: dict[Any, list[Domains]] = {}
        self._active: set[Any] = set()

    def of(self, function: Function | tir.PrimFunc, result: Domains | None = None) -> list[Domains]:
        """The domains of each parameter, given those of the result (for a kernel, by parameter)."""
        key = function, tuple(sorted((result or {}).items(), key=lambda item: item[0]))
        if key not in self._found and len(self._active) < _CALL_DEPTH:
            self._active.add(function)
            needs: dict[Any, Domains] = {}
            if isinstance(function, Function):
                self._body(function.body, result or {}, needs)
            else:
                self._kernel(function, result or {}, needs)
            self._active.remove(function)
            self._found[key] = [needs.get(param, {}) for param in function.params]
        return self._found.get(key, [])

    def _body(self, body: Body, result: Domains, needs: dict[Any, Domains]) -> None:
        _need(needs, body.result, result)
        for binding in reversed(list(body.bindings)):
            self._value(binding.value, needs.get(binding.var, {}), needs)
            for dimension in binding.var.ty.variables:
                _need(needs, dimension, {(): POSITIVE})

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
            self._host_call(site, domains, needs)
        elif isinstance(value, Call):
            self._operands(value, _merged(domains.values()), needs)
        else:
            _need(needs, value, domains)

    def _call(self, site: CallSite, result: Domains, needs: dict[Any, Domains]) -> None:
        function, args = self._calls.target(site.callee), getattr(site.args, "fields", ())
        if function is None or function in self._active:
            # A local or recursive function may count down from an integer.
            if function or not isinstance(site.callee, GlobalVar | ExternFunc):
                _need_counts(needs, args)
            return
        if site.outputs:
            result = {(len(args) + sum(path[:1]),): domain for path, domain in result.items()}
        elif not isinstance(function, Function):
            # A kernel that is called directly leaves its results in its arguments.
            result = {(i,): needs[arg][()] for i, arg in enumerate(args) if () in needs.get(arg, ())}
        for arg, wanted in zip(args, self.of(function, result), strict=False):
            _need(needs, arg, wanted)

    def _host_call(self, site: CallSite, result: Domains, needs: dict[Any, Domains]) -> None:
        """The builtins that stand for ops in a lowered program reshape, move or read their first argument."""
        symbol, first = self._calls.symbol(site.callee) or "", site.argument(0)
        if symbol.startswith("vm.builtin.") and first is not None:
            _need(needs, first, {(): POSITIVE} if symbol.endswith("tensor_to_shape") else result)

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
        if not op_of(call).domains and result.is_count and _is_integer(call):
            _need_counts(needs, call.args)

    def _kernel(self, kernel: tir.PrimFunc, outputs: Domains, needs: dict[Any, Domains]) -> None:
        wanted = {param: outputs.get((index,), Domain()) for index, param in enumerate(kernel.params)}
        needs.update(
            {param: {(): domain} for param, domain in kernel_domains(kernel, wanted, self.size).items()}
        )


def _merged(domains: Iterable[Domain]) -> Domain:
    result = Domain()
    for domain in domains:
        result = result.merged(domain)
    return result


def _is_integer(value: Any) -> bool:
    return value is not None and dtypes.is_integer(getattr(value.ty, "dtype", None))


def _need_counts(needs: dict[Any, Domains], operands: Iterable[Expr | None]) -> None:
    for operand in filter(_is_integer, operands):
        _need(needs, operand, {(): POSITIVE})


def _need(needs: dict[Any, Domains], value: Any, domains: Domains) -> None:
    for path, domain in domains.items():
        if isinstance(value, Tuple) and path:
            _need(needs, value.fields[path[0]], {path[1:]: domain})
        elif isinstance(value, PrimOp) and (domain.is_count or domain.bound is not None):
            _need_counts(needs, variables_in(value))
        elif isinstance(value, Var):
            found = needs.setdefault(value, {})
            found[path] = found.get(path, Domain()).merged(domain)
