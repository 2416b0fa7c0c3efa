"""Inserts the transposes that `convert-layout` needs, and reuses or cancels them where it can.

A value is "held" in an order when another variable, its twin, has its elements transposed to that order.
"""

from collections.abc import Set
from typing import Any

from relaxscript.ir import Call, Expr, GetItem, Node, PrimType, TensorType, Tuple, TupleType, Type, Var
from relaxscript.ops import op_of
from relaxscript.ops.families.manipulate import expand_dims, permute_dims, reshape
from relaxscript.ops.layout_rules import Held, Order, inverse
from relaxscript.ops.traits import Sharing
from relaxscript.transform.graph.editing import Graph
from relaxscript.transform.graph.substitution import same_type


def rank_of(value: Expr) -> int:
    """-1 if it is unknown, or the value is no tensor or scalar."""
    ty = value.ty
    return ty.ndim if isinstance(ty, TensorType) else 0 if isinstance(ty, PrimType) else -1


def unless_identity(held: Held) -> Held:
    """`held`, or None if it is the identity order."""
    if isinstance(held, list):
        fields = list(map(unless_identity, held))
        return fields if any(fields) else None
    return None if held is None or held == tuple(sorted(held)) else held


def held_type(ty: Type, held: Held) -> Type | None:
    """The type of a value's twin; None if the type says too little to transpose it."""
    if held is None:
        return ty
    if isinstance(held, list):
        fields = [new for new in map(held_type, ty.fields, held) if new] if isinstance(ty, TupleType) else []
        return TupleType(fields) if len(fields) == len(held) else None
    if not isinstance(ty, TensorType) or ty.ndim != len(held):
        return None
    return TensorType(ty.dims and [ty.dims[axis] for axis in held], ty.dtype, ty.vdevice, ty.ndim)


def restored(value: Expr, held: Held) -> Expr:
    """The expression that transposes a twin back to the original order."""
    if isinstance(held, list):
        assert isinstance(value.ty, TupleType)
        items = (GetItem(value, index, field) for index, field in enumerate(value.ty.fields))
        return Tuple(tuple(map(restored, items, held)))
    if held is None:
        return value
    shape = _same_elements(value, inverse(held))
    return reshape(value, shape) if shape else permute_dims(value, inverse(held))


def transposition(value: Expr) -> Order | None:
    """The order of a call of `permute_dims`."""
    if not (isinstance(value, Call) and op_of(value).sharing is Sharing.TRANSPOSE and value.args[0]):
        return None
    rank, axes = rank_of(value.args[0]), value.attributes["axes"]
    if rank < 1:
        return None
    return tuple(reversed(range(rank))) if axes is None else tuple(axis % rank for axis in axes)


def _same_elements(value: Expr, order: Order) -> tuple[Any, ...] | None:
    """The transposed shape, if it moves only axes of size 1, so that a reshape will do."""
    sizes = getattr(value.ty, "dims", None)
    # In a reshape, 0 means "keep the operand's size", so an empty tensor needs a real transpose.
    if sizes is None or 0 in sizes:
        return None
    sizes = (1,) * (len(order) - len(sizes)) + sizes
    moved = [axis for axis in order if sizes[axis] != 1]
    return tuple(sizes[axis] for axis in order) if moved == sorted(moved) else None


def _keeps_type(call: Call, operand: Expr) -> bool:
    """Whether a reshaping op gives the same shape for another first operand."""
    return same_type(op_of(call).infer((operand, *call.args[1:]), call.attrs), call.ty)


