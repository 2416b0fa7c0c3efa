"""Turns a function into the list of steps that a graph edits."""

from relaxscript.builder.incremental import inferred_return_type
from relaxscript.ir import Binding, Body, Function, If, Type, Var, subtyping
from relaxscript.transform.graph.steps import Kind, Region, State, Step, Steps
from relaxscript.transform.graph.substitution import same_type


class Loader:
    """Adds steps one after another, behind the step `last`. If that is None, it starts a new list."""

    def __init__(self, steps: Steps, last: Step | None = None) -> None:
        self.steps, self.last = steps, last
        self.added: list[Step] = []
        self._hidden: set[Var] = set()
        self._outputs: list[Var] = []

    def pin_outputs(self) -> None:
        """Keep the outputs that nothing after their block uses. Call this once all steps are loaded."""
        for var in self._outputs:
            if step := self.steps.values[var].step:
                step.pinned = not self.steps.is_output(step)

    def region(self, body: Body, owner: Step | None, function: Function | None = None) -> Region:
        region = Region(owner, function)
        span = function.span if function else owner.span if owner else None
        region.enter = self._add(Step(region, None, span), State(Kind.ENTER))
        for index, param in enumerate(function.params if function else ()):
            comments = function.comments.get(index) if function else None
            self._add(Step(region, None, param.span or span), State(Kind.PARAM, param, comments=comments))
        region.start = self._add(Step(region, None, span), State(Kind.START))
        for block in body.blocks:
            close = Step(region, None, span) if block.dataflow else None
            if close:
                self._add(Step(region, close, span), State(Kind.OPEN, comments=block.comments))
            for binding in block.bindings:
                self.binding(binding, Step(region, close, binding.var.span or span))
            if close:
                self._add(close, State(Kind.CLOSE, comments=block.output_comments))
                self._hidden |= {binding.var for binding in block.bindings}.difference(block.outputs)
                self._outputs += block.outputs
        region.result = self._add(Step(region, None, body.span or span))
        state = State(Kind.RESULT, value=body.result, comments=body.comments)
        if function:
            inferred = same_type(function.ret, inferred_return_type(function))
            state = state._replace(annotation=None if inferred else function.ret, returns=function.ret)
        self.steps.set(region.result, state)
        return region

    def binding(self, binding: Binding, step: Step) -> None:
        var, value = binding.var, binding.value
        regions = self.regions(value, step)
        self._add(step)
        annotation = None if regions or self._is_inferred(var.ty, value.ty, step) else var.ty
        self.steps.set(step, State(Kind.BINDING, var, value, annotation, binding.comments, regions))
        step.binding = binding

    def regions(self, value: object, owner: Step) -> tuple[Region, ...]:
        if isinstance(value, If):
            return self.region(value.then, owner), self.region(value.otherwise, owner)
        return (self.region(value.body, owner, value),) if isinstance(value, Function) else ()

    def _add(self, step: Step, state: State | None = None) -> Step:
        self.last = self.steps.link(step, self.last) if self.last else step
        self.added.append(step)
        if state:
            self.steps.set(step, state)
        return step

    def _is_inferred(self, stated: Type, found: Type, step: Step) -> bool:
        if same_type(stated, found):
            return True
        values = self.steps.values
        seen = {var for var in found.variables if self.steps.in_scope(values.get(var), step)}
        return same_type(stated, subtyping.erase(found, seen - self._hidden))
