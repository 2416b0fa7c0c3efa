"""The pass that follows undefined values through a kernel, as MemorySanitizer does through a program.

The shadow of an element is a code. Zero means that nothing has written it, and DEFINED that all is well.
Any other code names the read or the race at which an undefined value arose, and the element there. The
shadow of an operation is the least of its operands' codes, which is the one from earliest in the text.
"""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from relaxscript.diagnostics import Span
from relaxscript.interpreter import undefined
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.tir.algebra import ZERO, apply, number, variable
from relaxscript.interpreter.tir.sanitizer.initialisation import Proof
from relaxscript.interpreter.tir.sanitizer.races import Probes, Races
from relaxscript.interpreter.tir.sanitizer.shadows import (
    Shadows,
    address,
    conditions_of_parts,
    element_name,
    element_number,
    evaluated,
    observing,
)
from relaxscript.interpreter.tir.statements import Allocate, Call, Return, Statement, Store, flatten
from relaxscript.interpreter.tir.terms import Index, Load, Lookup, Loop, Memory, Op, Term, itemsize
from relaxscript.interpreter.undefined import Element, Holes, Origin

DEFINED = 2**63 - 1
_DEFINED = number(DEFINED)
# The low bits of a code are the element, and the high bits the site.
_SITE = 2**40


class Argument(NamedTuple):
    """An array that a kernel was called with."""

    position: int
    name: str
    span: Span | None
    holes: Holes | None
    is_written: bool
    # From an offset in its memory, in bytes, to its element there.
    element_at: Callable[[int], Element | None]


class Explainer:
    """Turns the codes of one call of a kernel into origins."""

    def __init__(self, kernel: str, sites: list["Site"], arguments: dict[Memory, list[Argument]]) -> None:
        self.kernel, self.sites, self.arguments = kernel, list(sites), arguments
        self.call = undefined.running.get()

    def origin(self, code: int) -> Origin:
        site, element = divmod(code, _SITE)
        return self.sites[site - 1](self, element)

    def left_unwritten(self, argument: Argument, element: Element) -> Origin:
        assert argument.holes
        if not argument.holes.new:
            return argument.holes.origin(element)
        message = f"`{self.kernel}` never writes {undefined.name_of(argument.name, element)}"
        return Origin(message, argument.span, ((self.call, "in this call"),))

    def early_read(self, number: int, load: Load, span: Span | None) -> Origin:
        name, source = "", (load.memory.span, "allocated here")
        for argument in self.arguments.get(load.memory, ()):
            element = argument.element_at(number * itemsize(load.dtype))
            if element is None or not argument.holes:
                continue
            if not argument.holes.new:
                return argument.holes.origin(element)
            name = undefined.name_of(argument.name, element)
            source = argument.holes.origin(element).span, "allocated here"
            if not argument.is_written:
                message = f"`{self.kernel}` reads {name}, which nothing has written"
                return Origin(message, self.call or span, (source, (span, "read here")))
        return Origin(f"{name or element_name(load, number)} is read before it is written", span, (source,))


# Explains the element number in a code.
Site = Callable[[Explainer, int], Origin]
explainer: ContextVar[Explainer] = ContextVar("explainer")


def _report(use: str, spans: tuple[Span | None, ...], codes: Array, copies: Array) -> NoReturn:
    raise explainer.get().origin(int(codes[0])).reaching(use, spans[copies[0]])


def _least(codes: Iterable[Term | None]) -> Term | None:
    present = [code for code in dict.fromkeys(codes) if code is not None]
    return reduce(partial(apply, "min"), present) if present else None


