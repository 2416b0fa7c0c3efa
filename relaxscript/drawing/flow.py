"""A function as boxes and arrows. An arrow follows a value, also where it passes through planned memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from relaxscript.analysis.call_graph import without_cast
from relaxscript.analysis.effects import Effects, Writer
from relaxscript.ir import (
    VOID,
    Binding,
    Body,
    Call,
    Constant,
    Expr,
    Function,
    GetItem,
    If,
    OmittedConstant,
    Var,
)
from relaxscript.ir.traversal import walk
from relaxscript.ops import op_of
from relaxscript.ops.calling import call_site
from relaxscript.printer.summaries import brief, callee, operation

Kind = Literal["input", "constant", "op", "call", "plumbing", "result"]


@dataclass(eq=False)
class Box:
    kind: Kind
    lines: list[str]
    # Equal for two boxes that do the same thing, whatever their names.
    signature: Hashable = None
    # Where its arrows come from, with their labels.
    sources: list[tuple[Box, str | None]] = field(default_factory=list)
    # The branches of an `if`, or the body of a local function.
    groups: list[Group] = field(default_factory=list)

    @property
    def is_given(self) -> bool:
        """Whether it is an input or a constant. These are in no group, and are drawn beside their users."""
        return self.kind in ("input", "constant")


@dataclass(eq=False)
class Group:
    title: str
    boxes: list[Box]

    def all_boxes(self) -> Iterator[Box]:
        for box in self.boxes:
            for group in box.groups:
                yield from group.all_boxes()
            yield box


class Flow:
    """`group` has the boxes of a function in order, and `params` those of its parameters."""

    def __init__(self, effects: Effects, name: str, function: Function) -> None:
        self._effects = effects
        self._made_by: dict[Var, Box] = {}
        # The variable that stands for each one's memory, and the last box that wrote to that.
        self._memory: dict[Var, Var] = {}
        self._written_by: dict[Var, Box] = {}
        self._order: dict[Box, int] = {}
        # The boxes that may serve only allocations and shape checks. They are dropped if they have no other
        # use.
        self._helpers: set[Box] = set()
        self.params: list[Box] = []
        self.group = self._function(name, function)
        self._drop_helpers()

    def _function(self, name: str, function: Function) -> Group:
        for param in function.params:
            self._made_by[param] = Box("input", [param.name, brief(param.ty)], brief(param.ty))
            self.params.append(self._made_by[param])
        boxes = self._body(function.body)
        result = Box("result", ["return", brief(function.ret)], None, self._sources(function.body.result))
        return Group(name, [*boxes, result])

    def _body(self, body: Body) -> list[Box]:
        return [box for box in map(self._binding, body.bindings) if box]

    def _binding(self, binding: Binding) -> Box | None:
        var, value = binding.var, binding.value
        if type(value) is Var:
            self._memory[var] = self._memory.get(value, value)
            if value in self._made_by:
                self._made_by[var] = self._made_by[value]
            return None
        if given := self._given(var, value):
            self._made_by[var] = given
            return None
        if type(value) is Call and op_of(value).lifetime:
            self._helpers.update(box for box, _ in self._sources(value) if op_of(value).lifetime == "begins")
            return None
        if type(value) is Function:
            group = self._function(var.name, value)
            box = group.boxes.pop()
            box.groups = [group]
        elif type(value) is If:
            box = self._choice(var, value)
        else:
            box = self._computation(var, value)
        self._made_by[var], self._order[box] = box, len(self._order)
        return box

    def _given(self, var: Var, value: Expr) -> Box | None:
        if isinstance(value, Constant | OmittedConstant):
            return _constant(value, var.name)
        whole = (
            self._made_by.get(value.source) if type(value) is GetItem and type(value.source) is Var else None
        )
        if type(value) is GetItem and whole and whole.kind == "input":
            # An item of a tuple of weights is an input like any other.
            lines = [var.name, f"{whole.lines[0]}[{value.index}]: {brief(var.ty)}"]
            return Box("input", lines, brief(var.ty), [(whole, None)])
        return None

    def _choice(self, var: Var, value: If) -> Box:
        box = Box("plumbing", ["if", _typed(var)], None, self._sources(value.condition, "condition"))
        before, after = self._written_by, {}
        for label, branch in ("then", value.then), ("else", value.otherwise):
            self._written_by = dict(before)
            box.groups.append(Group(label, self._body(branch)))
            box.sources += self._sources(branch.result, label)
            for memory, writer in self._written_by.items():
                if before.get(memory) is not writer:
                    box.sources.append((writer, label))
                    after[memory] = box
        self._written_by = before | after
        return box

    def _computation(self, var: Var, value: Expr) -> Box:
        call, effects = without_cast(value), self._effects.of_value(value)
        site = call_site(call)
        to_host = site is not None and self._effects.calls.target(site.callee) is None
        certain = Writer.IN_PLACE if to_host else Writer.IN_PLACE | Writer.KERNEL
        # A host function could write to anything. It is assumed to fill the new tensors that it is given.
        written = [
            target
            for target, writer in effects.written().items()
            if writer & certain or (writer & Writer.HOST and self._is_new(target))
        ]
        shown = written if written and var.ty is VOID else [var]
        kind: Kind = "call" if callee(value) else "op" if type(value) is Call else "plumbing"
        name = operation(value)
        box = Box(
            kind, [name, *map(_typed, shown)], (name, *(brief(v.ty) for v in shown)), self._sources(value)
        )
        self._written_by.update((self._memory.get(target, target), box) for target in written)
        if len(effects.sources) == 1 and not to_host:
            source: Any = effects.sources[0]
            self._memory[var] = self._memory.get(source, source)
        if to_host and var.ty is VOID and not written and _only_checks(callee(value)):
            self._helpers.add(box)
        return box

    def _is_new(self, var: Any) -> bool:
        return var not in self._made_by and self._memory.get(var, var) not in self._written_by

    def _sources(self, value: Expr, label: str | None = None) -> list[tuple[Box, str | None]]:
        found = []
        for part in walk(value):
            if isinstance(part, Var):
                boxes = filter(
                    None, [self._made_by.get(part), self._written_by.get(self._memory.get(part, part))]
                )
                found += sorted(boxes, key=lambda box: self._order.get(box, -1))[-1:]
            elif isinstance(part, Constant | OmittedConstant):
                found.append(_constant(part, ""))
        return [(box, label) for box in found]

    def _drop_helpers(self) -> None:
        """Leave out what computes the sizes of allocations, or checks shapes, and has no other use."""
        boxes = list(self.group.all_boxes())
        uses = Counter(source for box in boxes for source, _ in box.sources)
        dropped = set()
        for box in reversed(boxes):
            if box in self._helpers and not uses[box]:
                dropped.add(box)
                uses.subtract(source for source, _ in box.sources)
                self._helpers.update(source for source, _ in box.sources)
        for group in (self.group, *(group for box in boxes for group in box.groups)):
            group.boxes = [box for box in group.boxes if box not in dropped]


def _only_checks(symbol: str) -> bool:
    from relaxscript.interpreter.runtime.builtins import READ_NO_ELEMENTS

    return symbol in READ_NO_ELEMENTS


def _typed(var: Var) -> str:
    return f"{var.name}: {brief(var.ty)}" if var.name else brief(var.ty)


def _constant(value: Constant | OmittedConstant, name: str) -> Box:
    scalar = isinstance(value, Constant) and value.ty.ndim == 0
    lines = [value.script()] if scalar else ["constant", brief(value.ty)]
    return Box("constant", [name, lines[-1]] if name else lines, lines[-1])
