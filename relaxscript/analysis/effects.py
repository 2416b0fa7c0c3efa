"""What a binding does besides giving its value, and which functions of a module reach which."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from relaxscript.ir import (
    Apply,
    Binding,
    Call,
    Expr,
    ExternFunc,
    Function,
    FuncType,
    GlobalVar,
    If,
    MatchCast,
    Module,
    PrimOp,
    StringImm,
    SymVar,
    Tuple,
    Var,
    subtyping,
)
from relaxscript.ir.subtyping import Fit
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.ops import Op

_T = TypeVar("_T", bound=Hashable)
_IN_PLACE = frozenset(("call_tir_inplace", "call_inplace_packed"))
_ONLY_READING = frozenset(("print", "assert_op"))
# Their result may share its memory with an operand.
_VIEWS = _IN_PLACE | {
    *("reshape", "flatten", "squeeze", "expand_dims", "nn.batch_flatten", "nn.dropout", "wrap_param"),
    *("memory.view", "memory.ensure_zero_offset", "memory.alloc_tensor", "vm.alloc_tensor"),
    *("builtin.stop_lift_params", "hint_on_device", "to_vdevice", "call_pure_packed", "make_closure"),
    *("invoke_pure_closure", "grad.no_grad", "grad.start_checkpoint", "grad.end_checkpoint"),
}


def is_impure(value: Expr) -> bool:
    if isinstance(value, MatchCast):
        return is_impure(value.value)
    if isinstance(value, Apply):
        return isinstance(value.callee.ty, FuncType) and not value.callee.ty.pure
    return isinstance(value, Call) and isinstance(value.op, Op) and not value.op.pure


def reachable(roots: Iterable[_T], edges: Mapping[_T, Iterable[_T]]) -> set[_T]:
    found = set(roots)
    pending = list(found)
    while pending:
        for other in edges.get(pending.pop(), ()):
            if other not in found:
                found.add(other)
                pending.append(other)
    return found


def names_in(root: Any) -> Iterator[str]:
    """Whatever may name a function of the module: a packed call finds one by a string."""
    for node in walk(root):
        if isinstance(node, GlobalVar):
            yield node.name
        elif isinstance(node, ExternFunc | StringImm):
            yield node.symbol if isinstance(node, ExternFunc) else node.value
        elif isinstance(node, PrimOp):
            yield from (arg for arg in node.args if isinstance(arg, str))


class Effects:
    def __init__(self, module: Module) -> None:
        callers: dict[str, list[str]] = defaultdict(list)
        direct = []
        for name, function in module.functions.items():
            if isinstance(function, Function):
                for callee in names_in(function):
                    callers[callee].append(name)
                if any(isinstance(node, Call | Apply) and _overwrites(node) for node in walk(function)):
                    direct.append(name)
        self._called = set(callers)
        # The functions that may write to a tensor.
        self._writers = reachable(direct, callers)

    def must_run(self, value: Expr) -> bool:
        """Whether a binding of this value matters even if nothing uses it."""
        if isinstance(value, If):
            return any(
                self.must_run(b.value) for body in (value.then, value.otherwise) for b in body.bindings
            )
        if isinstance(value, MatchCast):
            return subtyping.fit(value.ty, value.value.ty) is not Fit.ALWAYS or self.must_run(value.value)
        return is_impure(value) or self._writes(value)

    def overwritten(self, function: Function) -> set[Var]:
        """The variables whose elements may change after they are bound, and all that share their memory."""
        if not self._writers:
            return set()
        roots = list(variables_in(function.body.result)) if function.name in self._called else []
        shared: dict[Var, list[Var]] = defaultdict(list)
        for binding in (node for node in walk(function) if isinstance(node, Binding)):
            value = binding.value.value if isinstance(binding.value, MatchCast) else binding.value
            if self._writes(value):
                roots += _written_operands(value)
            if not isinstance(value, Call) or value.op.name in _VIEWS or is_impure(value):
                parts = (value.then.result, value.otherwise.result) if isinstance(value, If) else value
                for var in variables_in(parts):
                    if not isinstance(var, SymVar):
                        shared[var].append(binding.var)
                        shared[binding.var].append(var)
        return reachable(roots, shared)

    def _writes(self, value: Expr) -> bool:
        if not isinstance(value, Call | Apply):
            return False
        if _overwrites(value):
            return True
        if isinstance(value, Apply):
            unknown = isinstance(value.callee, Var)
        else:
            unknown = value.op.name == "invoke_pure_closure"
        return bool(self._writers) and (unknown or not self._writers.isdisjoint(names_in(value)))


def _overwrites(call: Call | Apply) -> bool:
    name = call.op.name if isinstance(call, Call) else None
    return name in _IN_PLACE or (is_impure(call) and name not in _ONLY_READING)


def _written_operands(value: Expr) -> tuple[Var, ...]:
    if isinstance(value, Call) and value.op.name in _IN_PLACE and isinstance(value.args[1], Tuple):
        places = value.attributes["inplace_indices"]
        return variables_in([arg for place, arg in enumerate(value.args[1].fields) if place in places])
    return variables_in(value)
