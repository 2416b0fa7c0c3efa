"""Reads the head of a Relax function: its decorator, its parameters and its return annotation."""

from __future__ import annotations

from typing import Any, NamedTuple

from relaxscript.builder.function import FunctionBuilder
from relaxscript.diagnostics import Error, fault, suggest
from relaxscript.ir import (
    ANY,
    VOID,
    Comments,
    FuncType,
    SymVar,
    Type,
    Var,
)
from relaxscript.ir.node import merge_comments
from relaxscript.ir.text import describe
from relaxscript.parser.compat.valued_scalars import ValuedScalar
from relaxscript.parser.evaluator import Evaluator
from relaxscript.parser.python.unknowns import Unknown
from relaxscript.parser.relax.builtins import as_type
from relaxscript.parser.relax.expressions import RelaxEvaluator
from relaxscript.parser.scope import POISON, Poisoned, TypeVariable
from relaxscript.parser.syntax import tree as s


class Signature(NamedTuple):
    params: tuple[Var, ...]
    returns: Type | None
    pure: bool
    private: bool
    comments: dict[str | int, Comments]

    @property
    def ty(self) -> FuncType:
        return FuncType([param.ty for param in self.params], self.returns or ANY, self.pure)


def decorator_options(reader: Evaluator, node: s.Definition | s.Class, **defaults: bool) -> dict[str, bool]:
    """The boolean options of a decorator such as `@R.function(pure=False)`, with their defaults."""
    call = node.decorators[0].value
    args, given = reader.arguments(call.items) if type(call) is s.Call else ([], {})
    defaults["check_well_formed"] = True
    # For an unknown option, assume the value that causes the fewest errors.
    unknown = [name for name, value in given.items() if type(value) is Unknown]
    given |= {name: name in ("pure", "s_tir") for name in unknown}
    reader.purity_is_unknown |= "pure" in unknown
    for name, value in [*given.items(), *(("", arg) for arg in args)]:
        if name not in defaults or not isinstance(value, bool):
            message = f"expected True or False for one of {', '.join(defaults)}, found {name and name + '='}"
            raise fault(
                "bad-argument", message + describe(value), reader.span(call), help=suggest(name, defaults)
            )
    return defaults | given


def require_plain(reader: Evaluator, param: s.Parameter) -> None:
    if param.stars or param.default is not None:
        what = f"`{param.stars}`" if param.stars else "default"
        raise fault("syntax", f"only a macro's parameter takes a {what}", reader.span(param.name))


def docstring(reader: Evaluator, body: list[s.Statement]) -> str | None:
    """The docstring that a block starts with, as it is written."""
    first = body[0]
    if type(first) is s.Simple and not first.keyword and type(first.value) is s.String:
        return " ".join(piece.text for piece in first.value.pieces)
    return None


def header_comments(reader: Evaluator, node: s.Definition) -> dict[str | int, Comments]:
    """The comments around a definition's decorator, `def` and parameters, keyed as `Function` keeps them."""
    take = reader.comments.take
    found: dict[str | int, Comments | None] = {"decorator": take(node.decorators[-1].end)}
    above = take(node.start)
    found |= {index: take(param.end) for index, param in enumerate(node.parameters)}
    found["def"] = merge_comments(above, take(node.end))
    return {key: comments for key, comments in found.items() if comments}


class SignatureReader(RelaxEvaluator):
    def signature(self, node: s.Definition) -> Signature:
        options = decorator_options(self, node, pure=True, private=False)
        for param in node.type_parameters:
            self.define(param.name, TypeVariable())
        params: list[Var] = []
        names: set[str] = set()
        for param in node.parameters:
            try:
                params.append(self._parameter(param, params, names))
            except Error as error:
                self.context.errors += error.at(self.span(param.name)).diagnostics
                self._poison(param.name.text)
            except Poisoned:
                self._poison(param.name.text)
        returns = None
        try:
            returns = None if node.returns is None else self._type(node.returns)
        except Error as error:
            self.context.errors += error.diagnostics
        except Poisoned:
            pass
        return Signature(
            tuple(params), returns, options["pure"], options["private"], header_comments(self, node)
        )

    def _poison(self, name: str) -> None:
        self.scope.define(name, POISON)
        self.failed = True

    def _parameter(self, param: s.Parameter, earlier: list[Var], names: set[str]) -> Var:
        require_plain(self, param)
        name, self.taint = self.target_name(param.name), 0
        if name in names:
            raise fault("duplicate-name", f"the parameter `{name}` is repeated")
        names.add(name)
        if param.annotation is None and name == "self":
            raise fault("missing-annotation", "a function of a module takes no `self`")
        if param.annotation is None:
            raise fault("missing-annotation", f"the parameter `{name}` needs a type, such as R.Tensor")
        written = self.value(param.annotation)
        ty = self._as_type(written, param.annotation)
        var = Var(name, ty, self.span(param.name))
        # A scalar parameter becomes the dimension variable that has its name, or that `R.Prim(value=...)`
        # names, unless an earlier parameter has already defined that variable.
        known: Any = written.value if isinstance(written, ValuedScalar) else None
        if known is None and isinstance(declared := self.names.get(name), TypeVariable):
            known = self.symbols.get(declared)
        if type(known) is SymVar and known.ty is ty and known not in FunctionBuilder.defined_by(earlier):
            var = known
        self.define(param.name, var)
        return var

    def _type(self, node: s.Expression) -> Type:
        return self._as_type(self.value(node), node)

    def _as_type(self, value: Any, node: s.Expression) -> Type:
        if isinstance(value, Type):
            return value
        try:
            return VOID if value is None else as_type(value)
        except Error as error:
            if self.is_excused(error):
                return ANY
            raise error.at(self.span(node)) from None
