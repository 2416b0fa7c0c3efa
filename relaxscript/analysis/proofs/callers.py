"""Finds how the Relax functions of a module call its kernels: with which sizes, and which new tensors."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from relaxscript.analysis.aliases import Writer
from relaxscript.analysis.call_graph import all_bindings, leaves, relax_functions, without_cast
from relaxscript.analysis.effects import Effects
from relaxscript.analysis.proofs.calls import operands
from relaxscript.analysis.proofs.forms import UNBOUNDED
from relaxscript.ir import (
    Apply,
    Binding,
    Call,
    Dim,
    ExternFunc,
    Function,
    GetItem,
    GlobalVar,
    MatchCast,
    Module,
    PrimExpr,
    ShapeExpr,
    SymVar,
    TensorType,
    Tuple,
    TupleType,
    Type,
    Var,
    tir,
)
from relaxscript.ir.arith.intervals import Interval
from relaxscript.ir.sizes import stated_bounds
from relaxscript.ir.traversal import variables_in
from relaxscript.ops.calling import CallSite, call_site
from relaxscript.ops.record import op_of


class Usage(NamedTuple):
    """One way in which a kernel is called. The default stands for callers that are unknown."""

    # Pairs of a dimension or scalar of the kernel, and what the caller passes for it.
    sizes: tuple[tuple[PrimExpr, Dim], ...] = ()
    # Parameter positions: `fresh` ones get new memory, and `outputs` are the fresh ones that the caller uses
    # later.
    fresh: frozenset[int] = frozenset()
    outputs: frozenset[int] = frozenset()
    # The range of each size that the user of the calling function may choose freely.
    free: tuple[tuple[SymVar, Interval], ...] = ()
    # Whether a branch, an assertion or another caller may rule some of those sizes out.
    conditional: bool = False


def usages(module: Module) -> dict[tir.PrimFunc, list[Usage]]:
    effects = Effects(module)
    found: dict[tir.PrimFunc, dict[Usage, None]] = defaultdict(dict)
    for function in relax_functions(module).values():
        _Caller(function, effects).add_to(found)
    return {kernel: list(ways) for kernel, ways in found.items()}


def stated_range(size: SymVar, attrs: Mapping[str, Any]) -> Interval:
    """The range that a function's attributes allow for a size.

    It starts at 1, because TVM's compiled code leaves the output of an empty reduction unwritten.
    """
    low, high = stated_bounds(attrs, size.name, (1, UNBOUNDED))
    return low, max(high, low)


def signature_sizes(kernel: tir.PrimFunc) -> list[list[SymVar]]:
    """The variables in the shape of each buffer parameter."""
    shapes = (param.shape for param in kernel.params if isinstance(param, tir.Buffer))
    return [[var for var in variables_in(shape) if isinstance(var, SymVar)] for shape in shapes]


def _tensor_sizes(ty: Type) -> list[SymVar]:
    """The variables in tensor shapes.

    One that is only in an `R.Shape` is often an offset, and so not freely chosen.
    """
    if isinstance(ty, TupleType):
        return [var for item in ty.fields for var in _tensor_sizes(item)]
    return [var for var in ty.variables if isinstance(var, SymVar)] if isinstance(ty, TensorType) else []


class _Caller:
    def __init__(self, function: Function, effects: Effects) -> None:
        self.effects = effects
        self.function = function
        self.bindings = list(all_bindings(function.body))
        self.calls = [
            (position, site, kernel)
            for position, binding in enumerate(self.bindings)
            if (site := call_site(without_cast(binding.value)))
            and isinstance(kernel := effects.calls.target(site.callee), tir.PrimFunc)
        ]
        # For each variable, the positions of the bindings that use it. `len(bindings)` stands for the
        # function's result.
        self.uses: dict[Any, list[int]] = defaultdict(list)
        # Kernels that are passed as values, to callers that cannot be seen.
        self.handed_over: list[tir.PrimFunc] = []
        self.new_tensors: set[Var] = set()
        self.free = {
            var: stated_range(var, function.attrs)
            for param in function.params
            for var in _tensor_sizes(param.ty)
        }
        self.conditional = function.private

    def add_to(self, found: dict[tir.PrimFunc, dict[Usage, None]]) -> None:
        for position, binding in enumerate(self.bindings):
            self.note(position, binding)
        for kernel in self.handed_over:
            found[kernel][Usage(conditional=True)] = None
        for var in leaves(self.function.body.result):
            self.uses[var].append(len(self.bindings))
        unconditional = set(self.function.body.bindings)
        for position, site, kernel in self.calls:
            conditional = self.conditional or self.bindings[position] not in unconditional
            found[kernel][self.usage(position, site, kernel, conditional)] = None

    def note(self, position: int, binding: Binding) -> None:
        value = without_cast(binding.value)
        if isinstance(cast := binding.value, MatchCast):
            known = [var for var in cast.ty.variables if var in self.free]
            self.conditional |= bool(known) and cast.ty is not value.ty
            if value in self.function.params and not value.ty.variables:
                self.free |= {var: stated_range(var, self.function.attrs) for var in _tensor_sizes(cast.ty)}
        if isinstance(value, Call):
            record = op_of(value)
            if record.lifetime == "ends":
                return
            if record.lifetime == "begins":
                self.new_tensors.add(binding.var)
            # An impure op that takes a bool may be an assertion about the sizes.
            self.conditional |= not record.pure and any(
                getattr(arg.ty, "dtype", None) == "bool" for arg in value.args if arg
            )
        site = call_site(value)
        for var in operands(value):
            self.uses[var].append(position)
            if isinstance(var, GlobalVar | ExternFunc) and not (site and var is site.callee):
                kernel = self.effects.calls.target(var)
                self.handed_over += [kernel] if isinstance(kernel, tir.PrimFunc) else []

    def usage(self, position: int, site: CallSite, kernel: tir.PrimFunc, conditional: bool) -> Usage:
        binding = self.bindings[position]
        args = list(site.args.fields) if isinstance(site.args, Tuple) else []
        if args and isinstance(last := args[-1], ShapeExpr):
            args[-1:] = last.values  # type: ignore[assignment]
        passed: list[Any] = [arg if isinstance(arg, int | PrimExpr) else arg.ty for arg in args]
        if site.args and not isinstance(site.args, Tuple) and isinstance(site.args.ty, TupleType):
            passed = list(site.args.ty.fields)
        fresh = {
            at for at, arg in enumerate(args) if arg in self.new_tensors and self.uses[arg][0] == position
        }
        fresh = {at for at in fresh if args.count(args[at]) == 1}
        outputs = {at for at in fresh if self.is_needed_whole(args[at])}
        if site.outputs and isinstance(call := without_cast(binding.value), Call):
            results = call.attributes["out_ty"]
            places = call.attributes["inplace_indices"] if site.in_place else [-1] * len(results)
            for index, (ty, place) in enumerate(zip(results, places, strict=True)):
                if place < 0:
                    fresh.add(len(passed))
                    if self.is_used(binding.var, index if len(results) > 1 else None):
                        outputs.add(len(passed))
                    passed.append(ty)
        if len(passed) != len(kernel.params):
            return Usage()
        sizes: list[tuple[PrimExpr, Dim]] = []
        for param, given in zip(kernel.params, passed, strict=True):
            if isinstance(param, tir.Buffer) and isinstance(given, TensorType):
                pairs = zip(param.shape, given.dims or (), strict=False)
                sizes += [(own, dim) for own, dim in pairs if getattr(own, "value", None) != dim]
            elif isinstance(param, SymVar) and isinstance(given, int | PrimExpr):
                sizes.append((param, given))
        used = variables_in([dim for _, dim in sizes])
        free = tuple((var, bounds) for var, bounds in self.free.items() if var in used)
        return Usage(tuple(sizes), frozenset(fresh), frozenset(outputs), free, conditional and bool(used))

    def is_used(self, var: Var, item: int | None) -> bool:
        """Whether an output, or one item of it, is used.

        An unused one is a workspace, and need not be filled.
        """
        for position in self.uses[var]:
            user = self.bindings[position] if position < len(self.bindings) else None
            if user is None or item is None or not isinstance(user.value, GetItem):
                return True
            if user.value.index == item and self.uses[user.var]:
                return True
        return False

    def is_needed_whole(self, tensor: Any) -> bool:
        """Whether a new tensor is used after the first call that gets it, and nothing else may fill it."""
        later = self.uses[tensor][1:]
        sharers = {tensor}
        needed = False
        while later:
            position = heapq.heappop(later)
            if position == len(self.bindings):
                return True
            binding = self.bindings[position]
            if call_site(without_cast(binding.value)):
                written = self.effects.of_value(binding.value).written()
                if any(writer & Writer.DECLARED and var in sharers for var, writer in written.items()):
                    return False
                needed = True
            if binding.var not in sharers and not isinstance(binding.value, Apply):
                sharers.add(binding.var)
                for use in self.uses[binding.var]:
                    heapq.heappush(later, use)
        return needed
