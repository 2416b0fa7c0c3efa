"""A function as a graph that can be edited."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from relaxscript.builder.incremental import IncrementalBuilder
from relaxscript.diagnostics import Error, fault, suggest
from relaxscript.ir import (
    ANY,
    Apply,
    Binding,
    Call,
    Comments,
    Expr,
    Function,
    GetItem,
    If,
    MatchCast,
    PrimType,
    TensorType,
    Tuple,
    Type,
    Var,
    const,
    scalar,
)
from relaxscript.ir.text import describe
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.ops.calling import is_impure
from relaxscript.ops.kinds import to_expr
from relaxscript.transform.graph.checking import Checker
from relaxscript.transform.graph.loading import Loader
from relaxscript.transform.graph.replay import Replay
from relaxscript.transform.graph.steps import GONE, Kind, Site, State, Step, Steps, Value
from relaxscript.transform.graph.substitution import substitute

# A binding, or its variable.
Place = Var | Binding


class Graph:
    """The bindings of a function, with those of its branches and local functions, and who uses what.

    Each edit re-infers the types that follow from it. One that breaks typing or scoping raises `Error`
    and changes nothing. A variable whose type changes becomes a new `Var`, for which the old one still
    stands in every method. The function that was given is never changed.
    """

    def __init__(self, function: Function) -> None:
        if not isinstance(function, Function):
            message = f"expected a Relax function, found {type(function).__name__}"
            raise fault("bad-argument", message, help='pick one from a module, as in module["main"]')
        self._steps, builder = Steps(), IncrementalBuilder(function)
        self._checker, self._replay = Checker(self._steps, builder), Replay(self._steps, builder)
        loader = Loader(self._steps)
        with builder.assuming_sizes():
            self._root = loader.region(function.body, None, function)
        loader.pin_outputs()
        for state in (step.state for step in loader.added):
            if state.var and state.value and state.var.ty is ANY:
                builder.remember(state.var, state.value)

    def function(self) -> Function:
        """The function as it now stands, checked from end to end."""
        if self._steps.undo is not None:
            raise fault("misplaced", "function() cannot be called inside `with graph.batch():`")
        return self._replay.function(self._root)

    @property
    def params(self) -> list[Var]:
        return [step.state.var for step in self._root.parameters if step.state.var]

    @property
    def result(self) -> Expr:
        """What the function returns. It can be assigned."""
        assert self._root.result.state.value is not None
        return self._root.result.state.value

    @result.setter
    def result(self, value: Any) -> None:
        step = self._root.result
        with self._editing(step):
            self._change(step, step.state._replace(value=self._leaf(self._expr(value), Site.before(step))))

    def bindings(self) -> list[Binding]:
        """All of them in order. Those in a branch or a local function precede the one that holds them."""
        steps = self._root.enter.until(self._root.result)
        return [self._binding(step) for step in steps if step.state.kind is Kind.BINDING]

    def __contains__(self, var: object) -> bool:
        value = self._steps.values.get(var) if isinstance(var, Var) else None
        return bool(value and value.definers)

    def __getitem__(self, key: str | Place) -> Var:
        """A variable as it is now, with its current type. Of several with one name, the last."""
        if not isinstance(key, str):
            return self._value(key).var
        steps = self._root.enter.until(self._root.result)
        named = {var.name: var for step in steps for var in step.state.defines}
        if key not in named:
            raise fault("undefined-variable", f"the graph has no variable `{key}`", help=suggest(key, named))
        return named[key]

    __iter__ = None  # Python would otherwise ask for items by number.

    def producer(self, var: Place) -> Binding | None:
        """The binding that defines a variable or a dimension; None if a parameter does."""
        step = self._definer(var)
        return self._binding(step) if step.state.kind is Kind.BINDING else None

    def users(self, var: Place) -> list[Binding]:
        """The bindings that mention a variable, even if only in a type, in order.

        What a branch or a local function gives is used by the binding that holds it.
        """
        users = self._value(var).users
        holders = {step if step.state.kind is Kind.BINDING else step.region.owner for step in users}
        return [self._binding(step) for step in sorted(filter(None, holders), key=_order)]

    def is_used(self, var: Place) -> bool:
        """Whether another binding, a parameter's type or a result mentions it."""
        own = self._definer(var)
        return any(not own.first.order <= step.order <= own.order for step in self._value(var).users)

    def is_visible(self, var: Place, at: Place) -> bool:
        """Whether the binding `at` may use the variable."""
        return self._steps.in_scope(self._value(var), self._step(at))

    def data(self, var: Place) -> dict[Any, Any]:
        """A pass's own notes on a value. They follow it through changes of type, and are never printed."""
        value = self._value(var)
        if value.data is None:
            value.data = {}
        return value.data

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Edits that are checked together when the block ends, and undone together if it fails."""
        steps = self._steps
        outermost = steps.undo is None
        undo = steps.undo = [] if steps.undo is None else steps.undo
        mark = len(undo)
        try:
            yield
            if outermost:
                self._checker.settle()
        except BaseException:
            steps.undo = None
            while len(undo) > mark:
                undo.pop()()
            raise
        finally:
            steps.undo = None if outermost else undo
            if outermost:
                steps.dirty = {}

    def insert(
        self,
        value: Any,
        name: str = "",
        *,
        before: Place | None = None,
        after: Place | None = None,
        annotation: Type | None = None,
    ) -> Var:
        """Bind an expression, and whatever is nested in it, to a new variable.

        Without a place it follows the last of its operands, or, if it has effects, precedes the return.
        """
        if before is not None and after is not None:
            raise fault("bad-argument", "expected `before` or `after`, found both")
        expr = self._expr(value)
        if before is not None:
            site = Site.before(self._step(before, "insert before"))
        else:
            site = self._earliest(expr) if after is None else Site.after(self._definer(after))
        with self._editing(site.like):
            var = self._insert(expr, name, annotation, site)
        return self[var]

    def rebind(self, var: Place, value: Any, annotation: Type | None = None) -> Var:
        """Give a binding another value. It keeps its name, its comments and its users."""
        step = self._step(var, "rebind")
        with self._editing(step):
            *nested, last = self._checker.flattened(self._expr(value, self[var]), "", annotation, step)
            self._load(nested, Site.before(step))
            self._clear_regions(step)
            regions: Any = ()
            if isinstance(last.value, If | Function):
                loader = Loader(self._steps, step.previous)
                regions = loader.regions(self._require_unused(last.value), step)
                self._steps.dirty |= dict.fromkeys(loader.added)
            stated = (
                self._checker.unless_inferred(annotation, last.value) if annotation else step.state.annotation
            )
            state = step.state._replace(value=last.value, regions=regions)
            self._change(step, state._replace(annotation=None if regions else stated))
        return self[var]

    def replace_input(self, user: Place, old: Var, new: Any) -> None:
        """Make one binding use `new` wherever it uses `old`."""
        step, value = self._step(user, "replace an input of"), self._value(old)
        parts = [step, *(region.result for region in step.state.regions)]
        with self._editing(step):
            users = [part for part in parts if part in value.users]
            if not users:
                raise fault("bad-argument", f"`{self[user].name}` does not use `{value.var.name}`")
            self._redirect(users, value, self._leaf(self._expr(new, old), Site.before(step)))

    def replace(self, old: Place, new: Any) -> None:
        """Use `new` in place of `old` everywhere, results and types included, except to compute `new`.

        A `Var` that is new to the graph takes over the parameter or the binding itself, with its name and
        its type.
        """
        value, definer = self._value(old), self._definer(old)
        with self._editing(definer):
            expr = self._expr(new, value.var)
            if isinstance(expr, Var) and expr not in self._steps.values and (step := value.step):
                state = step.state
                stated = (
                    None
                    if state.regions or not state.value
                    else self._checker.unless_inferred(expr.ty, state.value)
                )
                self._change(step, state._replace(var=expr, annotation=stated))
                return
            leaf = self._leaf(expr, self._earliest(expr, definer))
            sources = self._sources(leaf, definer) if value.step else set()
            self._redirect([step for step in value.users if step not in sources], value, leaf)

    def remove(self, var: Place) -> None:
        """Remove a binding or a parameter that nothing uses. Its comments move to the next line."""
        step = self._step(var)
        with self._editing(step):
            first = step.first
            self._clear_regions(step)
            comments = step.state.comments
            self._steps.set(step, GONE)
            self._steps.set(first, _removed(comments, first.state.comments))

    def comment(self, var: Place, comments: Comments | None) -> None:
        """Set the comments of a binding or a parameter, which `Binding.comments` gives."""
        step = self._step(var)
        with self._editing(step):
            for line in (*comments.above, comments.beside or "#") if comments else ():
                if not line.startswith("#") or "\n" in line or "\r" in line:
                    raise fault("bad-argument", f"expected one line that starts with #, found {line!r}")
            self._steps.set(step, step.state._replace(comments=comments))

    @contextmanager
    def _editing(self, step: Step) -> Iterator[None]:
        try:
            with self.batch():
                yield
        except Error as error:
            raise error.at(step.span) from None

    def _value(self, place: Place) -> Value:
        var = place.var if isinstance(place, Binding) else place
        if not isinstance(var, Var):
            raise fault("bad-argument", f"expected a variable or a binding, found {describe(var)}")
        if var not in self:
            message = f"`{var.name}` is not defined in this graph, or has been removed"
            raise fault("undefined-variable", message, var.span)
        return self._steps.values[var]

    def _definer(self, place: Place) -> Step:
        value = self._value(place)
        return value.step or min(value.definers, key=_order)

    def _step(self, place: Place, action: str | None = None) -> Step:
        """The step that defines a variable. If an `action` is named, a parameter is refused."""
        value = self._value(place)
        step, var = value.step, value.var
        if step is None:
            message = f"`{var.name}` is a dimension, and has no binding"
            raise fault("bad-argument", message, self._definer(var).span)
        if action and step.state.kind is Kind.PARAM:
            raise fault("bad-argument", f"cannot {action} `{var.name}`, which is a parameter", step.span)
        return step

    def _binding(self, step: Step) -> Binding:
        step.binding = step.binding or self._replay.binding(step)
        return step.binding

    def _expr(self, value: Any, like: Var | None = None) -> Expr:
        """A number takes the kind and the dtype of the variable whose place it takes."""
        ty = like.ty if like and type(value) in (bool, int, float) else None
        if isinstance(ty, PrimType):
            return scalar.literal(value, ty.dtype)
        if isinstance(ty, TensorType):
            return const(value, ty.dtype)
        expr = const(value) if hasattr(value, "__array__") else to_expr(value)
        return substitute(expr, self._checker.renamed(variables_in(expr)))  # type: ignore[no-any-return]

    def _earliest(self, expr: Expr, *also: Step) -> Site:
        """Where an expression goes by default: after what it uses, and after these steps."""
        if is_impure(expr) and not also:
            return Site.before(self._root.result)
        definers = (self._definer(var) for var in variables_in(expr) if var in self)
        last = max((*definers, *also), key=_order, default=self._root.start)
        return Site.after(last.block if last.block and isinstance(expr, If) else last)

    def _change(self, step: Step, state: State) -> None:
        self._steps.set(step, state)
        self._steps.dirty[step] = None

    def _insert(self, expr: Expr, name: str, annotation: Type | None, site: Site) -> Var:
        name = name or ("lv" if site.like.block else "gv")
        bindings = self._checker.flattened(expr, name, annotation, site.like)
        self._load(bindings, site)
        return bindings[-1].var

    def _load(self, bindings: list[Binding], site: Site) -> None:
        loader, like = Loader(self._steps, site.previous), site.like
        for binding in bindings:
            self._require_unused(binding.value)
            loader.binding(binding, Step(like.region, like.block, like.span))
        self._steps.dirty |= dict.fromkeys(loader.added)

    def _require_unused(self, value: Expr) -> Expr:
        """A body can join the graph only once, or its variables would be defined twice."""
        for node in walk(value) if isinstance(value, If | Function) else ():
            params = node.params if isinstance(node, Function) else ()
            for var in (node.var,) if isinstance(node, Binding) else params:
                if var in self:
                    raise fault("duplicate-name", f"`{var.name}` is already defined in this graph", var.span)
        return value

    def _leaf(self, expr: Expr, site: Site) -> Expr:
        """The expression as an operand, with what it computes bound at the site."""
        if isinstance(expr, Call | Apply | GetItem | MatchCast | If | Function):
            return self._insert(expr, "", None, site)
        if not isinstance(expr, Tuple):
            return expr
        *nested, last = self._checker.flattened(expr, "", None, site.like)
        self._load(nested, site)
        return last.value

    def _redirect(self, users: list[Step], old: Value, leaf: Expr) -> None:
        for step in users:
            names = (var for var in step.state.operands if self._steps.values[var] is old)
            self._checker.substitute(step, dict.fromkeys(names, leaf))
            self._steps.dirty[step] = None

    def _sources(self, leaf: Expr, since: Step) -> set[Step]:
        """The steps after `since` from which a leaf is computed."""
        found: set[Step] = set()
        pending = [self._steps.values[var] for var in variables_in(leaf) if var in self]
        while pending:
            step = pending.pop().step
            if step and step.order > since.order and step not in found:
                parts = set(step.first.until(step))
                found |= parts
                pending += (value for part in parts for value in part.uses)
        return found

    def _clear_regions(self, owner: Step) -> None:
        for step in list(owner.first.until(owner))[:-1]:
            function, holder = step.region.function, step.region.owner
            value = holder and holder.state.value
            header: list[Comments | None] = []
            if step.state.kind is Kind.ENTER and function:
                header = [lines for key, lines in function.comments.items() if isinstance(key, str)]
            elif (
                step.state.kind is Kind.ENTER
                and isinstance(value, If)
                and holder
                and step is not holder.first
            ):
                header = [value.else_comments]
            self._steps.set(step, _removed(*header, step.state.comments))


def _order(step: Step) -> int:
    return step.order


def _removed(*comments: Comments | None) -> State:
    """A removed step. Its comments go above the next line: beside it, they would seem to be about it."""
    lines = tuple(line for part in comments if part for line in (*part.above, part.beside) if line)
    return State(Kind.GONE, comments=Comments(lines) if lines else None)
