"""A function as one linked list of steps, indexed by variable, in which every change can be undone.

The steps of a branch or a local function come just before the binding that holds it. A removed step
stays in the list, to keep its comments in their place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, cast

from relaxscript.diagnostics import Span
from relaxscript.ir import Binding, Call, Comments, Expr, Function, If, MatchCast, Type, Var, subtyping
from relaxscript.ir.traversal import variables_in

_GAP = 1 << 32


class Kind(Enum):
    """A region is ENTER, its PARAMs, START, its BINDINGs and its RESULT."""

    ENTER = auto()
    PARAM = auto()
    START = auto()
    BINDING = auto()
    RESULT = auto()
    # The two ends of a dataflow block.
    OPEN = auto()
    CLOSE = auto()
    # A step that was removed.
    GONE = auto()


class State(NamedTuple):
    kind: Kind
    var: Var | None = None
    # The bodies of an `If` or a `Function` here may be stale. The current ones are in `regions`.
    value: Expr | None = None
    # A binding's or a result's stated type, where inference gives another.
    annotation: Type | None = None
    comments: Comments | None = None
    regions: tuple[Region, ...] = ()
    # On a function's result, its return type.
    returns: Type | None = None

    @property
    def operands(self) -> tuple[Var, ...]:
        """The variables that it names, as opposed to those that inference puts in its type."""
        if self.kind is Kind.PARAM and self.var:
            return self.var.ty.variables
        value = self.value.condition if isinstance(self.value, If) else self.value
        if (
            type(value) is Call
            and not (value.attrs or self.annotation)
            and set(map(type, value.args)) == {Var}
        ):
            return cast("tuple[Var, ...]", value.args)  # The commonest case, without a walk.
        return variables_in((None if isinstance(value, Function) else value, self.annotation))

    @property
    def mentions(self) -> tuple[Var, ...]:
        ty = self.var.ty if self.var else self.returns
        return self.operands + (ty.variables if ty else ())

    @property
    def defines(self) -> tuple[Var, ...]:
        if self.var is None:
            return ()
        matched = self.kind is Kind.PARAM or isinstance(self.value, MatchCast)
        ty = self.value.ty if isinstance(self.value, MatchCast) else self.var.ty
        return (self.var, *subtyping.defined_variables(ty)) if matched else (self.var,)


GONE = State(Kind.GONE)


class Step:
    __slots__ = ("binding", "block", "next", "order", "pinned", "previous", "region", "span", "state", "uses")

    def __init__(self, region: Region, block: Step | None, span: Span | None) -> None:
        self.region = region
        # The step that closes its dataflow block.
        self.block = block
        self.span = span
        self.state = GONE
        self.uses: tuple[Value, ...] = ()
        # A number that grows along the list, so that two steps can be compared in constant time.
        self.order = 0
        self.previous = self.next = self
        # Whether it stays an output of its dataflow block even though nothing after the block uses it.
        self.pinned = False
        # The `Binding` that users see, cached until the step changes.
        self.binding: Binding | None = None

    @property
    def first(self) -> Step:
        return self.state.regions[0].enter if self.state.regions else self

    def until(self, last: Step) -> Iterator[Step]:
        step = self
        while step is not last:
            yield step
            step = step.next
        yield last


class Site(NamedTuple):
    """A place for new bindings: after `previous`, in the region and the dataflow block of `like`."""

    previous: Step
    like: Step

    @classmethod
    def before(cls, step: Step) -> Site:
        return cls(step.first.previous, step)

    @classmethod
    def after(cls, step: Step) -> Site:
        """The first place that sees what the step defines."""
        return cls(step.region.start if step.state.kind is Kind.PARAM else step, step)


class Region:
    """A function's body or a branch."""

    enter: Step
    # The step after the parameters.
    start: Step
    result: Step

    def __init__(self, owner: Step | None, function: Function | None) -> None:
        self.owner, self.function = owner, function
        self.definers: dict[Value, dict[Step, None]] = {}

    @property
    def outwards(self) -> Iterator[Region]:
        region = self
        yield region
        while region.owner:
            region = region.owner.region
            yield region

    @property
    def parameters(self) -> list[Step]:
        return [step for step in self.enter.until(self.start) if step.state.kind is Kind.PARAM]