class Tracer:
    """Adds the shadow statements to a kernel. A term that is surely defined has None for its shadow."""

    def __init__(
        self, probes: Probes, races: Races, proof: Proof, doubtful: set[Memory], arguments: set[Memory]
    ) -> None:
        """`doubtful` has the memories that may hold unwritten elements when they are read, or at the end."""
        self._probes, self._races, self._proof, self._arguments = probes, races, proof, arguments
        self._doubtful = doubtful
        self.sites: list[Site] = []
        self._tainted = self._find_tainted()
        self.shadows = Shadows(doubtful | self._tainted, probes.units, "int64")

    def _find_tainted(self) -> set[Memory]:
        """The memories into which an undefined value may be stored."""
        statements = self._probes.statements
        tainted = {m for s in statements if isinstance(s.action, Call) for m in s.written}
        tainted.update(m for probe in self._races.of for m in probe.access.statement.written)
        count = -1
        while len(tainted) > count:
            count = len(tainted)
            for statement in statements:
                if any(
                    load.memory in tainted or self._is_unproved(statement, load) for load in statement.reads
                ):
                    tainted |= statement.written
        return tainted

    def _is_unproved(self, statement: Statement, load: Load) -> bool:
        return load.memory in self._doubtful and (statement, load) in self._proof.unproved.get(
            load.memory, ()
        )

    def _code(self, element: Term, *sites: Site) -> Term:
        first = len(self.sites) + 1
        self.sites += sites
        return apply("+", element, number(first * _SITE))

    def _early_read(self, statement: Statement, load: Load) -> Term:
        """The code for reading an unwritten element here."""
        copy, spans = statement.origins
        element = address(load) if load.memory in self._arguments else element_number(load)
        sites = [partial(Explainer.early_read, load=load, span=span) for span in spans]
        return self._code(apply("+", element, copy.times(_SITE)), *sites)

    def _race(self, statement: Statement, load: Load, writes: bool) -> Term | None:
        codes = []
        for probe in self._probes.of.get(statement, ()):
            access = probe.access
            if probe in self._races.of and access.load == load and (access.stored is not None) == writes:
                place = probe.place_in(self._races.with_values)
                row = Lookup(self._races.finder(probe), (probe.iteration, *place))
                code = self._code(row, lambda _, number: self._races.origin(number))
                codes.append(apply("Select", apply("<", row, ZERO), _DEFINED, code))
        return _least(codes)

    def _shadow(self, statement: Statement, term: Term) -> Term | None:
        if not term.memories:
            return None
        if not isinstance(term, Load):
            codes = [self._shadow(statement, part) for part in term.parts]
            return _least(
                apply("Select", condition, code, _DEFINED) if condition and code else code
                for code, condition in zip(codes, conditions_of_parts(term), strict=True)
            )
        unproved = self._is_unproved(statement, term)
        code = _least(self.shadows.items(term)) if unproved or term.memory in self._tainted else None
        race = self._race(statement, term, writes=False)
        if code and unproved:
            code = apply("Select", apply("==", code, ZERO), self._early_read(statement, term), code)
        return _least((race, code))

    def statements(self) -> Iterator[Statement]:
        loops = {loop for statement in self._probes.statements for loop in statement.loops}
        controls = {loop.count or loop.repeat for loop in loops}
        for statement in self._probes.statements:
            action = statement.action
            for use, term, guards in _uses(statement, controls):
                if code := self._shadow(statement, term):
                    copy, spans = statement.origins
                    # What an undefined `T.Select` chooses is undefined, and so uses nothing.
                    choices = (self._shadow(statement, guard) for guard in guards[len(statement.guards) :])
                    chosen = [apply("==", choice, _DEFINED) for choice in choices if choice]
                    conditions = (*guards, *chosen, apply("!=", code, _DEFINED))
                    yield observing(statement, conditions, partial(_report, use, spans), code, copy)
            if isinstance(action, Allocate) and action.memory in self.shadows.of:
                yield from self._allocate(statement, action)
            elif isinstance(action, Store) and action.target.memory in self.shadows.of:
                yield from self._store(statement, action)
            yield self._call(statement, action) if isinstance(action, Call) else statement

    def _allocate(self, statement: Statement, action: Allocate) -> Iterator[Statement]:
        shadow, size = allocation = self.shadows.allocation(action)
        yield replace(statement, action=allocation)
        if action.memory.name is None:
            loop = Loop(size)
            item = Load(shadow, (Index(variable(loop), size, 1),), shadow.dtype, None)
            yield Statement(Store(item, _DEFINED), statement.loops + (loop,) * (size > 1), (), None)

    def _store(self, statement: Statement, action: Store) -> Iterator[Statement]:
        target, items = action.target, self.shadows.items(action.target)
        race = self._race(statement, target, writes=True)
        if not statement.reduction:
            code = _least((self._shadow(statement, action.value), race)) or _DEFINED
            yield from (replace(statement, action=Store(item, code)) for item in items)
            return
        # The shadow of a reduction stays a reduction, if an unwritten target gets its code beforehand.
        if self._is_unproved(statement, target):
            early, guards = self._early_read(statement, target), self._only_first(statement, target)
            for item in items:
                marked = apply("Select", apply("==", item, ZERO), early, item)
                yield replace(statement, action=Store(item, marked), guards=guards)
        term = self._shadow(statement, statement.reduction.term)
        if added := _least((term, self._race(statement, target, writes=False), race)):
            yield from (replace(statement, action=Store(item, apply("min", item, added))) for item in items)

    def _only_first(self, statement: Statement, target: Load) -> tuple[Term, ...]:
        """The guards of a reduction, narrowed to the first step of the loops that change nothing in them."""
        if not (target.is_linear and all(guard.safe for guard in statement.guards)):
            return statement.guards
        used = target.loops.union(*(guard.loops for guard in statement.guards))
        inner = statement.loops[self._proof.depths[target.memory] :]
        return flatten(
            (*(apply("<=", variable(loop), ZERO) for loop in inner if loop not in used), *statement.guards)
        )

    def _call(self, statement: Statement, action: Call) -> Statement:
        """The call, with the shadows of its arrays as further arguments."""
        arrays = [
            arg for arg, view in zip(action.args, action.views, strict=True) if view and isinstance(arg, Load)
        ]
        units = [self.shadows.units[load.memory] for load in arrays]
        call = Call(
            partial(
                _call_with_shadows, action.function, list(zip(arrays, units, strict=True)), statement.span
            ),
            (*action.args, *(self.shadows.items(load)[0] for load in arrays)),
            (*action.views, *[lambda items, offset: items[offset:]] * len(arrays)),
            action.result,
        )
        return replace(statement, action=call)


