"""Re-infers and checks the steps that an edit has touched."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from heapq import heappop, heappush
from typing import Any

from relaxscript.builder.incremental import IncrementalBuilder
from relaxscript.diagnostics import Error, fault
from relaxscript.ir import ANY, Binding, Body, Expr, Function, FuncType, If, SymVar, Type, Var
from relaxscript.transform.graph.steps import Kind, State, Step, Steps
from relaxscript.transform.graph.substitution import same_type, substitute


class Checker:
    def __init__(self, steps: Steps, builder: IncrementalBuilder) -> None:
        self.steps, self.builder = steps, builder

    def settle(self) -> None:
        """Check the marked steps from first to last. A type that changes marks the steps that use it."""
        queue: list[tuple[int, Step]] = []
        queued: set[Step] = set()
        while self.steps.dirty or queue:
            marked, self.steps.dirty = self.steps.dirty, {}
            for step in marked:
                if step not in queued:
                    heappush(queue, (step.order, step))
                    queued.add(step)
            step = heappop(queue)[1]
            queued.remove(step)
            if step.state.kind in (Kind.PARAM, Kind.BINDING, Kind.RESULT):
                self._name_statements(step)
                self.substitute(step, self.renamed(step.state.operands))
                try:
                    with self.builder.assuming_sizes():
                        self.steps.set(step, self._checked(step))
                except Error as error:
                    raise error.at(getattr(step.state.value, "span", None) or step.span) from None

    def unless_inferred(self, annotation: Type, value: Expr) -> Type | None:
        """The annotation, or None if it says only what is inferred."""
        with self.builder.assuming_sizes():
            return None if same_type(annotation, value.ty) else annotation

    def _name_statements(self, user: Step) -> None:
        """A call that stood as a statement needs a name once its value is used."""
        for value in user.uses:
            if not value.var.name and (step := value.step):
                self.steps.set(step, step.state._replace(var=Var("_", value.var.ty, value.var.span)))

    def renamed(self, variables: Iterable[Var]) -> dict[Var, Expr]:
        values = self.steps.values
        return {var: values[var].var for var in variables if var in values and values[var].var is not var}

    def substitute(self, step: Step, leaves: dict[Var, Expr]) -> None:
        if not leaves:
            return
        state = step.state
        var, value = state.var, state.value
        try:
            if state.kind is Kind.PARAM and var:
                var = _retyped(var, substitute(var.ty, leaves))
            elif isinstance(value, If):
                value = replace(value, condition=substitute(value.condition, leaves))
            elif not isinstance(value, Function):
                value = substitute(value, leaves)
            annotation = substitute(state.annotation, leaves)
        except Error as error:
            raise error.at(step.span) from None
        self.steps.set(step, state._replace(var=var, value=value, annotation=annotation))

    def flattened(self, value: Expr, name: str, annotation: Type | None, step: Step) -> list[Binding]:
        """The bindings that compute a new expression; the last has its value. Scopes are checked later."""
        return self.builder.flattened(value, name, annotation, step.span, bool(step.block))

    def _checked(self, step: Step) -> State:
        state: Any = step.state
        scope = [var for var in state.operands if self._in_scope(var, step)]
        for var in state.defines[1:]:
            # A scalar that has a binding is defined there, and not by its appearance in a type.
            bound = self.steps.values[var].step
            if bound and bound.state.kind is Kind.BINDING and bound.order > step.order:
                raise fault("undefined-variable", f"`{var.name}` is not in scope here")
        if state.kind is Kind.PARAM:
            self.builder.check_parameter(state.var, scope)
            return step.state
        if state.kind is Kind.RESULT:
            self.builder.check_leaf(state.value, scope)
            return self._with_return_type(step, state.value)
        value, dataflow = state.value, bool(step.block)
        if isinstance(value, Function):
            return step.state._replace(var=_retyped(state.var, self._function_type(step, value)))
        if isinstance(value, If):
            results = [region.result.state.value for region in state.regions]
            scope += self._visible_in(step, *(result.ty for result in results))
            value = self.builder.typed_branch(value, results, scope, dataflow)
        else:
            value = self.builder.typed(value, step.span)
            scope += self._visible_in(step, value.ty)
        function = _enclosing_function(step)
        ty = self.builder.binding_type(function, state.var.name, value, state.annotation, scope, dataflow)
        var = _retyped(state.var, ty)
        # Some type rules look through a binding, so its users depend on its value as well as its type.
        if ty is ANY and (undo := self.builder.remember(var, value)) and self.steps.undo is not None:
            self.steps.undo.append(undo)
            self.steps.dirty |= self.steps.values[state.var].users
        return step.state._replace(var=var, value=value)

    def _in_scope(self, var: Var, step: Step) -> bool:
        value = self.steps.values[var]
        if not value.definers and not isinstance(var, SymVar):
            message = f"`{var.name}` is used here, but is not defined in this graph, or has been removed"
            raise fault("undefined-variable", message, labels=[(var.span, "it was defined here")])
        return self.steps.in_scope(value, step)

    def _visible_in(self, step: Step, *types: Type) -> Iterator[Var]:
        """The variables of these types that a step sees without adding an output to a dataflow block."""
        for var in (var for ty in types for var in ty.variables):
            value = self.steps.values.get(var)
            if value and value.var is var and self.steps.in_scope(value, step):
                source = next(iter(value.definers))
                in_closed_block = source.state.var is var and source.block and source.block.order < step.order
                if not in_closed_block or self.steps.is_output(source):
                    yield var

    def _with_return_type(self, step: Step, result: Expr) -> State:
        state, region = step.state, step.region
        if state.returns is None:
            return state
        # Keep a recursive function's stated return type, since its own calls depend on it and inference would
        # loop.
        fixed = self.steps.is_recursive(region.owner)
        declared = state.annotation or (state.returns if fixed else None)
        params = [param.state.var for param in region.parameters if param.state.var]
        scope = self._visible_in(region.start, result.ty, declared or result.ty)
        body = Body((), result, span=step.span)
        returns = self.builder.return_type(
            _enclosing_function(step), params, body, declared, scope, not fixed
        )
        return state if same_type(returns, state.returns) else state._replace(returns=returns)

    def _function_type(self, step: Step, function: Function) -> Type:
        (region,) = step.state.regions
        params = tuple(param.state.var.ty for param in region.parameters if param.state.var)
        old = step.state.var and step.state.var.ty
        if isinstance(old, FuncType) and old.params == params and self.steps.is_recursive(step):
            return old
        return FuncType(params, region.result.state.returns, function.pure)


def _enclosing_function(step: Step) -> Function:
    return next(region.function for region in step.region.outwards if region.function)


def _retyped(var: Var, ty: Type) -> Var:
    unchanged = same_type(var.ty, ty) and set(var.ty.variables) == set(ty.variables)
    return var if unchanged else Var(var.name, ty, var.span)
