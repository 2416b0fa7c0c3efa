"""The pass `convert-layout`.

A forward sweep gives each binding that can work in the new layout a twin: a copy of it that does. A backward
sweep then removes the original or, if something still needs the old layout, makes it a transpose of its twin.
"""

from collections import Counter
from collections.abc import Set
from contextlib import suppress
from functools import partial
from typing import Any

from relaxscript.analysis.effects import Effects
from relaxscript.diagnostics import Error, fault
from relaxscript.ir import Binding, Call, Expr, Function, GetItem, Node, Tuple, TupleType, Type, Var
from relaxscript.ir.text import describe
from relaxscript.ir.traversal import variables_in
from relaxscript.ops import op_of
from relaxscript.ops.layout_rules import Held, LayoutRule, Order
from relaxscript.ops.traits import Sharing
from relaxscript.transform.graph.editing import Graph
from relaxscript.transform.passes.program import Program, each_function
from relaxscript.transform.passes.transposes import (
    Transposes,
    held_type,
    rank_of,
    restored,
    transposition,
    unless_identity,
)

_PLAIN = ("NCW", "NCHW", "NCDHW")


def convert_layout(program: Program, layout: str, kernel_layout: str | None = None) -> Program:
    """Run convolutions, pools and resizes in a layout such as "NHWC", and the ops between them too.

    Parameters and results keep their layouts, and so do weights unless `kernel_layout` is given.
    """
    check_layouts(layout, kernel_layout)
    return each_function(program, partial(_convert, layout, kernel_layout))


def check_layouts(layout: str, kernel_layout: str | None = None) -> None:
    if not isinstance(layout, str) or not any(_order(plain, layout) for plain in _PLAIN):
        message = f"expected an order of NCW, NCHW or NCDHW, such as NHWC, found {describe(layout)}"
        raise fault("bad-layout", message)
    plain = "OI" + _PLAIN[len(layout) - 3][2:]
    if kernel_layout is not None and not (isinstance(kernel_layout, str) and _order(plain, kernel_layout)):
        raise fault(
            "bad-layout", f"expected an order of {plain} for weights, found {describe(kernel_layout)}"
        )


def _order(source: str, target: str) -> Order | None:
    return tuple(map(source.index, target)) if sorted(source) == sorted(target) else None


def _transposed_operands(call: Call) -> dict[str, Any]:
    """The operands that change layout together, by name."""
    rule = op_of(call).layout
    args = call.args if rule and rule.all_operands else call.args[:1]
    return dict(zip(call.op.operand_names, args, strict=False))


def _has_several_tensors(ty: Type) -> bool:
    """Whether several fields would each need a transpose back."""
    return isinstance(ty, TupleType) and sum(getattr(field, "ndim", 0) > 1 for field in ty.fields) > 1


def _convert(layout: str, kernel: str | None, graph: Graph, function: Function, effects: Effects) -> None:
    _Conversion(graph, layout, kernel, effects.overwritten()).run()


