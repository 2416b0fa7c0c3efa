"""Loop rerolling: runs of statements that differ only by steps in their integer constants become loops.

TVM's `UnrollLoop` turns one matrix product into hundreds of statements, each too small for BLAS.
"""

from collections.abc import Iterator
from itertools import chain, groupby
from operator import sub
from typing import Any, NamedTuple

from relaxscript.diagnostics import Span
from relaxscript.interpreter.tir import algebra
from relaxscript.interpreter.tir.statements import Barrier, Origins, Statement, Store
from relaxscript.interpreter.tir.terms import Const, Linear, Load, Loop, Op, Term
from relaxscript.ir.arith.linear import Quotient

# A body with fewer parts than this is left as it is.
SHORTEST = 6
# The most parts in the body of a new loop. Its inner loops are rolled first, and each counts as one.
_PERIOD = 24


class _Carry(NamedTuple):
    """A sum's term `factor * (x // divisor)`, by the positions of the constants of `x` and of the sum."""

    inner: int
    outer: int
    divisor: int
    factor: int


class _Part(NamedTuple):
    """A statement of a body, or all those of one inner loop."""

    statements: list[Statement]
    # Parts of one form are the same but for their `constants`.
    form: int
    constants: list[int]
    carries: list[_Carry]

    def moved(self, steps: list[int], count: int) -> list[int]:
        """Its constants after some steps, as terms hold them: `(x + 3) // 3` is `x // 3 + 1`."""
        constants = [constant + step * count for constant, step in zip(self.constants, steps, strict=True)]
        for inner, outer, divisor, factor in self.carries:
            whole, constants[inner] = divmod(constants[inner], divisor)
            constants[outer] += whole * factor
        return constants


def reroll(statements: list[Statement], depth: int = 0) -> list[Statement]:
    """The statements share their first `depth` loops."""
    if len(statements) < SHORTEST:
        return statements
    groups: list[list[Statement]] = []
    for loops, members in groupby(statements, lambda statement: statement.loops[depth : depth + 1]):
        group = list(members)
        groups += [reroll(group, depth + 1)] if loops else [[statement] for statement in group]
    if len(groups) >= SHORTEST:
        groups = _Body(depth).rolled(groups)
    return [statement for group in groups for statement in group]


