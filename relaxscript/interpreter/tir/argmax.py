"""Argmax and argmin: two stores that depend on each other, rewritten as three plain reductions."""

from dataclasses import replace

from relaxscript.interpreter.tir.algebra import apply, number, variable
from relaxscript.interpreter.tir.statements import Allocate, Statement, Store, is_injective
from relaxscript.interpreter.tir.terms import Load, Loop, Memory, Op, Term
from relaxscript.ir import dtypes


def as_reductions(group: list[Statement], depth: int) -> list[Statement] | None:
    """Equivalent reductions, if the group's loops from `depth` inwards compute an argmax or argmin.

    Comparisons with NaN make the order matter. Then the group itself runs, in loops marked serial.
    """
    if len(group) != 2:
        return None
    first, second = group
    if first.loops != second.loops or first.guards != second.guards:
        return None
    if not (isinstance(first.action, Store) and isinstance(second.action, Store)):
        return None
    (place, new_place), (best, new_best) = first.action, second.action
    if not (_is(new_best, "Select") and _is(new_place, "Select") and dtypes.is_integer(place.dtype)):
        return None
    x, position = new_best.parts[2], new_place.parts[2]
    inner = first.loops[depth:]
    summed = [loop for loop in inner if loop not in best.loops]
    if (
        place.memory is best.memory
        or place.loops != best.loops
        or not summed
        or not all(loop.is_plain for loop in inner)
        or not all(is_injective(target, target.loops.intersection(inner)) for target in (place, best))
        or any(t.memories & {place.memory, best.memory} for t in (x, position, *first.guards))
        or any(t.memories for t in (*place.parts, *best.parts))
    ):
        return None
    for beats, extreme in ((">", "max"), ("<", "min")):
        for earlier, tie in (("<", "min"), (">", "max")):
            ahead = apply(beats, best, x)
            stays = apply("or", ahead, apply("and", apply("==", best, x), apply(earlier, place, position)))
            if (new_best, new_place) == (
                apply("Select", ahead, best, x),
                apply("Select", stays, place, position),
            ):
                steps = _steps(place, best, x, position, beats, extreme, tie)
                if dtypes.is_float(x.dtype):
                    return _unless_nan(group, depth, summed, (x, best), steps)
                return [replace(first, action=step).in_new_loops(inner) for step in steps]
    return None


def _is(term: Term, name: str) -> bool:
    return isinstance(term, Op) and term.name == name


def _steps(
    place: Load, best: Load, x: Term, position: Term, beats: str, extreme: str, tie: str
) -> list[Store]:
    values = dtypes.integer_range(place.dtype)
    ends = number(values[0], place.dtype), number(values[-1], place.dtype)
    winner, loser = ends if tie == "min" else ends[::-1]
    beaten = apply("Select", apply(beats, x, best), loser, winner)
    candidate = apply("Select", apply("==", x, best), position, loser)
    return [
        Store(place, apply("max" if tie == "min" else "min", place, beaten)),
        Store(best, apply(extreme, best, x)),
        Store(place, apply(tie, place, candidate)),
    ]


def _unless_nan(
    group: list[Statement], depth: int, summed: list[Loop], values: tuple[Term, Term], steps: list[Store]
) -> list[Statement]:
    model = group[0]
    inner = model.loops[depth:]
    memory = Memory("bool")
    found = Load(memory, (), "bool", model.span)
    either = apply("bitwise_or", *(apply("!=", value, value) for value in values))
    clean = (apply("not", found), *model.guards)
    loops = {loop: (Loop(loop.extent, serial=True),) for loop in summed}
    in_order = {old: variable(new) for old, (new,) in loops.items()}
    return [
        Statement(Allocate(memory, 1), model.loops[:depth], (), model.span),
        replace(model, action=Store(found, apply("bitwise_or", found, either))).in_new_loops(inner),
        *(replace(model, action=step, guards=clean).in_new_loops(inner) for step in steps),
        *(replace(s, guards=(found, *s.guards)).with_loops(loops, in_order) for s in group),
    ]