class _Conversion:
    def __init__(self, graph: Graph, layout: str, kernel_layout: str | None, overwritten: Set[Node]) -> None:
        self.graph, self.layout, self.kernel_layout = graph, layout, kernel_layout
        self.transposes = Transposes(graph, overwritten)
        self.twins = self.transposes.twins
        # Skip tensors that are written to later, since a transposed copy would go stale.
        self.bindings = [
            binding
            for binding in graph.bindings()
            if isinstance(binding.value, Call | GetItem | Tuple | Var)
            and overwritten.isdisjoint((binding.var, *variables_in(binding.value)))
        ]
        self.uses: Counter[Expr] = Counter(
            var for binding in self.bindings for var in variables_in(binding.value)
        )
        self.uses.update(variables_in(graph.result))
        # The order in which a later convolution, pool or resize will take a value.
        self.wanted: dict[Expr, Order] = {}

    def run(self) -> None:
        for binding in reversed(self.bindings):
            self._propagate_wanted_order(binding)
        for binding in self.bindings:
            # An op whose type rule can prove less in the new layout stays in the old one.
            with suppress(Error):
                self._convert(binding)
        originals = {binding.var: binding for binding in self.bindings}
        maybe_dead = set(self.transposes.maybe_dead)
        for binding in reversed(self.graph.bindings()):
            var = binding.var
            if var in self.twins:
                self._remove_original(originals[var], maybe_dead)
            elif var in maybe_dead and self.transposes.is_rearrangement(var) and not self.graph.is_used(var):
                maybe_dead.update(variables_in(binding.value))
                self.graph.remove(var)

    def _propagate_wanted_order(self, binding: Binding) -> None:
        value, order = binding.value, self.wanted.get(binding.var)
        operands: Any = value
        if isinstance(value, Call):
            op = op_of(value)
            if op.layout_attribute:
                order = _order(value.attributes[op.layout_attribute], self.layout)
            elif not op.layout:
                return
            operands = list(_transposed_operands(value).values())
        for var in variables_in(operands) if order else ():
            self.wanted.setdefault(var, order or ())

    def _convert(self, binding: Binding) -> None:
        var, value = binding.var, binding.value
        if isinstance(value, Var) and value in self.twins:
            self._add_twin(var, *self.twins[value])
        elif isinstance(value, GetItem) and value.source in self.twins:
            source, held = self.twins[value.source]
            self._add_twin(var, GetItem(source, value.index), held and held[value.index])
        elif isinstance(value, Tuple) and any(field in self.twins for field in value.fields):
            fields = [self.twins.get(field, (field, None)) for field in value.fields]
            self._add_twin(var, Tuple(tuple(twin for twin, _ in fields)), [held for _, held in fields])
        elif isinstance(value, Call):
            op = op_of(value)
            if op.layout_attribute:
                self._switch_layout(var, value, op.layout_attribute)
            elif op.layout:
                self._move_transpose_past(var, value, op.layout)
            elif transposition(value):
                self.transposes.cancel(var, value)
            elif op.sharing is Sharing.RESHAPE:
                self.transposes.read_through(var, value)

    def _switch_layout(self, var: Var, call: Call, attribute: str) -> None:
        attrs, data = call.attributes, call.args[0]
        order = _order(attrs[attribute], self.layout)
        result = _order(attrs.get("out_layout") or attrs[attribute], self.layout)
        if not order or not result or not data or rank_of(data) != len(order):
            return
        changes: dict[str, Any] = {attribute: self.layout, "out_layout": self.layout}
        changes["data"] = self.transposes.get(data, order, var)
        weight = call.args[-1]
        taps = _order(attrs.get("kernel_layout", ""), self.kernel_layout or "")
        if taps and weight and rank_of(weight) == len(taps):
            changes |= {"weight": self.transposes.get(weight, taps, var), "kernel_layout": self.kernel_layout}
        self._rewrite(var, call, changes, result)

    def _move_transpose_past(self, var: Var, call: Call, rule: LayoutRule) -> None:
        operands = _transposed_operands(call)
        tensors = [tensor for operand in operands.values() for tensor in self._tensors(operand)]
        if any(rank_of(tensor) < 0 for tensor in tensors):
            return
        rank = max(map(rank_of, tensors), default=0)
        order = self._choose(var, [tensor for tensor in tensors if rank_of(tensor) == rank], tensors)
        recipe = order and rule.recipe(call, order)
        if not order or not recipe:
            return
        changes = dict(recipe.changes)
        for name, operand in operands.items():
            moved = tuple(self.transposes.get(tensor, order, var) for tensor in self._tensors(operand))
            changes[name] = Tuple(moved) if isinstance(operand.ty, TupleType) else moved[0]
        self._rewrite(var, call, changes, recipe.result)

    def _tensors(self, operand: Expr) -> tuple[Expr, ...]:
        """The operand, or the fields of one that is a tuple."""
        if not isinstance(ty := operand.ty, TupleType):
            return (operand,)
        producer = self.graph.producer(operand) if isinstance(operand, Var) else None
        value = producer.value if producer else operand
        if isinstance(value, Tuple):
            self.transposes.maybe_dead.update(variables_in(operand))
            return value.fields
        return tuple(GetItem(operand, index, field) for index, field in enumerate(ty.fields))

    def _choose(self, var: Var, leaders: list[Expr], tensors: list[Expr]) -> Order | None:
        """The order in which to compute a binding, if that saves a transpose or costs none."""
        orders = [order for tensor in leaders if (order := self.transposes.held(tensor))]
        if wanted := self.wanted.get(var):
            fits = len(wanted) == max(map(rank_of, leaders), default=0)
            if (
                fits
                and unless_identity(wanted)
                and any(self.transposes.exists(t, wanted, var) for t in leaders)
            ):
                return wanted
            return orders[0] if orders and unless_identity(wanted) else None
        if not orders or _has_several_tensors(var.ty):
            return None
        added = sum(not self.transposes.is_free(tensor, orders[0], var) for tensor in set(tensors))
        saved = sum(bool(self.transposes.held(t)) and self.uses.get(t, 1) == 1 for t in set(leaders))
        return orders[0] if saved > added else None

    def _rewrite(self, var: Var, call: Call, changes: dict[str, Any], held: Held) -> None:
        args = tuple(map(changes.get, call.op.operand_names, call.args))
        attrs = tuple(map(changes.get, call.op.attribute_names, call.attrs))
        if (args, attrs) == (call.args, call.attrs):
            return
        self.transposes.maybe_dead.update(variables_in(call))
        self._add_twin(var, Call(call.op, args, attrs, span=call.span), held)

    def _add_twin(self, var: Var, value: Expr, held: Held) -> None:
        held = unless_identity(held)
        if held is None:
            self.graph.rebind(var, value, var.ty)
        elif ty := held_type(var.ty, held):
            self.twins[var] = self.graph.insert(value, var.name, before=var, annotation=ty), held

    def _remove_original(self, original: Binding, maybe_dead: set[Var]) -> None:
        graph, var = self.graph, original.var
        twin, held = self.twins[var]
        maybe_dead.update(variables_in(original.value))
        if graph.is_used(var) and isinstance(original.value, Tuple | Var):
            # Building a tuple from the restored fields is cheaper than taking the twin tuple apart.
            if not graph.is_used(twin):
                graph.remove(twin)
            return
        if original.comments:
            graph.comment(twin, original.comments)
            graph.comment(var, None)
        if graph.is_used(var):
            graph.rebind(var, restored(twin, held), var.ty)
            graph.replace(twin, Var(f"{var.name}_{self.layout.lower()}", twin.ty, twin.span))
        elif (
            var in self.transposes.maybe_dead
            and isinstance(original.value, Tuple)
            and not graph.is_used(twin)
        ):
            graph.remove(var)
            graph.remove(twin)
        else:
            graph.remove(var)
