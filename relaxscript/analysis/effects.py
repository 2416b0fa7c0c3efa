"""What a binding, a Relax function or a kernel writes and aliases, through all the calls that it makes.

    effects = Effects(module)
    effects.summary(module["main"]).writes       # {1: Writer.IN_PLACE}
    effects.aliases(module["kernel"]).origins(buffer)
    effects.of_value(binding.value).writes       # [(variables, writer), ...]

Each function gets an alias graph, in which a call stands for its callee's `Summary`. Summaries start empty
and grow until none changes, which settles recursion.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from relaxscript.analysis.aliases import NO_EFFECTS, Aliases, Summary, Writer
from relaxscript.analysis.call_graph import CallGraph, all_bindings, leaves, relax_functions, without_cast
from relaxscript.ir import (
    ANY,
    Apply,
    Call,
    Expr,
    ExternFunc,
    Function,
    FuncType,
    GetItem,
    GlobalVar,
    If,
    MatchCast,
    Module,
    PrimType,
    ShapeType,
    Tuple,
    TupleType,
    Var,
    subtyping,
)
from relaxscript.ir.node import Variable
from relaxscript.ir.subtyping import Fit
from relaxscript.ir.traversal import variables_in
from relaxscript.ops import op_of
from relaxscript.ops.calling import CallSite, call_site, is_impure
from relaxscript.ops.traits import Sharing

if TYPE_CHECKING:
    from relaxscript.ir.tir import PrimFunc

__all__ = ["Aliases", "Effects", "Summary", "ValueEffects", "Writer"]

_Summaries = Callable[[Any], Summary]


class ValueEffects(NamedTuple):
    """The effects of one binding's value."""

    # The variables whose memory it may use.
    sources: Sequence[Variable]
    # The variables that it may write to, by writer. A callee that writes only to its own memory has none.
    writes: Sequence[tuple[Sequence[Variable], Writer]] = ()

    def written(self) -> dict[Any, Writer]:
        """Each variable that it may write to, in order, with all the kinds of writer that may do so."""
        found: dict[Variable, Writer] = {}
        for variables, writer in self.writes:
            found |= {var: found.get(var, Writer.NONE) | writer for var in variables}
        return found


_NEW = ValueEffects(())
# Stands for all memory that host functions hold. What one returns may be part of it.
_HOST_MEMORY = Var("host", ANY)