class _Body:
    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._forms: dict[Any, int] = {}

    def rolled(self, groups: list[list[Statement]]) -> list[list[Statement]]:
        parts, period = list(map(self._part, groups)), 1
        while period <= min(_PERIOD, len(parts) // 2):
            fewer = list(self._with_period(parts, period))
            period = 1 if len(fewer) < len(parts) else period + 1
            parts = fewer
        return [part.statements for part in parts]

    def _part(self, statements: list[Statement]) -> _Part:
        form = _Form()
        for statement in statements:
            form.add_statement(statement, self._depth)
        number = self._forms.setdefault(tuple(form.key), len(self._forms))
        return _Part(statements, number, form.constants, form.carries)

    def _with_period(self, parts: list[_Part], period: int) -> Iterator[_Part]:
        forms, start = [part.form for part in parts], 0
        while start < len(parts):
            end = start + period
            rounds, steps = [first := parts[start:end]], list[list[int]]()
            while end < len(parts) and forms[end : end + period] == forms[start : start + period]:
                pairs = list(zip(first, following := parts[end : end + period], strict=True))
                if not steps:
                    steps = [list(map(sub, b.constants, a.constants)) for a, b in pairs]
                elif any(
                    a.moved(by, len(rounds)) != b.constants for (a, b), by in zip(pairs, steps, strict=True)
                ):
                    break
                rounds.append(following)
                end += period
            yield self._part(self._loop(rounds, chain(*steps))) if steps else parts[start]
            start = end if steps else start + 1

    def _loop(self, rounds: list[list[_Part]], steps: Iterator[int]) -> list[Statement]:
        """One loop for these rounds. `steps` has what each round adds to each of their constants."""
        loop, rolled = Loop(len(rounds)), []
        for copies in zip(*([s for part in parts for s in part.statements] for parts in rounds), strict=True):
            first = copies[0]
            guards = tuple(_stepped(guard, loop, steps) for guard in first.guards)
            action: Any = first.action
            if isinstance(action, Store):
                action = Store(*(_stepped(term, loop, steps) for term in action))
            number, spans = first.origins
            origins = Origins(
                number.plus(algebra.variable(loop), len(spans)),
                tuple(span for copy in copies for span in copy.origins.spans),
            )
            loops = (*first.loops[: self._depth], loop, *first.loops[self._depth :])
            rolled.append(Statement(action, loops, guards, first.span, origins))
        return rolled


class _Form:
    """Takes statements apart into their integer constants, and a key for all else."""

    def __init__(self) -> None:
        self.key: list[Any] = []
        self.constants: list[int] = []
        self.carries: list[_Carry] = []
        # The part's own loops are known by their order, since each copy has others.
        self._own: dict[Loop, int] = {}
        self._span: Span | None = None

    def add_statement(self, statement: Statement, depth: int) -> None:
        action, loops, self._span = statement.action, statement.loops[depth:], statement.span
        if not isinstance(action, Store | Barrier) or any(loop.role or not loop.is_plain for loop in loops):
            self.key.append(statement)
            return
        self.key += [(self._own.setdefault(loop, len(self._own)), loop.extent) for loop in loops]
        self.key.append((len(statement.guards), action if isinstance(action, Barrier) else None))
        self.key.append(self._loops_in(statement.origins.number))
        for term in (*statement.guards, *(action if isinstance(action, Store) else ())):
            self._add(term)

    def _loops_in(self, x: Linear) -> frozenset[Any]:
        return frozenset((self._own.get(a, a), k) for a, k in x.factors.items() if isinstance(a, Loop))

    def _add(self, term: Term) -> None:
        if isinstance(term, Linear):
            outer, quotients = len(self.constants), _quotients(term)
            self.constants.append(term.constant)
            self.key.append((term.dtype, self._loops_in(term), *((q.divisor, k) for q, k in quotients)))
            for (numerator, divisor), k in quotients:
                inner = len(self.constants)
                self._add(numerator)
                self.carries.append(_Carry(inner, outer, divisor, k))
            return
        if isinstance(term, Load):
            # A load from another place in the text is that of a `let`, and its errors point there.
            place = term.span is self._span or term.span
            self.key.append((term.memory, term.dtype, place, *(index[1:] for index in term.indices)))
        elif isinstance(term, Op) and not term.may_fail:
            self.key.append((term.name, term.dtype, len(term.args)))
        else:
            # An operation that may fail has to keep its own place in the text.
            self.key.append(term if isinstance(term, Const) else self)
        for part in term.parts:
            self._add(part)


def _quotients(x: Linear) -> list[tuple[Quotient, int]]:
    found = [(atom, k) for atom, k in x.factors.items() if isinstance(atom, Quotient)]
    return sorted(found, key=lambda pair: (pair[0].divisor, pair[1])) if len(found) > 1 else found


def _stepped(term: Term, loop: Loop, steps: Iterator[int]) -> Any:
    """The term with each constant moving along the loop. It takes them in the order of `_Form`."""
    if isinstance(term, Linear):
        moved = Linear({a: k for a, k in term.factors.items() if isinstance(a, Loop)} | {loop: next(steps)})
        for (numerator, divisor), k in _quotients(term):
            moved = moved.plus(_stepped(numerator, loop, steps).floor_divide(divisor), k)
        return Linear(moved.factors, moved.constant + term.constant, term.dtype)
    if isinstance(term, Load):
        indices = tuple(index._replace(value=_stepped(index.value, loop, steps)) for index in term.indices)
        return Load(term.memory, indices, term.dtype, term.span)
    if isinstance(term, Op):
        return Op(term.name, tuple(_stepped(a, loop, steps) for a in term.args), term.dtype, term.span, False)
    return term
