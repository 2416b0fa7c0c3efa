"""What the order of a function's bindings says about the tensors that it allocates.

After memory planning, each kernel call fills a new tensor in some storage. A correct plan never has two
live tensors in one storage, and writes each tensor once. Where that shows here, no run need watch for it.
"""

import math
from collections import defaultdict
from itertools import pairwise

from relaxscript.analysis.effects import Effects
from relaxscript.ir import Apply, Body, Call, Expr, Function, GetItem, MatchCast, Tuple, Var
from relaxscript.ir.traversal import variables_in
from relaxscript.ops import op_of
from relaxscript.ops.calling import CallSite, call_site
from relaxscript.ops.traits import Sharing


class Allocations:
    """Only the outermost bindings are followed. A tensor that goes elsewhere may live and change there."""

    def __init__(self, body: Body, effects: Effects) -> None:
        # The tensors that have their storage to themselves, and whose first use is as a kernel's output.
        self.outputs: set[Var] = set()
        # Those of them that nothing writes again, under all their names.
        self.written_once: set[Var] = set()
        self._effects = effects
        # The allocations that each variable may hold.
        self._holds: dict[Var, frozenset[Var]] = {}
        self._names: dict[Var, Var] = {}
        self._first: dict[Var, int] = {}
        self._last: dict[Var, float] = {}
        self._filled: set[Var] = set()
        self._changed: set[Var] = set()
        # The tensors of each storage, in order. One that has no storage stands for its own.
        self._tensors: dict[Var, list[Var]] = defaultdict(list)
        # The variables that only allocations use. Such a storage cannot be seen by anything else.
        self._private: set[Var] = set()
        if any(type(b.value) is Call and op_of(b.value).lifetime == "begins" for b in body.bindings):
            self._follow(body)

    def _follow(self, body: Body) -> None:
        bindings = list(body.bindings)
        for position, binding in enumerate(bindings):
            self._bind(position, binding.var, binding.value)
        self._escape(self._use(len(bindings), body.result))
        for storage, tensors in self._tensors.items():
            alone = all(self._last.get(a, 0) < self._first[b] for a, b in pairwise(tensors))
            if alone and (storage in self._private or storage is tensors[0]):
                self.outputs.update(self._filled.intersection(tensors))
        once = self.outputs - self._changed
        self.written_once = {name for name, tensor in self._names.items() if tensor in once}

    def _bind(self, position: int, var: Var, value: Expr) -> None:
        op = op_of(value) if type(value) is Call else None
        if op and op.lifetime == "ends":
            return
        if type(value) is Call and op and op.lifetime == "begins":
            storage = value.args[0] if op.sharing is Sharing.ALIAS else var
            if isinstance(storage, Var):
                self._tensors[storage].append(var)
                self._holds[var], self._names[var], self._first[var] = frozenset([var]), var, position
            return
        site = call_site(value)
        returned = self._follow_call(site, isinstance(value, Apply)) if site else None
        held = self._use(position, value)
        same = returned[0] if returned else value
        if isinstance(same, Var) and same in self._names:
            self._names[var] = self._names[same]
        if returned is not None:
            self._holds[var] = held if returned else frozenset()
        elif op and not site and op.sharing is Sharing.NONE:
            self._private.add(var)
        elif isinstance(value, Var | Tuple | GetItem | MatchCast) or (op and not site):
            self._holds[var] = held
        else:
            self._escape(held)

    def _follow_call(self, site: CallSite, direct: bool) -> list[Expr | None] | None:
        """Note what a kernel or a known builtin writes, and give the arguments that it returns. Else None."""
        calls = self._effects.calls
        callee, symbol = calls.target(site.callee), calls.symbol(site.callee)
        is_kernel = callee is not None and not isinstance(callee, Function) and symbol is None
        summary = self._effects.summary(callee) if is_kernel else self._effects.hosts.get(symbol or "")
        if summary is None or site.in_place or (callee and not is_kernel):
            return None
        if site.outputs:
            return [] if is_kernel else None
        args = site.args.fields if direct and is_kernel and isinstance(site.args, Tuple) else ()
        for arg in map(site.argument, summary.writes):
            if isinstance(arg, Var) and arg in self._first and arg not in self._last and args.count(arg) == 1:
                self._filled.add(arg)
            else:
                self._changed.update(*(self._holds.get(var, ()) for var in variables_in(arg)))
        return [*map(site.argument, summary.returns)]

    def _use(self, position: int, value: Expr) -> frozenset[Var]:
        """Note that the variables in a value are used here, and give the allocations that they hold."""
        used = variables_in(value)
        self._private.difference_update(used)
        held = frozenset[Var]().union(*[self._holds[var] for var in used if var in self._holds])
        for tensor in held:
            self._last[tensor] = max(self._last.get(tensor, 0), position)
        return held

    def _escape(self, tensors: frozenset[Var]) -> None:
        self._changed |= tensors
        self._last.update(dict.fromkeys(tensors, math.inf))
