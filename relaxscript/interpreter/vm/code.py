"""A function as a flat list of instructions on numbered registers, whatever its inputs are."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from relaxscript.analysis.effects import Effects
from relaxscript.diagnostics import Span, fault
from relaxscript.interpreter.runtime.traits import RESHAPE
from relaxscript.interpreter.vm.allocations import Allocations
from relaxscript.interpreter.vm.checks import Expectation
from relaxscript.ir import (
    ANY,
    VOID,
    Apply,
    Binding,
    Body,
    Call,
    Constant,
    DataTypeImm,
    Expr,
    ExternFunc,
    Function,
    GetItem,
    GlobalVar,
    If,
    MatchCast,
    Node,
    OmittedConstant,
    ShapeExpr,
    StringImm,
    Tuple,
    Type,
    Var,
)
from relaxscript.ir.arith import dims
from relaxscript.ir.subtyping import Fit, defined_variables, fit
from relaxscript.ir.text import OpaqueItem, quote
from relaxscript.ir.traversal import variables_in
from relaxscript.ops import op_of
from relaxscript.ops.traits import Convention, Sharing

# The register that always holds None: an operand that was left out, or no target.
NOTHING = 0
PURE_KERNEL_CALL, HOST_CALL = Convention("kernel", outputs=True), Convention("host")


class Do(Enum):
    """What an instruction does, and what its `detail` is."""

    CALL = auto()  # an OpCall
    TUPLE = auto()
    ITEM = auto()  # the index
    MOVE = auto()
    NARROW = auto()  # the dtype of the value whose wide form the source is
    COMPUTE = auto()  # a scalar or shape expression, and the variables in it
    CHECK = auto()  # the expectations, the variables whose values follow theirs, and those to define
    CAPTURE = auto()  # the Code of a local function
    NOTIFY = auto()  # the Binding
    FAIL = auto()  # a function that makes the error
    # Plans end at these, which the machine carries out.
    INVOKE = auto()  # the result's type; the sources are a function and a tuple of arguments
    BRANCH = auto()  # where to go if the condition is false
    JUMP = auto()  # where to go
    RETURN = auto()


class Instruction(NamedTuple):
    do: Do
    target: int
    sources: tuple[int, ...]
    detail: Any
    span: Span | None


class OpCall(NamedTuple):
    call: Call
    # The variables in its attributes, whose values follow the operands.
    variables: tuple[Var, ...]
    # Whether something may later write to its result.
    written: bool
    # Whether its result may be a view of an operand, since no write could show that it is one.
    shares: bool


class Linker(Protocol):
    """What a function's code needs to know of the module around it."""

    def resolve(self, reference: GlobalVar | ExternFunc) -> Any: ...

    @property
    def effects(self) -> Effects: ...

    @property
    def overwritten(self) -> Set[Node]: ...