class Effects:
    """Each answer is worked out when it is first asked for. Several threads may ask.

    views_share: whether a reshape, or an op that only marks a tensor, uses its operand's memory, as it does
        once compiled. The interpreter says no, since it copies where sharing would show.
    hosts: what some host functions do, by their symbols. Any other may write to and keep all that it gets.
    """

    def __init__(
        self, module: Module, views_share: bool = True, hosts: Mapping[str, Summary] | None = None
    ) -> None:
        self.module, self.hosts = module, hosts or {}
        self.calls = CallGraph(module)
        self._shared = (Sharing.ALIAS, Sharing.IDENTITY, Sharing.RESHAPE) if views_share else (Sharing.ALIAS,)
        self._solved: dict[Any, tuple[Aliases, Summary]] = {}
        self._overwritten: dict[tuple[Writer, bool], frozenset[Variable]] = {}

    def aliases(self, function: Function | PrimFunc) -> Aliases:
        """The alias graph of a function, with its branches and local functions."""
        return self._solve(function)[0]

    def summary(self, function: Function | PrimFunc) -> Summary:
        return self._solve(function)[1]

    def of_value(self, value: Expr) -> ValueEffects:
        """The bindings in a branch or a local function have effects of their own, which are not included."""
        return self._of_value(value, self.summary)

    def must_run(self, value: Expr) -> bool:
        """Whether a binding of this value matters even if nothing uses it."""
        if isinstance(value, If):
            bodies = value.then, value.otherwise
            return any(self.must_run(binding.value) for body in bodies for binding in body.bindings)
        if isinstance(value, MatchCast):
            return subtyping.fit(value.ty, value.value.ty) is not Fit.ALWAYS or self.must_run(value.value)
        return is_impure(value) or any(writer & Writer.DECLARED for _, writer in self.of_value(value).writes)

    def overwritten(self, by: Writer = Writer.DECLARED, inputs_overlap: bool = False) -> frozenset[Variable]:
        """The variables of all Relax functions whose elements may change after they are bound.

        With `inputs_overlap`, a caller may pass the same array for several parameters.
        """
        key = by, inputs_overlap
        if key not in self._overwritten:
            self._overwritten[key] = frozenset(self._find_overwritten(by, inputs_overlap))
        return self._overwritten[key]

    def _find_overwritten(self, by: Writer, inputs_overlap: bool) -> set[Variable]:
        if not any(self.summary(function).writers & by for function in self._relax_functions):
            return set()
        graph = self._whole_module
        origins = graph.written(by)
        if inputs_overlap:
            declared = graph.written(by & Writer.DECLARED)
            for function in self._relax_functions:
                if not declared.isdisjoint(function.params):
                    origins.update(function.params)
        return graph.sharers(origins)

    def _solve(self, root: Function | PrimFunc) -> tuple[Aliases, Summary]:
        if root in self._solved:
            return self._solved[root]
        found: dict[Any, tuple[Aliases, Summary]] = {}
        callers: dict[Any, set[Any]] = {root: set()}
        # A queue without repeats, so that a caller waits for all of its callees.
        pending: dict[Any, None] = {root: None}

        def summary_so_far(callee: Any) -> Summary:
            if callee in self._solved:
                return self._solved[callee][1]
            # Kernels do not call back into Relax, so solving them at once spares the caller a second scan.
            if isinstance(root, Function) and not isinstance(callee, Function):
                return self.summary(callee)
            if callee not in callers:
                pending[callee] = None
            callers.setdefault(callee, set()).add(function)
            return found[callee][1] if callee in found else NO_EFFECTS

        while pending:
            del pending[function := next(iter(pending))]
            before = found[function][1] if function in found else NO_EFFECTS
            found[function] = self._scan(function, summary_so_far)
            if found[function][1] != before:
                pending.update(dict.fromkeys(callers[function]))
        # Only final answers are published, so another thread never reads a partial one.
        self._solved.update(found)
        return found[root]

    def _scan(self, function: Function | PrimFunc, summaries: _Summaries) -> tuple[Aliases, Summary]:
        if not isinstance(function, Function):
            from relaxscript.analysis.kernel_aliases import kernel_aliases

            return kernel_aliases(function, lambda name: (f := self.calls.target(name)) and summaries(f))
        aliases = Aliases()
        tuples: dict[Expr, Tuple] = {}
        for binding in all_bindings(function.body):
            var, value = binding.var, without_cast(binding.value)
            if type(value) is GetItem and value.source in tuples:
                value = tuples[value.source].fields[value.index]
            if type(value) is Tuple or value in tuples:
                tuples[var] = value if type(value) is Tuple else tuples[value]
            if (effects := self._of_value(value, summaries)) is not _NEW:
                aliases.link(var, effects.sources)
                for variables, writer in effects.writes:
                    aliases.write(variables, writer)
        return aliases, aliases.summary(function.params, _holders(function.body.result))

    def _of_value(self, value: Expr, summaries: _Summaries) -> ValueEffects:
        if type(value) is Call and not (op := op_of(value)).calls:
            if op.sharing not in self._shared:
                return _NEW
            tuples = (arg for arg in value.args[1:] if arg and isinstance(arg.ty, TupleType))
            return ValueEffects(_holders(value.args[0], *tuples))
        if site := call_site(value):
            return self._of_call(site, is_impure(value), summaries)
        if isinstance(value, MatchCast):
            return self._of_value(value.value, summaries)
        if isinstance(value, If):
            return ValueEffects(_holders(value.then.result, value.otherwise.result))
        if isinstance(value, Function):
            return ValueEffects(_holders(*variables_in(value.body)))
        return ValueEffects(_holders(value.source if isinstance(value, GetItem) else value))

    def _of_call(self, site: CallSite, impure: bool, summaries: _Summaries) -> ValueEffects:
        target = self.calls.target(site.callee)
        sources = _holders(*map(site.argument, site.in_place))
        writes = [(sources.copy(), Writer.IN_PLACE)] if site.in_place else []
        known = self.hosts.get(self.calls.symbol(site.callee) or "") if self.hosts and not target else None
        # Under destination-passing style a kernel works on copies of the arguments that it writes to.
        if known or (target and (isinstance(target, Function) or not site.outputs)):
            summary = known or summaries(target)
            sources += _holders(*map(site.argument, summary.returns))
            writes += [([], summary.writers)] if summary.writers else []
            writes += [(_holders(site.argument(i)), writer) for i, writer in summary.writes.items()]
        # A host function that is given under a kernel's symbol is called in its place.
        if not known and (not target or self.calls.symbol(site.callee) is not None):
            passed = _holders(site.callee, site.args)
            sources += [_HOST_MEMORY] if site.outputs else [_HOST_MEMORY, *passed]
            writes += [
                (passed, Writer.HOST if impure else Writer.PURE_HOST),
                ([_HOST_MEMORY], Writer.PURE_HOST),
            ]
            if isinstance(site.callee, Var) or any(map(_may_be_function, leaves(site.args))):
                writers = self._indirect_writers(summaries)
                writes += [(passed, writers)] if writers else []
        return ValueEffects(sources, writes)

    def _indirect_writers(self, summaries: _Summaries) -> Writer:
        """What a call may run when its callee is known only at run time."""
        writers = Writer.NONE
        for function in self._function_values:
            writers |= summaries(function).writers
        # If a kernel may be the callee, the write is not certainly an in-place one, so the caller's arrays
        # stay protected.
        return writers & ~Writer.IN_PLACE if Writer.KERNEL in writers else writers

    @cached_property
    def _relax_functions(self) -> list[Function]:
        return list(relax_functions(self.module).values())

    @cached_property
    def _function_values(self) -> list[Any]:
        """The functions that are used as values: local ones, and global ones other than as a callee."""
        found: dict[Any, None] = {}
        for function in self._relax_functions:
            values = [without_cast(binding.value) for binding in all_bindings(function.body)]
            for value in (function, *values):
                if isinstance(value, Function) and value is not function:
                    found[value] = None
                for leaf in leaves(*_operands(value)):
                    if isinstance(leaf, GlobalVar | ExternFunc) and (target := self.calls.target(leaf)):
                        found[target] = None
        return list(found)

    @cached_property
    def _whole_module(self) -> Aliases:
        """The graphs of all Relax functions, with parameters tied to arguments and results to calls."""
        graph = Aliases()
        # All that is passed to a callee which is known only at run time, and all that one returns.
        passed, returned = Var("passed", ANY), Var("returned", ANY)
        for function in self._function_values:
            if isinstance(function, Function):
                graph.link(returned, _holders(function.body.result))
                for param in function.params:
                    graph.link(param, [passed])
        for function in self._relax_functions:
            aliases = self.aliases(function)
            for var, sources in aliases.sources.items():
                graph.link(var, sources)
            for writer, variables in aliases.targets.items():
                graph.write(variables, writer)
            for binding in all_bindings(function.body):
                site = call_site(without_cast(binding.value))
                target = site and self.calls.target(site.callee)
                if site and isinstance(target, Function):
                    graph.link(binding.var, _holders(target.body.result))
                    for position, param in enumerate(target.params):
                        graph.link(param, _holders(site.argument(position)))
                elif site and not target and self._function_values:
                    graph.link(binding.var, [returned])
                    graph.link(passed, _holders(site.callee, site.args))
        return graph


def _holders(*values: Expr | None) -> list[Variable]:
    """The variables in these leaves that can hold memory, which a scalar or a shape cannot."""
    return [
        leaf
        for leaf in leaves(*values)
        if isinstance(leaf, Var) and not isinstance(leaf.ty, PrimType | ShapeType)
    ]


def _operands(value: Expr) -> Sequence[Expr | None]:
    """The leaves that a value uses, apart from a callee."""
    if site := call_site(value):
        return [site.args]
    if isinstance(value, If):
        return [value.then.result, value.otherwise.result]
    if isinstance(value, Function):
        return [value.body.result]
    if isinstance(value, GetItem):
        return [value.source]
    return value.args if isinstance(value, Call | Apply) else [value]


def _may_be_function(leaf: Expr | None) -> bool:
    if not isinstance(leaf, Var | GlobalVar | ExternFunc):
        return False
    return leaf.ty is ANY or isinstance(leaf.ty, FuncType)
