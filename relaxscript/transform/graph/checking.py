"""Re-infers and checks the steps that an edit has touched, each in a builder of its own."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from heapq import heappop, heappush
from typing import Any

from relaxscript.builder.function import FunctionBuilder
from relaxscript.builder.typer import Typer
from relaxscript.diagnostics import Error, fault
from relaxscript.ir import ANY, Binding, Body, Expr, Function, FuncType, If, SymVar, Tuple, Type, Var
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.ops.calling import is_impure
from relaxscript.transform.graph.steps import Kind, State, Step, Steps, Value
from relaxscript.transform.graph.substitution import same_type, substitute

_NOTHING = Tuple(())


class Checker:
    def __init__(self, steps: Steps, typer: Typer) -> None:
        self.steps, self.typer = steps, typer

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
                    self.steps.set(step, self._checked(step))
                except Error as error:
                    raise error.at(getattr(step.state.value, "span", None) or step.span) from None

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
        value = self.typer.typed(value, step.span)
        builder = FunctionBuilder(self.typer)
        types = [node.ty for node in walk(value) if isinstance(node, Expr)]
        builder.visible.update(variables_in((value, annotation, types)))
        if step.block:
            builder.begin_dataflow()
        builder.emit(value, name, annotation, step.span)
        return list(builder.end_body(_NOTHING).bindings)

    def _checked(self, step: Step) -> State:
        state: Any = step.state
        builder = FunctionBuilder(self.typer)
        operands = state.operands
        builder.visible.update(var for var in operands if self._in_scope(var, step))
        for var in state.defines[1:]:
            # Standing alone in a type does not define a scalar that has a binding.
            bound = self.steps.values[var].step
            if bound and bound.state.kind is Kind.BINDING and bound.order > step.order:
                raise fault("undefined-variable", f"`{var.name}` is not in scope here")
        if state.kind is Kind.PARAM:
            builder.visible.difference_update(state.defines)
            builder.visible.add(state.var)
            builder.declare([state.var])
            return step.state
        if state.kind is Kind.RESULT:
            return self._result(step, builder)
        if step.block:
            builder.begin_dataflow()
        value = state.value
        if isinstance(value, Function):
            return step.state._replace(var=_retyped(state.var, self._function_type(step, value)))
        if isinstance(value, If):
            then, otherwise = (Body((), region.result.state.value) for region in state.regions)
            self._reveal(builder, step, then.result.ty, otherwise.result.ty)
            condition = builder.condition(value.condition)
            value = replace(value, ty=builder.choice(condition, then, otherwise).ty)
        else:
            value = self.typer.typed(value, step.span)
            self._reveal(builder, step, value.ty)
        ty = builder.emit(value, state.var.name, state.annotation).ty
        if is_impure(value):
            self._finish(builder, step, builder.end_body(_NOTHING))
        var = _retyped(state.var, ty)
        if ty is ANY:
            self._remember(var, value, self.steps.values[state.var])
        return step.state._replace(var=var, value=value)

    def _remember(self, var: Var, value: Expr, record: Value) -> None:
        """Some type rules look through a binding, so its users depend on its value as well as its type."""
        stand_ins = self.typer.stand_ins
        old = stand_ins.pop(var, var)
        self.typer.remember(var, value)
        if stand_ins.get(var, var) is not old and self.steps.undo is not None:
            self.steps.undo.append(partial(stand_ins.update, {var: old}))
            self.steps.dirty |= record.users

    def _in_scope(self, var: Var, step: Step) -> bool:
        value = self.steps.values[var]
        if not value.definers and not isinstance(var, SymVar):
            message = f"`{var.name}` is used here, but is not defined in this graph, or has been removed"
            raise fault("undefined-variable", message, labels=[(var.span, "it was defined here")])
        return self.steps.in_scope(value, step)

    def _reveal(self, builder: FunctionBuilder, step: Step, *types: Type) -> None:
        """Let an inferred type keep those of its variables that are visible without a new output."""
        for var in (var for ty in types for var in ty.variables):
            value = self.steps.values.get(var)
            if value and value.var is var and self.steps.in_scope(value, step):
                source = next(iter(value.definers))
                behind = source.state.var is var and source.block and source.block.order < step.order
                if not behind or self.steps.is_output(source):
                    builder.visible.add(var)

    def _result(self, step: Step, builder: FunctionBuilder) -> State:
        state, region = step.state, step.region
        body = Body((), builder.leaf(state.value), span=step.span)
        if state.returns is None:
            return state
        # Its own calls were typed by the return type, which would otherwise chase itself.
        fixed = self.steps.is_recursive(region.owner)
        declared = state.annotation or (state.returns if fixed else None)
        builder.params = tuple(param.state.var for param in region.parameters if param.state.var)
        builder.visible.clear()
        self._reveal(builder, region.start, body.result.ty, declared or body.result.ty)
        returns = self._finish(builder, step, body, returns=declared, narrow=not fixed).ret
        return state if same_type(returns, state.returns) else state._replace(returns=returns)

    def _function_type(self, step: Step, function: Function) -> Type:
        (region,) = step.state.regions
        params = tuple(param.state.var.ty for param in region.parameters if param.state.var)
        old = step.state.var and step.state.var.ty
        if isinstance(old, FuncType) and old.params == params and self.steps.is_recursive(step):
            return old
        return FuncType(params, region.result.state.returns, function.pure)

    def _finish(self, builder: FunctionBuilder, step: Step, body: Body, **options: Any) -> Function:
        old = next(region.function for region in step.region.outwards if region.function)
        return builder.finish(body, name=old.name, attrs=old.attrs, pure=old.pure, span=old.span, **options)


def _retyped(var: Var, ty: Type) -> Var:
    unchanged = same_type(var.ty, ty) and set(var.ty.variables) == set(ty.variables)
    return var if unchanged else Var(var.name, ty, var.span)