class Code:
    """Jumps only go forward, so a register is dead after the last instruction that reads it.

    notify: whether to report each binding's value.
    outer: for a local function, the code around it and the variable that names it there.
    """

    def __init__(
        self,
        function: Function,
        linker: Linker,
        notify: bool,
        outer: tuple[Code, Var] | None = None,
    ) -> None:
        self.function = function
        self.instructions: list[Instruction] = []
        # What a new frame's registers hold.
        self.initial: list[Any] = [None]
        self.literals = {NOTHING}
        # The registers that are filled from the code around, and where from.
        self.captures: dict[int, int] = {}
        # The `if` of each BRANCH, by its position.
        self.choices: dict[int, If] = {}
        # The machine's plans, by the position at which they start and whether they inline kernels.
        self.plans: dict[tuple[int, bool], Any] = {}
        # The register of each binding.
        self.registers: dict[Var, int] = {}
        # The positions of the parameters that `bind` has turned into literals.
        self.built_in: Set[int] = frozenset()
        # The registers of the allocations in `Allocations.outputs`.
        self.outputs: set[int] = set()
        # By the target of each INVOKE that fills some of those: whether its outputs may be views.
        self.kernel_calls: dict[int, bool] = {}
        self._allocations = Allocations(function.body, linker.effects)
        self._linker, self._notify = linker, notify
        self._outer = outer[0] if outer else None
        self._scope: dict[Var, int] = {}
        # Where each variable that may no longer be used was killed.
        self._killed: dict[Var, Span | None] = {}
        self._literal_registers: dict[Any, int] = {}
        self._span = function.span
        # The variable of the binding that is being translated.
        self._bound: Var | None = None
        self._scope.update((param, self._new()) for param in function.params)
        # Holds the function itself, so that a local one can recurse.
        self.itself = self._new()
        if outer:
            self._scope[outer[1]] = self.itself
        inputs = [
            Expectation(p.ty, f"the input `{p.name}`", p.span or function.span) for p in function.params
        ]
        self._check(inputs, range(1, self.itself), defines=True)
        result = self._body(function.body)
        self._narrow(result, function.body.result.ty, function.ret, f"the result of `{function.name}`")
        self._emit(Do.RETURN, (result,), target=NOTHING)
        self.find_last_reads()

    def find_last_reads(self) -> None:
        self.last_read = [-1] * len(self.initial)
        for position, instruction in enumerate(self.instructions):
            for source in instruction.sources:
                self.last_read[source] = position

    def _new(self, value: Any = None) -> int:
        self.initial.append(value)
        return len(self.initial) - 1

    def _emit(self, do: Do, sources: Sequence[int], detail: Any = None, target: int | None = None) -> int:
        target = self._new() if target is None else target
        self.instructions.append(Instruction(do, target, tuple(sources), detail, self._span))
        return target

    def _find(self, var: Var) -> int | None:
        register = self._scope.get(var)
        if register is None and self._outer and (there := self._outer._find(var)) is not None:
            register = self._scope[var] = self._new()
            self.captures[register] = there
        return register

    def _visible(self, variables: Sequence[Var]) -> dict[Var, int]:
        return {var: register for var in variables if (register := self._find(var)) is not None}

    def _body(self, body: Body) -> int:
        for binding in body.bindings:
            self._bind(binding)
        self._span = body.span or self._span
        return self._value(body.result)

    def _bind(self, binding: Binding) -> None:
        var, value = binding.var, binding.value
        self._bound = var
        span = self._span = (None if isinstance(value, Var) else getattr(value, "span", None)) or var.span
        if isinstance(value, Function):
            inner = Code(value, self._linker, self._notify, (self, var))
            register = self._emit(Do.CAPTURE, list(inner.captures.values()), inner)
        else:
            register = self._value(value)
        self._span = span
        if var.ty is not value.ty:
            self._narrow(register, value.ty, var.ty, f"`{var.name}`")
        self._scope[var] = self.registers[var] = register
        if self._notify:
            self._emit(Do.NOTIFY, (register,), binding)

    def _value(self, expr: Expr | None) -> int:
        if expr is None:
            return NOTHING
        if isinstance(expr, Var):
            if expr in self._killed:
                return self._use_after_kill(expr)
            register = self._find(expr)
            if register is None:
                raise fault("unbound-dimension", f"nothing gives `{expr.name}` a value", self._span)
            return register
        if isinstance(expr, Call):
            return self._call(expr)
        if isinstance(expr, Tuple):
            return self._emit(Do.TUPLE, [self._value(field) for field in expr.fields])
        if isinstance(expr, GetItem):
            return self._emit(Do.ITEM, (self._value(expr.source),), expr.index)
        if isinstance(expr, Apply):
            register = self._invoke(expr.callee, Tuple(expr.args), expr.ty)
            if expr.ty is VOID and not self._allocations.outputs.isdisjoint(expr.args):
                self.kernel_calls[register] = not self._may_change(variables_in(expr.args))
            return register
        if isinstance(expr, MatchCast):
            register = self._value(expr.value)
            self._check([Expectation(expr.ty, "R.match_cast", self._span)], (register,), defines=True)
            return register
        if isinstance(expr, If):
            return self._branch(expr)
        if isinstance(expr, OmittedConstant):
            return self._omitted(expr)
        if isinstance(expr, Constant):
            return self._literal(expr, expr.numpy)
        if isinstance(expr, GlobalVar | ExternFunc):
            return self._literal(expr, lambda: self._linker.resolve(expr))
        if isinstance(expr, StringImm) and isinstance(expr.value, OpaqueItem):
            message, span = f"{quote(expr.value)} is an object of TVM's, which has no value here", self._span
            return self._emit(Do.FAIL, (), lambda: fault("cannot-run", message, span))
        if isinstance(expr, StringImm | DataTypeImm):
            return self._literal(expr.value, lambda: expr.value)
        if isinstance(expr, ShapeExpr) and all(type(dim) is int for dim in expr.values):
            return self._literal(expr.values, lambda: expr.values)
        variables = variables_in(expr)
        if not variables:
            return self._literal(expr, lambda: compute(expr, {}))
        return self._emit(Do.COMPUTE, [self._value(var) for var in variables], (expr, variables))

    def _use_after_kill(self, var: Var) -> int:
        message, span = f"`{var.name}` is used after it was killed", self._span
        labels = [(self._killed[var], "killed here")]
        return self._emit(Do.FAIL, (), lambda: fault("use-after-kill", message, span, labels=labels))

    def _literal(self, key: Any, make: Callable[[], Any]) -> int:
        if key not in self._literal_registers:
            self._literal_registers[key] = register = self._new(make())
            self.literals.add(register)
        return self._literal_registers[key]

    def _omitted(self, constant: OmittedConstant) -> int:
        message = f"constant {constant.index} of the metadata was omitted when this file was printed"
        hint = "dump the module again with `mod.script(show_meta=True)`"
        span = constant.span or self._span
        return self._emit(Do.FAIL, (), lambda: fault("omitted-constant", message, span, help=hint))

    def _call(self, call: Call) -> int:
        op = op_of(call)
        if op.calls and op.calls.callee == "closure":
            return self._invoke(call.args[0], call.args[1], call.ty)
        killed = [arg for arg in call.args[:1] if isinstance(arg, Var) and op.lifetime == "ends"]
        # A kill clears one variable, even twice. Views of the tensor keep its memory, as in TVM.
        for var in killed:
            self._killed.pop(var, None)
        sources = [self._value(arg) for arg in call.args]
        self._killed.update(dict.fromkeys(killed, self._span))
        variables = self._visible(variables_in(call.attrs)) if _has_nodes(call.attrs) else {}
        detail = OpCall(call, tuple(variables), *self._use_of_memory(call))
        register = self._emit(Do.CALL, [*sources, *variables.values()], detail)
        if self._bound in self._allocations.outputs:
            self.outputs.add(register)
        if op.calls_host and "ty_args" in op.attribute_names:
            self._narrow(register, ANY, call.ty, f"the result of {call.op}")
        return register

    def _use_of_memory(self, call: Call) -> tuple[bool, bool]:
        """`written` and `shares` for an `OpCall`. Calls that need neither spare the module its analysis."""
        op = op_of(call)
        inlines = op.calls == PURE_KERNEL_CALL or (
            op.calls == HOST_CALL and self._linker.effects.calls.symbol(call.args[0]) == RESHAPE
        )
        if (op.calls and not inlines) or op.sharing is Sharing.ALIAS or call.ty is ANY or call.ty is VOID:
            return False, False
        is_view = inlines or op.converts or op.sharing is not Sharing.NONE
        if not self._linker.overwritten:
            return False, is_view
        if self._may_change([self._bound]):
            return True, False
        return False, is_view and not self._may_change(variables_in(call.args))

    def _may_change(self, variables: Sequence[Var | None]) -> bool:
        overwritten, once = self._linker.overwritten, self._allocations.written_once
        return any(var in overwritten and var not in once for var in variables)

    def _invoke(self, callee: Expr | None, args: Expr | None, ty: Type) -> int:
        register = self._emit(Do.INVOKE, (self._value(callee), self._value(args)), ty)
        if not isinstance(callee, GlobalVar):
            self._narrow(register, ANY, ty, "the result of this call")
        return register

    def _branch(self, choice: If) -> int:
        result, condition = self._new(), self._value(choice.condition)
        self.choices[len(self.instructions)] = choice
        pending = []
        for do, sources, body in (Do.BRANCH, (condition,), choice.then), (Do.JUMP, (), choice.otherwise):
            self._emit(do, sources, target=NOTHING)
            pending.append(len(self.instructions) - 1)
            known, killed = len(self._scope), dict(self._killed)
            self._emit(Do.MOVE, (self._body(body),), target=result)
            self._forget(known)
            self._killed = killed
        for position, destination in zip(pending, (pending[1] + 1, len(self.instructions)), strict=True):
            self.instructions[position] = self.instructions[position]._replace(detail=destination)
        return result

    def _forget(self, keep: int) -> None:
        """End a branch's scope, so that the other can define the same dimension variables."""
        while len(self._scope) > keep:
            self._scope.popitem()

    def _narrow(self, register: int, proved: Type, stated: Type, subject: str) -> None:
        if fit(stated, proved) is not Fit.ALWAYS:
            self._check([Expectation(stated, subject, self._span)], (register,))

    def _check(
        self, expectations: list[Expectation], registers: Sequence[int], defines: bool = False
    ) -> None:
        types = [expectation.ty for expectation in expectations if expectation.ty.variables]
        known = self._visible([var for ty in types for var in ty.variables])
        new: dict[Var, int] = {}
        if defines:
            fresh = dict.fromkeys(var for ty in types for var in defined_variables(ty) if var not in known)
            new = {var: self._new() for var in fresh}
            self._scope.update(new)
        self._emit(Do.CHECK, [*registers, *known.values()], (expectations, tuple(known), new), NOTHING)


def compute(expr: Any, known: dict[Var, Any]) -> Any:
    """The value of a scalar or shape expression."""
    if isinstance(expr, ShapeExpr):
        return tuple([dims.evaluate(dim, known) for dim in expr.values])
    return dims.evaluate(expr, known)


def _has_nodes(attrs: tuple[Any, ...]) -> bool:
    return any(_has_nodes(item) if type(item) is tuple else isinstance(item, Node) for item in attrs)
