"""Running totals: a loop in which each element is the one before it, combined with a term."""

from dataclasses import replace

from relaxscript.interpreter.tir import algebra, operations
from relaxscript.interpreter.tir.addresses import Address, is_view
from relaxscript.interpreter.tir.evaluation import Evaluator
from relaxscript.interpreter.tir.statements import (
    REDUCERS,
    Frame,
    Statement,
    Step,
    Store,
    is_injective,
    is_inside,
    sequence,
)
from relaxscript.interpreter.tir.terms import Load, Loop, Op
from relaxscript.interpreter.tir.tiling import Tiler
from relaxscript.ir import dtypes


def plan_scan(statement: Statement, fixed: frozenset[Loop]) -> Step | None:
    """A step for the statement, if its innermost loop is a scan. The outer loops must be planned already."""
    if statement.guards or not isinstance(statement.action, Store):
        return None
    (target, value), loop = statement.action, statement.loops[-1]
    if not isinstance(value, Op) or value.name not in REDUCERS or value.name in ("and", "or"):
        return None
    before, term = sorted(value.args, key=lambda arg: target.memory not in arg.memories)
    axes = tuple(axis for axis in statement.loops if axis not in fixed)
    if not (
        isinstance(before, Load)
        and target.memory not in term.memories
        and (before.memory, before.dtype) == (target.memory, target.dtype)
        and all(map(is_inside, (*before.indices, *target.indices)))
        and before.offset == target.offset.plus(-target.offset.factors.get(loop, 0))
        and dtypes.info(target.dtype).bits >= 8
        and is_view(target, axes)
        and is_injective(target, axes)
    ):
        return None
    terms = replace(statement, action=Store(target, term))
    first = replace(statement, action=Store(target, algebra.apply(value.name, before, target)))
    view = Address(Evaluator(axes, ()), target).viewer()
    function = operations.ufunc(value.name)

    def accumulate(frame: Frame) -> None:
        values = view(frame)
        values[...] = function.accumulate(values, -1, values.dtype)

    return sequence(
        [Tiler().plan(terms, fixed), Tiler().plan(first.within({loop: (0, 0)}), fixed), accumulate]
    )