class Value:
    """A variable's identity in the graph. A change of its type makes a new `Var` for the same value."""

    __slots__ = ("data", "definers", "source", "users", "var")

    def __init__(self, var: Var) -> None:
        self.var = var
        # Only a dimension can have several: each parameter and match_cast in which it stands alone.
        self.definers: dict[Step, None] = {}
        self.source: Step | None = None
        self.users: dict[Step, None] = {}
        self.data: dict[Any, Any] | None = None

    @property
    def step(self) -> Step | None:
        """Its parameter or binding; None for a dimension that only a type defines."""
        return self.source if self.source in self.definers else None


class Steps:
    def __init__(self) -> None:
        self.values: dict[Var, Value] = {}
        # The steps whose type and scope are yet to be checked.
        self.dirty: dict[Step, None] = {}
        # What undoes the current edit, oldest first; None outside an edit.
        self.undo: list[Callable[[], object]] | None = None

    def link(self, step: Step, previous: Step) -> Step:
        """Put a step in the list, which is a ring. Renumbering takes amortised logarithmic time."""
        following = previous.next
        step.previous, step.next = previous, following
        previous.next = following.previous = step
        crowd, base = [step], previous.order
        while following.order and following.order - base <= (len(crowd) + 1) ** 2:
            crowd.append(following)
            following = following.next
        gap = (following.order - base) // (len(crowd) + 1) if following.order else _GAP
        for place, member in enumerate(crowd, 1):
            member.order = base + place * gap
        return step

    def set(self, step: Step, state: State) -> None:
        """Change a step, and mark what that may affect. A new variable takes over from the old one."""
        old = step.state
        if old.var and state.var and state.var is not old.var:
            self._register(state.var, self.values[old.var])
            self.dirty |= self.values[old.var].users
        lost = [self.values[var] for var in old.defines]
        self._store(step, state)
        if self.undo is None:
            return
        self.undo.append(partial(self._store, step, old))
        for value in lost:
            if step not in value.definers and not self.in_scope(value, step):
                self.dirty |= value.users
        if step.region.owner and old.kind in (Kind.PARAM, Kind.RESULT):
            self.dirty[step.region.owner] = None

    def _store(self, step: Step, state: State) -> None:
        definers = step.region.definers
        for value in step.uses:
            value.users.pop(step, None)
        for var in step.state.defines:
            value = self.values[var]
            value.definers.pop(step, None)
            definers[value].pop(step, None)
        step.state, step.binding = state, None
        step.uses = tuple(map(self._value, state.mentions))
        for value in step.uses:
            value.users[step] = None
        for var in state.defines:
            value = self._value(var)
            value.definers[step] = definers.setdefault(value, {})[step] = None
        if state.var:
            value = self.values[state.var]
            value.var, value.source = state.var, step
        while step.region.owner:
            step = step.region.owner
            step.binding = None

    def _value(self, var: Var) -> Value:
        if var not in self.values:
            self._register(var, Value(var))
        return self.values[var]

    def _register(self, var: Var, value: Value) -> None:
        if self.undo is not None and var not in self.values:
            self.undo.append(partial(self.values.pop, var))
        self.values[var] = value

    def in_scope(self, value: Value | None, step: Step) -> bool:
        """Whether the step may use the value, if need be as a new output of a dataflow block."""
        if value is None:
            return False
        for region in step.region.outwards:
            for definer in region.definers.get(value, ()):
                if definer.order < step.order or definer.state.kind is Kind.PARAM:
                    return True
            if region.function and region.owner and region.owner.state.var is value.var:
                return True
        return False

    def is_output(self, step: Step) -> bool:
        if step.block is None or step.state.var is None:
            return False
        end = step.block.order
        return step.pinned or any(user.order > end for user in reversed(self.values[step.state.var].users))

    def is_recursive(self, step: Step | None) -> bool:
        var = step and step.state.var
        return bool(step and var and any(user.order < step.order for user in self.values[var].users))
