"""The proof of one kernel for one way of calling it, and the rule for what counts as a witness."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import combinations

from relaxscript import limits
from relaxscript.analysis.proofs import forms
from relaxscript.analysis.proofs.callers import Usage, signature_sizes, stated_range
from relaxscript.analysis.proofs.extraction import extract
from relaxscript.analysis.proofs.forms import UNBOUNDED, Condition, Form, all_of, constant
from relaxscript.analysis.proofs.ignore_comments import ignored_at
from relaxscript.analysis.proofs.integers import Integers
from relaxscript.analysis.proofs.model import Access, Scope, variables_of
from relaxscript.analysis.proofs.solver import Point, Solver, SolverMissing, Undecided
from relaxscript.diagnostics import Diagnostic, Label, Span
from relaxscript.ir import PrimOp, SymVar, dtypes, tir
from relaxscript.ir.traversal import variables_in
from relaxscript.messages import series

NOT_LINEAR = "it depends on values in memory, or on arithmetic that is not linear"
# The cost of writing a formula for a pair of accesses, relative to comparing their interval bounds.
FORMULA_COST = 8


class Proof:
    def __init__(
        self,
        kernel: tir.PrimFunc,
        usage: Usage,
        solver: Solver,
        explicit_barriers: bool,
        fixed: Mapping[str, int] | None = None,
    ) -> None:
        """`fixed` gives concrete values to size symbols, such as "p0"."""
        self.usage = usage
        self.solver = solver
        self.explicit_barriers = explicit_barriers
        # At most one for each code and buffer: the first explains the rest.
        self.findings: dict[tuple[str, str], Diagnostic] = {}
        # For each code that was neither proved nor refuted, the first undecided place and the reason.
        self.open: dict[str, tuple[Span | None, str]] = {}
        self.solver_missing = False
        self._code = ""
        self._spent: Counter[str] = Counter()

        # The size symbols by name. `free` has those that a caller may set to any value in their range.
        self.symbols: dict[str, SymVar] = {}
        self.free: set[str] = set()
        self._fixed = fixed or {}
        integers = Integers()
        self.sizes = self._define_sizes(kernel, integers)
        passed = [(own, self._passed[dim]) for own, dim in usage.sizes]
        for var, size in self.sizes.items():
            integers.define(var, size)
        agreed = [integers.form(own).minus(size) for own, size in passed]
        self.model = extract(kernel, integers)
        self.model.assumptions += [side for gap in agreed for side in (gap, gap.times(-1))]

    def _define_sizes(self, kernel: tir.PrimFunc, integers: Integers) -> dict[SymVar, Form]:
        """Each integer of the kernel's signature, in terms of the caller's sizes if those are known."""
        free = dict(self.usage.free)
        dims = [dim for _, dim in self.usage.sizes]
        for var in variables_in(dims):
            if isinstance(var, SymVar):
                integers.define(var, self._new_symbol(var, free.get(var), integers))
        self._passed = {dim: constant(dim) if isinstance(dim, int) else integers.form(dim) for dim in dims}
        sizes: dict[SymVar, Form] = {}
        for own, dim in self.usage.sizes:
            size = own.args[0] if isinstance(own, PrimOp) and own.op == "Cast" else own
            if isinstance(size, SymVar) and dtypes.is_integer(size.dtype):
                sizes.setdefault(size, self._passed[dim])
        shaping = [var for shape in signature_sizes(kernel) for var in shape]
        scalars = [p for p in kernel.params if isinstance(p, SymVar) and dtypes.is_integer(p.dtype)]
        if len(scalars) == 1 and not shaping:
            # A device kernel has only pointers and scalars. A lone scalar in the shape of a declared buffer
            # is its size.
            views = (s.buffer.shape for s in tir.statements(kernel.body) if isinstance(s, tir.Declare))
            shaping = [var for var in scalars if var in variables_in(list(views))]
        self._unknown_scalars = set(scalars).difference(sizes, shaping)
        for var in (*shaping, *scalars):
            if var not in sizes:
                bounds = stated_range(var, kernel.attrs) if var in shaping else None
                sizes[var] = self._new_symbol(var, bounds, integers)
        return sizes

    def _new_symbol(self, var: SymVar, bounds: tuple[int, int] | None, integers: Integers) -> Form:
        name = f"p{len(self.symbols)}"
        self.symbols[name] = var
        if name in self._fixed:
            return constant(self._fixed[name])
        if bounds:
            self.free.add(name)
        bounds = bounds or (-UNBOUNDED, UNBOUNDED)
        integers.facts[name] = forms.within(name, bounds)
        return forms.symbol(name, bounds)

    @cached_property
    def _assumptions(self) -> list[Condition]:
        return [c for c in self.model.assumptions if isinstance(c, str) or c.bounds[1] > 0]

    @cached_property
    def context(self) -> str:
        """What is known of the sizes."""
        known = all_of(c for c in self._assumptions if forms.is_exact(all_of([c])))
        return self.model.closed(Scope(), [known], self.symbols.keys() - self._fixed.keys())

    def are_independent(self, names: Collection[str]) -> bool:
        """Whether a caller may choose these sizes freely, so that a kernel must work for all their values.

        Sizes of different buffers often have a relation that no signature states, as in a reshape.
        Two sizes of one buffer have none.
        """
        if not names:
            return True
        unread = any(not forms.is_exact(all_of([c])) for c in self._assumptions)
        if self.usage.conditional or unread or not self.free.issuperset(names):
            return False
        shapes = [
            {name for var in shape for name in self._symbols_of(var)}
            for shape in signature_sizes(self.model.function)
        ]
        return all(any({a, b} <= shape for shape in shapes) for a, b in combinations(names, 2))

    def _symbols_of(self, var: SymVar) -> frozenset[str]:
        return forms.names_in(self.sizes[var].text)

    def is_possible(self, formula: str, excluding: Sequence[str] = ()) -> bool:
        return self._solutions(formula, excluding) is not None

    def _solutions(self, formula: str, excluding: Sequence[str]) -> object:
        if self._code in self.open and not forms.is_exact(formula):
            raise Undecided(NOT_LINEAR)  # It could neither complete the proof nor give a witness.
        found = self.solver.solutions(formula, excluding)
        return None if found is None else self.solver.restricted(found, self.context)

    def witness(
        self, access: Access | None, formula: str, excluding: Sequence[str] = (), *, last: bool = False
    ) -> Point | None:
        """The smallest sizes, and the first or last instance, that meet a formula. None if nothing does.

        Raises `Undecided` if the formula has solutions of which none is certain to happen.
        """
        found = self._solutions(formula, excluding)
        if found is None:
            return None
        if not forms.is_exact(formula):
            raise Undecided(NOT_LINEAR)
        order = variables_of(access) if access else []
        deciding = self.solver.deciding(found, self.context, self.symbols) if self.symbols else set()
        if not self.are_independent(deciding):
            names = series(f"`{self.symbols[name].name}`" for name in sorted(deciding))
            raise Undecided(f"it holds only for some values of {names}, which its callers must see to")
        return self.solver.least(found, order, order if last else ())

    @contextmanager
    def attempt(self, code: str, span: Span | None) -> Iterator[None]:
        """Catch `Undecided` in the block, and record the code as left open."""
        self._code = code
        try:
            yield
        except Undecided as reason:
            self.solver_missing |= isinstance(reason, SolverMissing)
            self.open.setdefault(code, (span, str(reason)))

    def spend(self, pairs: int) -> None:
        """Count work that grows with the square of the number of accesses."""
        self._spent[self._code] += pairs
        if self._spent[self._code] > limits.ACCESS_PAIRS_A_KERNEL * FORMULA_COST:
            raise Undecided("the kernel has too many accesses to compare")

    def counted(self, accesses: Iterable[Access]) -> Iterator[Access]:
        for access in accesses:
            self.spend(1)
            yield access

    def report(
        self,
        code: str,
        subject: str,
        point: Point,
        message: str,
        span: Span | None,
        labels: Iterable[tuple[Span | None, str]] = (),
        help: str | None = None,
    ) -> None:
        # Scalars that no call gives are not named, since the finding holds for all their values.
        values = [
            f"{var.name} = {size.value_at(point)}"
            for var, size in self.sizes.items()
            if forms.is_exact(size.text) and var not in self._unknown_scalars
        ]
        if values:
            message = f"with {series(values)}, {message}"
        if code in ignored_at(span):
            self.open.setdefault(code, (span, "a comment ignores a finding"))
            return
        placed = tuple(Label(place, text) for place, text in labels if place)
        self.findings[code, subject] = Diagnostic(
            code, message, span or self.model.function.span, placed, help
        )


def element(access: Access, point: Point) -> str:
    """Such as "`A[3, 0]`"."""
    indices = access.views[0].indices if access.views else ()
    if not indices or not all(forms.is_exact(index.text) for index in indices):
        return f"`{access.name}`"
    return f"`{access.name}[{', '.join(str(index.value_at(point)) for index in indices)}]`"


def instance(access: Access, point: Point) -> str:
    """Such as "at threadIdx.x = 1 and k = 3", or nothing outside any loop."""
    scope = access.scope
    axes = scope.launch.names.items() if scope.launch else ()
    values = [f"{tag} = {point.get(name, 0)}" for tag, name in axes if name in scope.ranges]
    values += [
        f"{loop.statement.var.name} = {loop.value.value_at(point)}"
        for loop in scope.loops
        if not isinstance(loop.statement, tir.While)
    ]
    return f" at {series(values)}" if values else ""
