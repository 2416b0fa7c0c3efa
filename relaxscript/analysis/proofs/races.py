"""Proves that no two unordered iterations or threads touch one cell, where one of them writes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from relaxscript.analysis.proofs import forms
from relaxscript.analysis.proofs.forms import Form, all_of, any_of, of_other
from relaxscript.analysis.proofs.initialisation import INCOMPARABLE
from relaxscript.analysis.proofs.model import Access, Loop, Memory, common_loops, may_overlap
from relaxscript.analysis.proofs.proof import FORMULA_COST, Proof, element, instance
from relaxscript.analysis.proofs.propagation import follow, is_own_update
from relaxscript.analysis.proofs.solver import Point, Undecided
from relaxscript.diagnostics import Span
from relaxscript.ir import FloatImm, PrimOp, tir

# How many races on one memory are followed in search of a use that makes them an error.
_RACES_FOLLOWED = 6


def prove_no_race(proof: Proof) -> None:
    for memory in proof.model.memories:
        writes = [write for write in memory.writes if _is_concurrent(write) and not _changes_nothing(write)]
        if writes:
            with proof.attempt("race", writes[0].span):
                _prove_no_race(proof, memory, writes)
    if proof.explicit_barriers:
        for scope, certain in proof.model.barriers:
            if not certain or not all(map(_is_uniform, scope.guards)):
                reason = "a barrier may not hold up every thread of the block"
                proof.open.setdefault("race", (proof.model.function.span, reason))


def _is_uniform(guard: forms.Condition) -> bool:
    return not any(name[0] != "p" for name in forms.names_in(all_of([guard])))


def _is_concurrent(write: Access) -> bool:
    scope = write.scope
    names = [loop.name for loop in scope.loops if loop.unordered] + (
        scope.launch.axes() if scope.launch else []
    )
    return not write.memory.private.issuperset(names)


def _changes_nothing(write: Access) -> bool:
    """Whether a write stores what is already there, like the `red[i] = red[i]` in TVM's reductions."""
    source = write.sources[-1] if isinstance(write.value, tir.Load) else None
    return source is not None and source.memory is write.memory and source.views == write.views


def _prove_no_race(proof: Proof, memory: Memory, writes: list[Access]) -> None:
    if memory.shape is None:
        raise Undecided(INCOMPARABLE)
    for write in writes:
        if write.through_pointer:
            raise Undecided(write.unseen)
    tries = _RACES_FOLLOWED
    for access, write in _pairs(proof, memory, writes):
        cases = list(_unordered(proof, access, write)) if may_overlap(access, write) else []
        if not cases:
            continue
        proof.spend(len(cases) * FORMULA_COST)
        with proof.attempt("race", access.span):
            point = _race(proof, access, write, cases)
            if point is None:
                continue
            if use := follow(proof, access, point):
                _report(proof, access, write, point, use.description, use.labels(access))
                return
            tries -= 1
            raise Undecided(f"accesses to `{access.name}` race, but no use of the value was found")
        if not tries:
            return


def _pairs(proof: Proof, memory: Memory, writes: list[Access]) -> Iterator[tuple[Access, Access]]:
    for read in memory.reads:
        if not (read.target and _changes_nothing(read.target)):
            proof.spend(len(writes))
            yield from ((read, write) for write in writes)
    for count, later in enumerate(writes, 1):
        proof.spend(count)
        yield from ((later, write) for write in writes[:count])