def _uses(statement: Statement, controls: set[Memory | None]) -> Iterator[tuple[str, Term, tuple[Term, ...]]]:
    """The terms that must be defined: what each is for, and the conditions under which it is used.

    `controls` has the memories that hold the extent or the condition of a loop.
    """
    action, guards = statement.action, statement.guards
    for term, conditions in evaluated(statement):
        if isinstance(term, Load):
            yield from (("an index", part, conditions) for part in term.parts)
        elif isinstance(term, Op) and term.may_fail:
            yield "a divisor or a shift", term.args[-1], conditions
    for position, guard in enumerate(guards):
        yield "a condition", guard, guards[:position]
    if isinstance(action, Store):
        yield from (("an index", part, guards) for part in action.target.parts)
        if action.target.memory in controls:
            yield "the condition of a loop", action.value, guards
    elif isinstance(action, Return):
        yield "the kernel's result", action.value, guards
    elif isinstance(action, Call):
        pairs = zip(action.args, action.views, strict=True)
        yield from (("an argument of a call", arg, guards) for arg, view in pairs if not view)


def _call_with_shadows(
    function: Callable[..., Any], passed: list[tuple[Load, int]], span: Span | None, *args: Any
) -> Any:
    """Hand the callee its arrays' holes as the machine would, and take back those that it leaves."""
    args, shadows = args[: len(args) - len(passed)], args[len(args) - len(passed) :]
    arrays, caller = [arg for arg in args if isinstance(arg, np.ndarray)], explainer.get()
    views = [
        shadow[: array.nbytes // unit].reshape(*array.shape, array.itemsize // unit)
        for array, shadow, (_, unit) in zip(arrays, shadows, passed, strict=True)
    ]
    for array, view, (load, _) in zip(arrays, views, passed, strict=True):
        undefined.mark(array, _holes_of(np.asarray(view.min(-1)), array, load.memory, caller))
    token = undefined.running.set(span)
    try:
        result = function(*args)
    finally:
        undefined.running.reset(token)
    for array, view in zip(arrays, views, strict=True):
        holes = undefined.holes_in(array)
        codes: Any = DEFINED if holes is None else 0
        if holes and not holes.new:
            caller.sites.append(partial(_from_callee, holes, array.shape))
            codes = np.arange(array.size).reshape(array.shape) + len(caller.sites) * _SITE
        if holes and holes.mask is not None:
            codes = np.where(holes.mask, codes, DEFINED)
        view[...] = np.asarray(codes)[..., None]
    return result


def _from_callee(holes: Holes, shape: tuple[int, ...], _: Explainer, number: int) -> Origin:
    return holes.origin(tuple(map(int, np.unravel_index(number, shape))))


def _holes_of(codes: Array, array: Array, memory: Memory, caller: Explainer) -> Holes | None:
    if (codes == DEFINED).all():
        return None
    # Unwritten elements of the caller's own argument keep the origin that they came with.
    earlier = undefined.holes_in(array) if memory in caller.arguments else None

    def origin(element: Element) -> Origin:
        if code := int(codes[element]):
            return caller.origin(code)
        if earlier:
            return earlier.origin(element)
        return Origin(f"nothing writes element {list(element)} of `{memory.name}`", memory.span)

    is_new = not codes.any() and (earlier is None or earlier.new)
    return Holes(codes != DEFINED, origin, is_new)
