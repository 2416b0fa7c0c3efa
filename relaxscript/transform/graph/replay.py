"""From steps back to a tree, through the builder, which checks all of it once more."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from relaxscript.builder.function import FunctionBuilder
from relaxscript.builder.typer import Typer
from relaxscript.diagnostics import Error
from relaxscript.ir import Binding, Body, Comments, Expr, Function, If, Var
from relaxscript.transform.graph.steps import Kind, Region, Step, Steps


class _Builder(FunctionBuilder):
    """Binds the graph's own variables rather than new ones, so that they name values of the result too."""

    _kept: Var

    def bind(self, var: Var, value: Expr, comments: Comments | None) -> None:
        self._kept = var
        self.emit(value, var.name, None if isinstance(value, Function) else var.ty, var.span, comments)

    def _append(self, var: Var, value: Expr, comments: Comments | None) -> Var:
        return super()._append(self._kept, value, comments)


class Replay:
    def __init__(self, steps: Steps, typer: Typer) -> None:
        self.steps, self.typer = steps, typer

    def function(self, region: Region, outer: _Builder | None = None) -> Function:
        old, builder = region.function, _Builder(self.typer, outer)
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
            builder = _Builder(self.typer)
            builder.visible.update(used for inner in step.first.until(step) for used in inner.state.mentions)
            value = self._with_bodies(step, builder)
        return Binding(var, value, step.state.comments)

    def _body(self, region: Region, builder: _Builder) -> Body:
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

    def _with_bodies(self, step: Step, builder: _Builder) -> Expr:
        value, regions = step.state.value, step.state.regions
        if not isinstance(value, If):
            assert step.state.var is not None
            builder.visible.add(step.state.var)
            return self.function(regions[0], builder)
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