def _unordered(proof: Proof, access: Access, write: Access) -> Iterator[list[str]]:
    """The cases in which an instance of the access is unordered with one of the write, whose variables have
    an `x`.
    """
    loops, launch = common_loops(access, write), access.scope.launch
    launch = launch if launch is write.scope.launch else None
    equal = access.memory.private | (_determined(access.cell) if access.cell == write.cell else set())
    names = [loop.name for loop in loops]
    for depth, loop in enumerate(loops):
        if loop.unordered and loop.name not in equal:
            axes = launch.axes() if launch and depth >= launch.depth else []
            yield [*_same([*names[:depth], *axes]), _differ([loop.name])]
    if launch is None:
        return
    bound = (access.scope.ranges.keys() & write.scope.ranges.keys()) - equal
    bound -= {name for name, extents in launch.extents.items() if extents == [forms.constant(1)]}
    outer = _same(names[: launch.depth])
    if blocks := [axis for axis in launch.axes("blockIdx") if axis in bound]:
        yield [*outer, _differ(blocks)]
    bound -= access.scope.reduced & write.scope.reduced
    if threads := [axis for axis in launch.axes("threadIdx") if axis in bound]:
        for timing in _simultaneous(proof, access, write, loops, launch.depth):
            yield [*outer, *_same(launch.axes("blockIdx")), _differ(threads), *timing]


def _simultaneous(proof: Proof, a: Access, b: Access, loops: list[Loop], outside: int) -> Iterator[list[str]]:
    """Each way in which no barrier stands between two threads' accesses."""
    names = [loop.name for loop in loops]
    if not proof.explicit_barriers:
        # In lockstep, all threads read before any writes. That leaves two writes, or a lost update, within
        # one statement.
        if a.statement == b.statement and (a is b or is_own_update(a)):
            yield _same(names[outside:])
        return
    for first, second, x, y in ((a, b, "", "x"), (b, a, "x", "")):
        if first.phase == second.phase and (first.order, x) < (second.order, y):
            shared = len(loops)
            yield [*_same(names[outside:]), *_at_end(first, shared, x), *_at_start(second, shared, y)]
        for depth, loop in enumerate(loops[outside:], outside):
            if first.phase == loop.last_phase and second.phase == loop.first_phase:
                step = "+ 1 =" if _has_barrier(loop) else "<"
                ends = [*_at_end(first, depth + 1, x), *_at_start(second, depth + 1, y)]
                yield [*_same(names[outside:depth]), f"{x}{loop.name} {step} {y}{loop.name}", *ends]


def _has_barrier(loop: Loop) -> bool:
    return loop.first_phase < loop.last_phase


def _at_end(access: Access, depth: int, prefix: str) -> list[str]:
    """Conditions that no barrier of its inner loops follows the access: those loops are in their last
    iteration.
    """
    ends = [
        f"{loop.name} = {loop.extent.text} - 1" for loop in access.scope.loops[depth:] if _has_barrier(loop)
    ]
    return list(map(of_other, ends)) if prefix else ends


def _at_start(access: Access, depth: int, prefix: str) -> list[str]:
    return [f"{prefix}{loop.name} = 0" for loop in access.scope.loops[depth:] if _has_barrier(loop)]


def _same(names: Sequence[str]) -> list[str]:
    return [f"{name} = x{name}" for name in names]


def _differ(names: Sequence[str]) -> str:
    return any_of(f"{name} {op} x{name}" for name in names for op in "<>")


def _determined(cell: Sequence[Form]) -> set[str]:
    """The variables that the cell determines uniquely, as the digits of mixed-radix indices."""
    found: set[str] = set()
    for index in cell:
        if index.is_affine:
            digits = [(abs(k), atom) for atom, k in index.factors.items() if atom.name[0] != "p"]
            reach = 0
            for stride, atom in sorted(digits, key=lambda digit: digit[0]):
                if stride <= reach:
                    break
                reach += stride * (atom.bounds[1] - atom.bounds[0])
            else:
                found.update(atom.name for _, atom in digits)
    return found


