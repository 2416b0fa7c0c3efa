"""Proves that each index is within its buffer and its dtype, and each access within its block's regions."""

from __future__ import annotations

from relaxscript.analysis.proofs import forms
from relaxscript.analysis.proofs.forms import Form, all_of, any_of, never_positive
from relaxscript.analysis.proofs.model import Access, Promise, View
from relaxscript.analysis.proofs.proof import Proof, element, instance
from relaxscript.analysis.proofs.solver import Point, Undecided
from relaxscript.ir.arith import intervals

_PARTICIPLES = {"read": "read", "write": "written"}


def prove_in_range(proof: Proof) -> None:
    for access in proof.model.accesses:
        if access.through_pointer:
            proof.open.setdefault("out-of-bounds", (access.span, access.unseen))
        for view in access.views:
            shape = proof.model.shapes[view.buffer]
            excesses = _unproved(access, view, [(forms.constant(0), size) for size in shape])
            if excesses and ("out-of-bounds", view.buffer.name) not in proof.findings:
                # Test each bound separately, so that an unknown index does not hide a mistake in another.
                for excess in excesses:
                    with proof.attempt("out-of-bounds", access.span):
                        if point := _where(proof, access, f"{excess.text} > 0"):
                            _report_outside(proof, access, view, point)
                            break


def _where(proof: Proof, access: Access, *conditions: str) -> Point | None:
    point = proof.witness(access, proof.model.domain(access, *conditions))
    return None if point is None else {"l0": 0, **point}


def _unproved(access: Access, view: View, box: list[tuple[Form, Form]]) -> list[Form]:
    """For each side of a box that interval bounds cannot prove, a form that is positive if the element is
    past it.
    """
    excesses = []
    for index, (start, extent) in zip(view.indices, box, strict=True):
        if index is not start:
            excesses += [start.minus(index), index.minus(start.plus(extent)).plus(1)]
        else:
            excesses.append(extent.times(-1).plus(1))
    return [excess for excess in excesses if not never_positive(excess, access.scope.guards)]


def _numbers(values: tuple[Form, ...], point: Point) -> list[str]:
    return [str(value.value_at(point)) if forms.is_exact(value.text) else "?" for value in values]


def _report_outside(proof: Proof, access: Access, view: View, point: Point) -> None:
    name, shape = view.buffer.name, _numbers(proof.model.shapes[view.buffer], point)
    message = (
        f"`{name}[{', '.join(_numbers(view.indices, point))}]` is {_PARTICIPLES[access.kind]}"
        f"{instance(access, point)}, outside the shape ({', '.join(shape)}{',' * (len(shape) == 1)})"
    )
    proof.report("out-of-bounds", name, point, message, access.span, [(view.buffer.span, "the buffer")])


def prove_no_overflow(proof: Proof) -> None:
    """Check int32 indices.

    This needs bounded sizes, since any product overflows if sizes may grow without limit.
    """
    least, greatest = intervals.of_dtype("int32")
    for access in proof.model.accesses:
        for expr, form in access.overflows:
            if ("index-overflow", access.name) not in proof.findings:
                with proof.attempt("index-overflow", access.span):
                    outside = any_of([f"{form.text} < {least}", f"{form.text} > {greatest}"])
                    if point := _where(proof, access, outside):
                        message = (
                            f"`{expr}` in the index of `{access.name}` is {form.value_at(point)}"
                            f"{instance(access, point)}, which does not fit in int32"
                        )
                        hint = "compute the index in int64"
                        proof.report("index-overflow", access.name, point, message, access.span, help=hint)


def prove_within_regions(proof: Proof) -> None:
    for access in proof.model.accesses:
        if access.through_pointer and access.scope.promises:
            proof.open.setdefault("undeclared-access", (access.span, access.unseen))
        for promise in access.scope.promises[::-1] if access.views else ():
            if ("undeclared-access", access.name) not in proof.findings:
                with proof.attempt("undeclared-access", access.span):
                    _prove_promised(proof, access, promise)


def _prove_promised(proof: Proof, access: Access, promise: Promise) -> None:
    model = proof.model
    if model.numbers[access.views[-1].buffer] >= promise.first_buffer:
        return
    # A read may lie in `T.writes` too, since TVM omits a reduction's own result from `T.reads`.
    declared = (promise.writes,) if access.kind == "write" else (promise.reads, promise.writes)
    outside = []
    for view in access.views:
        for box in (box for regions in declared for box in regions.get(view.buffer, ())):
            excesses = _unproved(access, view, box)
            if not excesses:
                return
            outside.append(any_of(f"{excess.text} > 0" for excess in excesses))
    if point := _where(proof, access, all_of(outside)):
        named = {view.buffer for view in access.views}
        if any(model.owners.get(b) is access.memory for regions in declared for b in regions.keys() - named):
            raise Undecided("the block declares this memory through another buffer")
        block, word = promise.block, f"T.{access.kind}s"
        message = (
            f"{element(access, point)} is {_PARTICIPLES[access.kind]}{instance(access, point)}, "
            f"outside the `{word}` of block `{block.name}`"
        )
        hint = f"TVM's passes rely on these regions: add it to `{word}`"
        proof.report(
            "undeclared-access", access.name, point, message, access.span, [(block.span, "the block")], hint
        )
