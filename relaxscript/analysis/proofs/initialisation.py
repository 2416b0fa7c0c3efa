"""Proves that outputs are wholly written, and that new memory is written before it is read."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter

from relaxscript.analysis.proofs import forms
from relaxscript.analysis.proofs.forms import Form, all_of, of_other
from relaxscript.analysis.proofs.model import Access, Memory, Model, Scope, common_loops, may_overlap
from relaxscript.analysis.proofs.proof import FORMULA_COST, NOT_LINEAR, Proof, element, instance
from relaxscript.analysis.proofs.propagation import follow
from relaxscript.analysis.proofs.solver import Point, Undecided
from relaxscript.analysis.threads import is_shared
from relaxscript.diagnostics import Diagnostic

INCOMPARABLE = "its memory is seen through buffers whose elements cannot be compared"
# How many uninitialised reads of one memory are followed in search of a use that makes them an error.
_READS_FOLLOWED = 4


def prove_outputs_written(proof: Proof) -> None:
    for memory in proof.model.memories:
        if memory.parameter in proof.usage.outputs:
            with proof.attempt("unwritten-output", proof.model.function.params[memory.parameter or 0].span):
                _prove_written(proof, memory)


def _prove_written(proof: Proof, memory: Memory) -> None:
    model, buffer, shape = proof.model, memory.buffer, memory.shape
    if shape is None or buffer is None:
        raise Undecided(INCOMPARABLE)
    if not model.accesses:
        message = (
            f"`{model.function.name}` touches no memory: it is taken for a placeholder, and writes no output"
        )
        found = Diagnostic("unwritten-output", message, model.function.span, severity="warning")
        proof.findings["unwritten-output", ""] = found
        return
    if any(_fills(write, shape, ()) for write in memory.writes):
        return
    whole = model.closed(Scope(), [f"0 <= c{axis} < {size.text}" for axis, size in enumerate(shape)])
    written = [of_other(model.domain(write, write.at_cell)) for write in memory.writes]
    # If the whole output is too much for the solver, as in an unrolled kernel, ask about its last cell alone.
    last = all_of([whole, *(f"c{axis} = {size.text} - 1" for axis, size in enumerate(shape))])
    try:
        point = _uncovered(proof, None, whole, written)
    except Undecided:
        if (point := _uncovered(proof, None, last, written)) is None:
            raise
    if point is None:
        return
    sizes = [size.value_at(point) for size in model.shapes[buffer]]
    indices = [point[f"c{axis}"] for axis in range(len(shape))]
    if len(shape) < len(sizes):  # The writes go through a flat view.
        indices = [indices[0] // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes)]
    message = (
        f"the output `{buffer.name}[{', '.join(map(str, indices[: len(sizes)])) or '()'}]` is never written"
    )
    if memory.writes:
        span, labels = memory.writes[-1].span, [(buffer.span, "the caller passes new memory here")]
    else:
        span, labels = buffer.span, []
    proof.report("unwritten-output", buffer.name, point, message, span, labels)


def _uncovered(
    proof: Proof, read: Access | None, formula: str, writes: Sequence[str], last: bool = False
) -> Point | None:
    """A solution of the formula that no write covers.

    A proof may rely only on the exact writes, and a witness must avoid the inexact ones too.
    """
    certain = list(dict.fromkeys(covered for covered in writes if forms.is_exact(covered)))
    doubtful = [covered for covered in writes if not forms.is_exact(covered)]
    if not proof.is_possible(formula, certain):
        return None
    point = proof.witness(read, formula, [*certain, *dict.fromkeys(doubtful)], last=last)
    if point is None:
        raise Undecided(NOT_LINEAR)
    return point


def prove_initialised(proof: Proof) -> None:
    for memory in proof.model.memories:
        allocated = memory.allocation is not None and memory.buffer is not None
        if memory.reads and (allocated or memory.parameter in proof.usage.fresh):
            with proof.attempt("undefined-value", memory.reads[0].span):
                _prove_initialised(proof, memory)


def _prove_initialised(proof: Proof, memory: Memory) -> None:
    if memory.shape is None:
        raise Undecided(INCOMPARABLE)
    tries = _READS_FOLLOWED
    seen = set()
    for read in memory.reads:
        key = read.cell, read.scope.loops, read.scope.guards, id(read.scope.ranges)
        if key in seen:
            continue
        seen.add(key)
        before = memory.writes[: bisect(memory.writes, read.order, key=attrgetter("order"))]
        if any(_plainly_precedes(write, read) for write in proof.counted(before)):
            continue
        proof.spend(len(memory.writes))
        with proof.attempt("undefined-value", read.span):
            writes = [cells for write in memory.writes for cells in _earlier(proof.model, write, read)]
            proof.spend(len(writes) * FORMULA_COST)
            # Put the writes of earlier iterations last, since they cost the solver more and are seldom
            # needed.
            writes.sort(key=lambda cells: cells.startswith("xi"))
            shared = {name for text in writes for name in forms.names_in(text) if name[0] in "it"}
            formula = proof.model.domain(read, read.at_cell, naming=shared)
            for last in (False, True):
                point = _uncovered(proof, read, formula, writes, last)
                if point is None:
                    break
                if use := follow(proof, read, point):
                    message = (
                        f"{element(read, point)} is read{instance(read, point)} before anything is written "
                        f"to it, and the value reaches {use.description}"
                    )
                    labels = [
                        (memory.buffer.span if memory.buffer else None, "new memory is undefined"),
                        *use.labels(read),
                    ]
                    proof.report("undefined-value", memory.name, point, message, read.span, labels)
                    return
            else:
                tries -= 1
                raise Undecided(
                    f"`{read.name}` is read before it is written, but no use of the value was found"
                )
        if not tries:
            return


def _earlier(model: Model, write: Access, read: Access) -> Iterator[str]:
    """Formulas for the cells that a write has written when an instance of the read runs."""
    if not may_overlap(write, read):
        return
    private = write.memory.private
    threads = [name for name in private if name[0] == "t"]
    loops = [loop.name for loop in common_loops(write, read)]
    if write.order < read.order:
        yield of_other(model.domain(write, write.at_cell, naming=threads), {*private, *loops})
    virtual = {loop.name for loop in common_loops(write, read) if getattr(loop.statement, "thread", None)}
    if virtual and write.memory.buffer and is_shared(write.memory.buffer.scope):
        # TVM may or may not give virtual threads separate shared memory, so another one's write is uncertain.
        perhaps = model.domain(write, write.at_cell, naming=threads)
        yield all_of([of_other(perhaps, private - virtual), forms.UNCERTAIN])
    for depth, name in enumerate(loops):
        if name not in private:
            domain = model.domain(write, write.at_cell, naming=[*threads, name])
            yield all_of([f"x{name} < {name}", of_other(domain, {*private, *loops[:depth]})])


def _plainly_precedes(write: Access, read: Access) -> bool:
    """Whether an earlier write in the text covers the read, by common patterns that need no solver."""
    loops = common_loops(write, read)
    private = write.memory.private
    if write.memory.shape and _fills(write, write.memory.shape, {*private, *(loop.name for loop in loops)}):
        return True
    if write.cell != read.cell or not write.exact or len(loops) < len(write.scope.loops):
        return False
    if (
        write.scope.launch is not read.scope.launch
        or not write.scope.ranges.items() <= read.scope.ranges.items()
    ):
        return False
    # A reduction's init has extra guards, which hold in the first iteration of the reduced loops.
    extra = [guard for guard in write.scope.guards if guard not in read.scope.guards]
    others = all_of([write.at_cell, *(guard for guard in write.scope.guards if guard not in extra)])
    return _hold_at_start(write, extra, private | forms.names_in(others))


def _hold_at_start(write: Access, guards: Sequence[forms.Condition], fixed: Collection[str]) -> bool:
    """Whether the guards hold once their loops, which must not be among `fixed`, are set to zero."""
    if any(name[0] in "itd" for loop in write.scope.loops for name in forms.names_in(loop.extent.text)):
        return False
    return not guards or (
        not any(name[0] == "d" for name in fixed)
        and all(
            isinstance(guard, Form)
            and guard.is_affine
            and guard.constant <= 0
            and all(atom.name[0] == "i" and atom.name not in fixed for atom in guard.factors)
            for guard in guards
        )
    )


def _fills(write: Access, shape: Sequence[Form], fixed: Collection[str]) -> bool:
    """Whether the loops that are not `fixed` cover every cell, as the digits of mixed-radix indices."""
    used = set(fixed)
    for index, size in zip(write.cell, shape, strict=True):
        count = forms.constant(1)
        if index.constant or not index.is_affine:
            return False
        for atom, stride in sorted(index.factors.items(), key=lambda term: term[1]):
            if atom.name in used or atom.name[0] not in "il" or count != forms.constant(stride):
                return False
            used.add(atom.name)
            count = (atom.last or forms.constant(atom.bounds[1])).plus(1).times(stride)
        if count != size or not forms.is_exact(size.text):
            return False
    on_threads = any(name[0] == "t" for name in fixed)
    return not on_threads and _hold_at_start(write, write.scope.guards, used)
