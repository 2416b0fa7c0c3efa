"""Rewrites that make a kernel's accesses easier to analyse: inlining, and splitting fused loops."""

from collections.abc import Iterator
from itertools import groupby
from math import gcd

from relaxscript.interpreter.tir import algebra
from relaxscript.interpreter.tir.fusion import fuse
from relaxscript.interpreter.tir.guarded_loops import with_counts
from relaxscript.interpreter.tir.lifetimes import split_thread_lifetimes
from relaxscript.interpreter.tir.rerolling import reroll
from relaxscript.interpreter.tir.statements import INLINE_SIZE, Barrier, Statement, Store
from relaxscript.interpreter.tir.terms import Linear, Load, Loop, Memory, Term
from relaxscript.interpreter.tir.threads import in_lockstep
from relaxscript.ir.arith.linear import Quotient


def simplify(statements: list[Statement], explicit_barriers: bool) -> list[Statement]:
    statements = reroll(_drop_unused(list(_inline_temporaries(statements))))
    statements = fuse(in_lockstep(split_thread_lifetimes(statements), explicit_barriers))
    nests = groupby(with_counts(statements), lambda statement: statement.loops[:1])
    return [statement for _, nest in nests for statement in split_fused_loops(list(nest))]


def _inline_temporaries(statements: list[Statement]) -> Iterator[Statement]:
    """Put a temporary's value in its place, for as long as nothing that the value reads has changed."""
    written: dict[Loop, set[Memory]] = {}
    for statement in statements:
        for loop in statement.loops:
            written.setdefault(loop, set()).update(statement.written)
    values: dict[Memory, Term] = {}
    readers: dict[Memory, list[Memory]] = {}

    def forget(changed: frozenset[Memory] | set[Memory]) -> None:
        for memory in changed:
            for temporary in readers.pop(memory, ()):
                values.pop(temporary, None)

    def inlined(term: Term) -> Term:
        return algebra.rewrite(
            term,
            lambda part: values.get(part.memory, part) if isinstance(part, Load) else part,
            lambda part: any(memory in values for memory in part.memories),
        )

    for statement in statements:
        for loop in statement.loops:
            forget(written.pop(loop, set()))
        if any(memory in values for memory in statement.memories):
            statement = statement.rewritten(inlined)
        forget(statement.written)
        if isinstance(statement.action, Barrier):
            forget({memory for memory in readers if memory.scope != "local"})
        if isinstance(statement.action, Store):
            target, value = statement.action
            if target.memory.temporary and not target.indices and value.size <= INLINE_SIZE:
                values[target.memory] = value
                for memory in value.memories:
                    readers.setdefault(memory, []).append(target.memory)
        yield statement


def _drop_unused(statements: list[Statement]) -> list[Statement]:
    used: set[Memory] = set()
    kept = []
    for statement in reversed(statements):
        if not statement.written or not all(m.temporary and m not in used for m in statement.written):
            used |= statement.memories
            kept.append(statement)
    return kept[::-1]


def split_fused_loops(nest: list[Statement]) -> list[Statement]:
    """Where `i // 4` or `i % 4` is used, make two loops of `i`, so that both are affine."""
    while (found := next((split for statement in nest for split in _splits(statement)), None)) is not None:
        loop, size = found
        outer, inner = loop.part(loop.extent // size), loop.part(size)
        value = Linear({outer: size, inner: 1})
        nest = [s.with_loop(loop, (outer, inner), value) if loop in s.loops else s for s in nest]
    return nest


def _splits(statement: Statement) -> Iterator[tuple[Loop, int]]:
    linears = [part for term in statement.operands for part in term.walk() if isinstance(part, Linear)]
    for linear in linears:
        for numerator, divisor in (atom for atom in linear.factors if isinstance(atom, Quotient)):
            linears.append(numerator)
            for atom, k in numerator.factors.items():
                if isinstance(atom, Loop) and atom.is_plain and atom in statement.loops:
                    size = gcd(divisor // gcd(k, divisor), atom.extent)
                    if 1 < size < atom.extent:
                        yield atom, size
