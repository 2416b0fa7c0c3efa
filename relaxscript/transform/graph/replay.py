"""Builds a function from its steps. The builder checks the whole of it once more."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from relaxscript.builder.incremental import IncrementalBuilder, Rebuilder
from relaxscript.diagnostics import Error
from relaxscript.ir import Binding, Body, Comments, Expr, Function, If, Var
from relaxscript.transform.graph.steps import Kind, Region, Step, Steps


class Replay:
    def __init__(self, steps: Steps, builder: IncrementalBuilder) -> None:
        self.steps, self.builder = steps, builder

    def function(self, region: Region, builder: Rebuilder | None = None) -> Function:
        old, builder = region.function, builder or self.builder.rebuilder()
        assert old is not None
        parameters = [step.state for step in region.parameters]
        builder.declare([state.var for state in parameters if state.var])
        comments: dict[str | int, Comments] = {k: c for k, c in old.comments.items() if isinstance(k, str)}
        comments |= {index: state.comments for index, state in enumerate(parameters) if state.comments}
        return builder.finish(
            self._body(region, builder),
            name=old.name,
            returns=region.result.state.returns,
            narrow=False,
            attrs=old.attrs,
            pure=old.pure,
            private=old.private,
            span=old.span,
            comments=comments,
            docstring=old.docstring,
        )

    def binding(self, step: Step) -> Binding:
        """One binding by itself, with the bodies that it holds."""
        var, value = step.state.var, step.state.value
        assert var is not None and value is not None
        if step.state.regions:
            scope = (used for inner in step.first.until(step) for used in inner.state.mentions)
            value = self._with_bodies(step, self.builder.rebuilder(scope))
        return Binding(var, value, step.state.comments)

    def _body(self, region: Region, builder: Rebuilder) -> Body:
        outputs: list[Var] = []
        for step in _own_steps(region):
            state: Any = step.state
            try:
                if state.kind is Kind.BINDING:
                    comments = builder.claim(state.comments) if state.regions else state.comments
                    value = self._with_bodies(step, builder) if state.regions else state.value
                    builder.bind(state.var, value, comments)
                    if self.steps.is_output(step):
                        outputs.append(state.var)
                elif state.kind is Kind.OPEN:
                    builder.begin_dataflow(state.comments)
                elif state.kind is Kind.CLOSE:
                    builder.end_dataflow(outputs, state.comments)
                    outputs = []
                elif state.kind is Kind.GONE:
                    builder.note(state.comments)
            except Error as error:
                raise error.at(step.span) from None
        result = region.result
        return builder.end_body(builder.leaf(result.state.value), result.state.comments, result.span)

    def _with_bodies(self, step: Step, builder: Rebuilder) -> Expr:
        value, regions = step.state.value, step.state.regions
        if not isinstance(value, If):
            assert step.state.var is not None
            return self.function(regions[0], builder.local_function(step.state.var))
        condition = builder.condition(value.condition, value.span)
        bodies = []
        for region in regions:
            builder.begin_branch()
            bodies.append(self._body(region, builder))
        return builder.choice(condition, bodies[0], bodies[1], value.span, value.else_comments)


def _own_steps(region: Region) -> Iterator[Step]:
    step = region.enter.next
    while step is not region.result:
        if step.state.kind is Kind.ENTER:
            assert step.region.owner is not None
            step = step.region.owner
        yield step
        step = step.next