class Transposes:
    def __init__(self, graph: Graph, overwritten: Set[Node]) -> None:
        self.graph, self.overwritten = graph, overwritten
        # For a variable, the one that holds its value in another order.
        self.twins: dict[Expr, tuple[Var, Any]] = {}
        # Variables that may have lost their last use.
        self.maybe_dead: set[Var] = set()
        self._made: dict[tuple[Expr, Order], Var] = {}

    def held(self, tensor: Expr) -> Order | None:
        order: Order | None = self._twin(tensor)[1]
        return order

    def exists(self, tensor: Expr, order: Order, at: Var) -> bool:
        """Whether some variable already holds the tensor in this order."""
        source, rest = self._source(tensor, order)
        return not unless_identity(rest) or self._found(source, rest, at) is not None

    def is_free(self, tensor: Expr, order: Order, at: Var) -> bool:
        """Whether `get` would move no elements when the function runs."""
        if not isinstance(tensor, Var | GetItem) or rank_of(tensor) == 0:
            return True
        return self.exists(tensor, order, at) or _same_elements(*self._source(tensor, order)) is not None

    def get(self, tensor: Expr, order: Order, at: Var) -> Expr:
        """The tensor in this order, for the binding `at`. A lower rank is first broadcast to its."""
        if rank_of(tensor) == 0:
            return tensor
        source, rest = self._source(tensor, order)
        if not unless_identity(rest):
            return source
        if found := self._found(source, rest, at):
            return found
        if shape := _same_elements(source, rest):
            plain = self._unreshaped(source)
            if getattr(plain.ty, "dims", None) == shape:
                return plain
            value = reshape(plain, shape)
        else:
            missing = tuple(range(len(rest) - rank_of(source)))
            value = permute_dims(expand_dims(source, missing) if missing else source, rest)
        name = f"{tensor.name}_t" if isinstance(tensor, Var) else ""
        self._made[source, rest] = var = self.graph.insert(value, name, before=at)
        self.maybe_dead.add(var)
        return var

    def cancel(self, var: Var, call: Call) -> None:
        """Merge a transpose of the program's own with those that lead to it."""
        operand, order = call.args[0], transposition(call)
        assert operand and order
        source, rest = self._source(operand, order)
        if source is not operand:
            self.graph.rebind(var, permute_dims(source, rest) if unless_identity(rest) else source, var.ty)
            self.maybe_dead.update([operand] if isinstance(operand, Var) else [])
        if unless_identity(rest):
            self._made.setdefault((source, rest), var)

    def read_through(self, var: Var, call: Call) -> None:
        """Make a reshape read a twin of its operand, if the twin has its elements in the same order."""
        operand = call.args[0]
        assert operand
        twin, held = self._twin(operand)
        if held and _same_elements(operand, held) and _keeps_type(call, twin):
            self.graph.rebind(var, Call(call.op, (twin, *call.args[1:]), call.attrs, span=call.span), var.ty)

    def is_rearrangement(self, var: Var) -> bool:
        value = self._value(var)
        if isinstance(value, Call):
            return op_of(value).sharing in (Sharing.RESHAPE, Sharing.TRANSPOSE)
        return isinstance(value, Tuple | Var)

    def _twin(self, tensor: Expr) -> tuple[Expr, Any]:
        if isinstance(tensor, GetItem) and tensor.source in self.twins:
            twin, held = self.twins[tensor.source]
            assert isinstance(twin.ty, TupleType)
            return GetItem(twin, tensor.index, twin.ty.fields[tensor.index]), held[tensor.index]
        return self.twins.get(tensor, (tensor, None))

    def _source(self, tensor: Expr, order: Order) -> tuple[Expr, Order]:
        """What to transpose, and how, to get the tensor in this order."""
        while rank_of(tensor) == len(order) and unless_identity(order):
            twin, held = self._twin(tensor)
            value = self._value(tensor)
            if held:
                earlier, made = twin, inverse(held)
            elif isinstance(value, Var) and rank_of(value) == len(order):
                earlier, made = value, tuple(range(len(order)))
            elif isinstance(value, Call) and value.args[0] and (axes := transposition(value)):
                earlier, made = value.args[0], axes
            else:
                break
            if earlier in self.overwritten:
                break
            tensor, order = earlier, tuple(made[axis] for axis in order)
        return tensor, order

    def _found(self, source: Expr, order: Order, at: Var) -> Var | None:
        var = self._made.get((source, order))
        return var if var and self.graph.is_visible(var, at) else None

    def _unreshaped(self, tensor: Expr) -> Expr:
        value = self._value(tensor)
        source = (
            value.args[0] if isinstance(value, Call) and op_of(value).sharing is Sharing.RESHAPE else None
        )
        return source if source and source not in self.overwritten else tensor

    def _value(self, tensor: Expr) -> Expr | None:
        producer = self.graph.producer(tensor) if isinstance(tensor, Var) else None
        return producer.value if producer else None