def _race(proof: Proof, access: Access, write: Access, cases: list[list[str]]) -> Point | None:
    # Moving the constants to one side gives many pairs of an unrolled loop the same formula, which is cached.
    meeting = [
        f"{a.minus(b.constant).text} = {of_other(b.minus(b.constant).text)}"
        for a, b in zip(access.cell, write.cell, strict=True)
    ]
    meeting += _same(sorted(access.memory.private))

    def formula(case: list[str], own: Sequence[str] = (), other: Sequence[str] = ()) -> str:
        joint = all_of([*meeting, *case])
        names = forms.names_in(joint)
        mine = proof.model.domain(access, *own, naming=[name for name in names if name[0] != "x"])
        theirs = proof.model.domain(write, *other, naming=[name[1:] for name in names if name[0] == "x"])
        return all_of([joint, mine, of_other(theirs)])

    for case in cases:
        if not proof.is_possible(formula(case)):
            continue
        if access.kind == "read" or not forms.is_exact(formula(case)):
            return proof.witness(access, formula(case))
        for differing, own, other in _different_values(access, write):
            if (
                point := proof.witness(access, formula([*case, differing], own, other), last=True)
            ) is not None:
                return point
        if not _is_decided_by_formula(access, write):
            raise Undecided(f"several writes to one element of `{access.name}` may or may not agree")
    return None


def _different_values(a: Access, b: Access) -> Iterator[tuple[str, list[str], list[str]]]:
    """Conditions under which two writes store different values, and the guards that each side then needs."""
    if a.integer is not None and b.integer is not None:
        yield _unequal([a.integer], [b.integer]), [], []
        return
    literals = _literal(a), _literal(b)
    if None not in literals:
        if literals[0] != literals[1]:
            yield "0 = 0", [], []
        return
    # Inputs are arbitrary, so two values can differ if one reads an input element that the other does not.
    for own, others in ((a, b), (b, a)):
        if all(_is_input(read) for read in others.sources) and others.value is not None:
            for read in own.sources:
                if read.target is own and _is_input(read) and read.lanes == own.lanes:
                    rivals = [rival for rival in others.sources if rival.memory is read.memory]
                    if all(rival.lanes == others.lanes for rival in rivals):
                        pairs = [(read.cell, r.cell) if own is a else (r.cell, read.cell) for r in rivals]
                        guards = ([read.guard], []) if own is a else ([], [read.guard])
                        yield all_of(_unequal(*pair) for pair in pairs), *guards
        if a is b:
            return


def _is_decided_by_formula(a: Access, b: Access) -> bool:
    """Whether the writes store the same value wherever `_different_values` finds no difference."""
    if (a.integer is not None and b.integer is not None) or None not in (_literal(a), _literal(b)):
        return True
    return a is b and isinstance(a.value, tir.Load) and all(map(_is_input, a.sources))


def _unequal(own: Sequence[Form], other: Sequence[Form]) -> str:
    return any_of(f"{a.text} {op} {of_other(b.text)}" for a, b in zip(own, other, strict=True) for op in "<>")


def _literal(write: Access) -> float | None:
    value = (
        write.value.args[0]
        if isinstance(write.value, PrimOp) and write.value.op == "Broadcast"
        else write.value
    )
    return value.value if isinstance(value, FloatImm) and value.value == value.value else None


def _is_input(read: Access) -> bool:
    memory = read.memory
    return memory.parameter is not None and not memory.writes and memory.shape is not None


def _report(
    proof: Proof, access: Access, write: Access, point: Point, use: str, labels: list[tuple[Span | None, str]]
) -> None:
    other = {name.removeprefix("x"): value for name, value in point.items() if name[0] in "xp"}
    if access.kind == "read":
        clash = f"is read{instance(access, point)} while it is written{instance(write, other)}"
    else:
        clash = f"is given different values{instance(access, point)} and{instance(write, other)}"
    if write.span is not access.span:
        labels = [(write.span, "the write that it races with"), *labels]
    launch = access.scope.launch
    one_block = launch and all(point.get(axis, 0) == other.get(axis, 0) for axis in launch.axes("blockIdx"))
    hint = None
    if one_block and access.statement != write.statement and proof.explicit_barriers:
        hint = 'threads need a `T.tvm_storage_sync("shared")` between the two'
    message = f"{element(access, point)} {clash}, and the value reaches {use}"
    proof.report("race", access.memory.name, point, message, access.span, labels, hint)
