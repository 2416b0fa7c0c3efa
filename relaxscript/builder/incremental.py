"""The builder's interface for editors, which check one part of a function at a time.

The editor knows which variables are in scope at each place, and passes them as `scope`.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

from relaxscript.builder.function import FunctionBuilder
from relaxscript.builder.typer import Typer
from relaxscript.diagnostics import Span
from relaxscript.ir import Binding, Body, Comments, Expr, Function, If, SymVar, Tuple, Type, Var, subtyping
from relaxscript.ir.arith import dims
from relaxscript.ir.sizes import sizes_of
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.ops.calling import is_impure

_NOTHING = Tuple(())


class Rebuilder(FunctionBuilder):
    """Builds a function from bindings that exist. It keeps their variables, where `emit` makes new ones."""

    _kept: Var

    def bind(self, var: Var, value: Expr, comments: Comments | None) -> None:
        self._kept = var
        self.typer.declare(var, is_size=False)
        self.emit(value, var.name, None if isinstance(value, Function) else var.ty, var.span, comments)

    def local_function(self, var: Var) -> "Rebuilder":
        """A builder for the function that will be bound to `var`, which may call itself."""
        self.visible.add(var)
        return Rebuilder(self.typer, self)

    def _append(self, var: Var, value: Expr, comments: Comments | None) -> Var:
        return super()._append(self._kept, value, comments)


class IncrementalBuilder:
    """Each method raises `Error` if the part is ill-formed. Inferred types are cached between calls."""

    def __init__(self, function: Function) -> None:
        self._typer = Typer()
        self._typer.sizes.update(sizes_of(function))

    def assuming_sizes(self) -> AbstractContextManager[None]:
        """A context in which dimensions compare as they do in the function."""
        return dims.assuming(self._typer.sizes)

    def typed(self, value: Expr, span: Span | None) -> Expr:
        """The expression with the types of its calls inferred anew."""
        return self._typer.typed(value, span)

    def flattened(
        self, value: Expr, name: str, annotation: Type | None, span: Span | None, dataflow: bool
    ) -> list[Binding]:
        """The bindings that compute a new expression; the last has its value. Scopes are not checked."""
        value = self.typed(value, span)
        types = [node.ty for node in walk(value) if isinstance(node, Expr)]
        builder = self._builder(variables_in((value, annotation, types)), dataflow)
        builder.emit(value, name, annotation, span)
        return list(builder.end_body(_NOTHING).bindings)

    def check_parameter(self, param: Var, scope: Iterable[Var]) -> None:
        defined = set(FunctionBuilder.defined_by([param]))
        self._builder([param, *(var for var in scope if var not in defined)]).declare([param])

    def check_leaf(self, value: Expr, scope: Iterable[Var]) -> None:
        self._builder(scope).leaf(value)

    def typed_branch(self, choice: If, results: Sequence[Expr], scope: Iterable[Var], dataflow: bool) -> If:
        """The `if` with the type that it has when its two branches give these results."""
        builder = self._builder(scope, dataflow)
        then, otherwise = (Body((), result) for result in results)
        return replace(choice, ty=builder.choice(builder.condition(choice.condition), then, otherwise).ty)

    def binding_type(
        self,
        function: Function,
        name: str,
        value: Expr,
        annotation: Type | None,
        scope: Iterable[Var],
        dataflow: bool,
    ) -> Type:
        """The type of a variable that is bound to a typed value, within `function`."""
        builder = self._builder(scope, dataflow)
        ty = builder.emit(value, name, annotation).ty
        if is_impure(value):
            _finish(builder, function, builder.end_body(_NOTHING))
        return ty

    def return_type(
        self,
        function: Function,
        params: Sequence[Var],
        result: Body,
        declared: Type | None,
        scope: Iterable[Var],
        narrow: bool,
    ) -> Type:
        """The return type of `function` once it has these parameters and this result."""
        builder = self._builder(scope)
        builder.params = tuple(params)
        return _finish(builder, function, result, returns=declared, narrow=narrow).ret

    def remember(self, var: Var, value: Expr) -> Callable[[], object] | None:
        """Record a binding for the type rules that look through one.

        If that changes what they see, the result is a function that undoes it.
        """
        known = self._typer.stand_ins
        old = known.pop(var, var)
        self._typer.remember(var, value)
        return None if known.get(var, var) is old else partial(known.update, {var: old})

    def rebuilder(self, scope: Iterable[Var] = ()) -> Rebuilder:
        builder = Rebuilder(self._typer)
        builder.visible.update(scope)
        return builder

    def _builder(self, scope: Iterable[Var], dataflow: bool = False) -> FunctionBuilder:
        builder = FunctionBuilder(self._typer)
        builder.visible.update(scope)
        if dataflow:
            builder.begin_dataflow()
        return builder


def inferred_return_type(function: Function) -> Type:
    """The return type that a function would have without an annotation."""
    signature = FunctionBuilder.defined_by(function.params)
    return subtyping.erase(function.body.result.ty, {var for var in signature if isinstance(var, SymVar)})


def _finish(builder: FunctionBuilder, old: Function, body: Body, **options: Any) -> Function:
    return builder.finish(body, name=old.name, attrs=old.attrs, pure=old.pure, span=old.span, **options)
