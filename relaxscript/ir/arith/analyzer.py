"""Answers questions about integer expressions, from their normal form.

A load or a call counts as one unknown value wherever it is written alike, so the expressions of one
question must belong to one moment of a run.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

from relaxscript.diagnostics import Error
from relaxscript.ir.arith import intervals
from relaxscript.ir.arith.assumptions import NOTHING, Assumptions
from relaxscript.ir.arith.evaluation import substitute
from relaxscript.ir.arith.intervals import Interval
from relaxscript.ir.arith.normal_form import NormalForm
from relaxscript.ir.arith.polynomials import Polynomial, constant
from relaxscript.ir.scalar import IntImm, PrimExpr, PrimOp, SymVar
from relaxscript.ir.traversal import variables_in, walk

# A proof by cases is not tried if its cases together would have more nodes than this.
_MAX_CASE_NODES = 10_000
_ORDERINGS = ("min", "max", "<", "<=", ">", ">=")
_Integer = PrimExpr | int


def simplify(expr: PrimExpr, assumptions: Assumptions = NOTHING) -> PrimExpr:
    """An expression of the same dtype and value, in normal form. Floats and vectors stay as they are."""
    if not isinstance(expr, PrimOp) or not intervals.is_integral(expr.dtype):
        return expr
    form = NormalForm(assumptions)
    return form.expression(form.unwrapped(expr), expr.dtype)


def bounds(expr: _Integer, assumptions: Assumptions = NOTHING) -> Interval:
    """An interval that holds every value of an integer or bool expression."""
    return NormalForm(assumptions).value(expr).bounds


def non_negative(expr: _Integer, assumptions: Assumptions = NOTHING) -> bool:
    """Whether an integer expression is provably zero or more."""
    form = NormalForm(assumptions)
    return form.non_negative(form.value(expr))


def difference(a: _Integer, b: _Integer, assumptions: Assumptions = NOTHING) -> int | None:
    """The exact `a - b` of two integers of any dtypes, if it provably never varies."""
    if a is b:
        return 0
    form = NormalForm(assumptions)
    gap = _subtract(form, a, b)
    atoms = (form.ring.atoms[number] for monomial in form.ring.terms(gap) for number in monomial)
    if all(type(getattr(atom, "written", None)) is SymVar for atom in atoms):
        return gap.as_constant  # Polynomials in variables are equal only if their terms are.
    found = _subtract(_RectifiedForm(assumptions), a, b).as_constant
    return _difference_by_cases(form, gap, a, b) if found is None else found


def _subtract(form: NormalForm, a: _Integer, b: _Integer) -> Polynomial:
    return form.value(a).plus(form.value(b), -1)


class _RectifiedForm(NormalForm):
    """Writes every `min` and `max` with `max(x, 0)`, so that `min(a + 1, b)` equals `min(a, b - 1) + 1`.

    That is harder to read, so it serves only for proofs.
    """

    def extreme(self, op: str, p: Polynomial, q: Polynomial, dtype: str) -> Polynomial:
        terms = self.ring.terms(p.plus(q, -1))
        if terms[max(terms)] < 0:
            p, q = q, p
        excess = super().extreme("max", p.plus(q, -1), constant(0), dtype)
        return q.plus(excess) if op == "max" else p.plus(excess, -1)


def _difference_by_cases(form: NormalForm, gap: Polynomial, a: _Integer, b: _Integer) -> int | None:
    found = None
    try:
        nodes = list(walk(form.expression(gap, "int64")))
        variables = [var for var in dict.fromkeys(nodes) if isinstance(var, SymVar)]
        if any(form.assumptions.wraps(var.dtype) for var in variables):
            return None
        # In a case, a variable stands for its own quotient, of which only the sign is known.
        is_natural = {var: form.value(var).bounds[0] >= 0 for var in variables}
        ranges = {var: known for var in variables_in((a, b)) if (known := form.assumptions.ranges.get(var))}
        for var, natural in is_natural.items():
            ranges[var] = (0, form.value(var).bounds[1]) if natural else intervals.of_dtype(var.dtype)
        assumptions = form.assumptions._replace(ranges=ranges)
        size = getattr(a, "size", 1) + getattr(b, "size", 1)
        for values in _cases(nodes, is_natural, _MAX_CASE_NODES // size):
            x, y = (e if isinstance(e, int) else substitute(e, values, assumptions) for e in (a, b))
            value = _subtract(NormalForm(assumptions), x, y).as_constant
            if value is None or found not in (None, value):
                return None
            found = value
    except Error:  # A case divides by zero, or grows past a limit.
        return None
    return found


def _cases(nodes: list[Any], is_natural: dict[SymVar, bool], limit: int) -> Iterator[dict[SymVar, _Integer]]:
    """Substitutions that together give the variables every value, or none if that takes more than `limit`.

    Each fixes the variables' remainders by all constant divisors. Where `min`, `max` or a comparison
    occurs, the small values of a variable that is never negative get a case each.
    """
    operators = [node for node in nodes if isinstance(node, PrimOp)]
    divisors = (node.args[1] for node in operators if node.op in ("//", "%"))
    period = math.lcm(*(divisor.value for divisor in divisors if isinstance(divisor, IntImm)))
    # Exporters write the int64 extremes for "to the end", and those need no cases.
    numbers = sorted(abs(n.value) for n in nodes if isinstance(n, IntImm) and abs(n.value) < 2**56)
    small = 1 + sum(numbers[-2:]) if any(node.op in _ORDERINGS for node in operators) else 0

    def choices(var: SymVar) -> list[_Integer]:
        start = small if is_natural[var] else 0
        return [*(var * period + (start + rest) for rest in range(period)), *range(start)]

    if period and (small + period) ** len(is_natural) <= limit:
        for values in itertools.product(*map(choices, is_natural)):
            yield dict(zip(is_natural, values, strict=True))
