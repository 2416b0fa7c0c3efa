"""Builds one function: puts typed expressions in normal form, and checks that it is well-formed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from relaxscript import limits
from relaxscript.builder import purity
from relaxscript.builder.frame import Frame
from relaxscript.builder.typer import Typer
from relaxscript.diagnostics import Diagnostic, Error, Span, fault
from relaxscript.ir import (
    ANY,
    VOID,
    Apply,
    Binding,
    Body,
    Call,
    Comments,
    Expr,
    Function,
    FuncType,
    GetItem,
    GlobalVar,
    If,
    IndexMap,
    MatchCast,
    Node,
    PrimOp,
    PrimType,
    ShapeExpr,
    SymVar,
    TensorType,
    Tuple,
    TupleType,
    Type,
    Var,
    subtyping,
)
from relaxscript.ir.node import merge_comments
from relaxscript.ir.subtyping import Fit
from relaxscript.ir.text import describe
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.ops import Op

_NOT_LEAVES = frozenset((Call, Apply, GetItem, MatchCast, If, Function))


def _raise(diagnostics: Iterable[Diagnostic]) -> None:
    raise Error(diagnostics)


class FunctionBuilder:
    """Builds one function. `report` takes the errors after which building can go on; by default it raises."""

    def __init__(
        self,
        typer: Typer,
        outer: FunctionBuilder | None = None,
        report: Callable[[Iterable[Diagnostic]], None] = _raise,
    ) -> None:
        self.typer = typer
        self.report = report
        self.visible: set[Var] = outer.visible if outer else set()
        self.params: tuple[Var, ...] = ()
        self._depth: int = outer._depth + len(outer._frames) if outer else 0
        self._frames: list[Frame] = [Frame()]
        self._frame = self._frames[0]
        self._ever_defined: set[Var] = set()
        # The variables of the open dataflow block; None outside one.
        self._locals: dict[Var, None] | None = None
        self._block_comments: Comments | None = None
        self._sealed: tuple[Span | None] | None = None
        self._waiting: list[Comments] = []
        self._effects: list[Call | Apply] = []
        # What each nested expression was bound to, so that one which is used twice is computed once.
        self._bound: dict[Expr, Var] = {}
        self._tuples: dict[Expr, Tuple] = {}

    @property
    def in_branch(self) -> bool:
        return len(self._frames) > 1

    @property
    def in_dataflow(self) -> bool:
        return self._locals is not None

    @staticmethod
    def defined_by(params: Iterable[Var]) -> list[Var]:
        return [var for param in params for var in (param, *subtyping.defined_variables(param.ty))]

    def declare(self, params: Sequence[Var], check: bool = True) -> None:
        self.params = tuple(params)
        sizes = {var for param in params for var in subtyping.defined_variables(param.ty)}
        for var in self.defined_by(params):
            if type(var) is SymVar and var not in self.visible:
                self.typer.declare(var, is_size=var in sizes)
        self._define(self.defined_by(params))
        for param in params:
            for var in self._unseen(param.ty):
                if check:
                    self.report(self._undefined(var).at(param.span).diagnostics)
                self._define([var])

    def assume(self, name: str, ty: Type, span: Span | None) -> Var:
        """Bring a variable into scope without a binding: a recursive function, or a binding that failed."""
        var = Var(name, ty, span)
        self._define([var, *subtyping.defined_variables(ty)])
        if self._locals is not None:
            self._locals[var] = None
        return var

    def note(self, comments: Comments | None) -> None:
        """Keep comments for the next line that is built."""
        if comments:
            self._waiting.append(comments)

    def claim(self, comments: Comments | None) -> Comments | None:
        """Take the comments that `note` has kept, followed by these."""
        waiting, self._waiting = self._waiting, []
        return merge_comments(*waiting, comments)

    def emit(
        self,
        value: Expr,
        name: str,
        annotation: Type | None = None,
        span: Span | None = None,
        comments: Comments | None = None,
    ) -> Var:
        """Bind a typed expression, after whatever is nested in it. An empty name makes it a statement."""
        if comments and comments.above:
            self.note(Comments(comments.above))
            comments = Comments((), comments.beside)
        value = self._flattened(value)
        ty = value.ty
        if type(value) is MatchCast:
            fresh = [var for var in subtyping.defined_variables(ty) if var not in self.visible]
            for var in fresh:
                self.typer.declare(var, is_size=True)
            self._define(fresh)
            self._require_visible(ty)
        if annotation is not None:
            self._check_annotation(annotation, value)
        if annotation is not None and (annotation is ty or not self._gives_way(annotation, value)):
            ty = annotation
        elif ty.variables and not self.visible.issuperset(ty.variables):
            ty = subtyping.erase(ty, self.visible)
        return self._append(Var(name, ty, span), value, comments)

    def emit_function(self, function: Function, itself: Var) -> Var:
        """Bind a local function. `itself` is what `assume` gave for the calls that it makes to itself."""
        recursive = function.ty is itself.ty or itself in variables_in(function.body)
        return self._append(
            itself if recursive else Var(itself.name, function.ty, itself.span), function, None
        )

    def leaf(self, value: Any) -> Any:
        """Make a value fit to be an operand, by binding it to a variable unless it is a leaf.

        As in TVM, a variable that holds the empty tuple is written as `R.tuple()`.
        """
        kind = type(value)
        if kind is Var or kind is SymVar:
            if value not in self.visible:
                raise self._undefined(value)
            if value.ty is VOID:
                return Tuple(())
        elif kind in _NOT_LEAVES:
            if self._bound.get(value) not in self.visible:
                self._bound[value] = self.emit(value, "lv" if self.in_dataflow else "gv", None, value.span)
            return self.leaf(self._bound[value])
        elif kind is Tuple:
            fields = tuple(map(self.leaf, value.fields))
            return value if fields == value.fields else Tuple(fields)
        elif kind is ShapeExpr or kind is PrimOp:
            self._require_visible(value)
        return value

    def spelled_out(self, args: Expr) -> Expr:
        """A tuple with each field written out, which is how TVM wants the arguments of a kernel."""
        if isinstance(args, Tuple) or not isinstance(args.ty, TupleType):
            return args
        known = self._tuples.get(args)
        if known is None or self._unseen(known):
            known = Tuple(tuple(self.typer.get_item(args, i, None) for i in range(len(args.ty.fields))))
        return self.leaf(known)  # type: ignore[no-any-return]

    def _flattened(self, value: Expr) -> Expr:
        if type(value) is Call:
            op = value.op
            assert isinstance(op, Op)
            operands = tuple(map(self.leaf, value.args))
            if "out_ty" in op.attribute_names and type(operands[-1]) is Var:
                operands = (*operands[:-1], self.spelled_out(operands[-1]))
            if operands != value.args:
                value = self.typer.call(op, operands, value.attrs, value.span)
            for attr in value.attrs:
                if type(attr) is tuple and attr and isinstance(attr[0], Type):
                    self._require_visible(TupleType(attr))
                elif isinstance(attr, Node):
                    self._require_visible(attr)
            if not op.pure:
                self._has_effect(value)
        elif type(value) is Apply:
            value = self.typer.apply(self.leaf(value.callee), tuple(map(self.leaf, value.args)), value.span)
            if isinstance(value.callee.ty, FuncType) and not value.callee.ty.pure:
                self._has_effect(value)
        elif type(value) is GetItem:
            value = self.typer.get_item(self.leaf(value.source), value.index, value.span)
        elif type(value) is MatchCast:
            value = MatchCast(
                self._flattened(value.value)
                if type(value.value) is not MatchCast
                else self.leaf(value.value),
                value.ty,
                value.span,
            )
        elif type(value) not in _NOT_LEAVES:
            value = self.leaf(value)
        return value

    def _check_annotation(self, annotation: Type, value: Expr) -> None:
        if annotation.variables:
            self._require_visible(annotation)
        fit = self.typer.fit(annotation, value.ty)
        if fit is Fit.ALWAYS and type(value) is not MatchCast:
            return
        exact = fit is Fit.ALWAYS and self.typer.fit(value.ty, annotation) is Fit.ALWAYS
        if fit is Fit.NEVER or (type(value) is MatchCast and not exact):
            message = f"the annotation says {annotation}, but the value is {value.ty}"
            raise fault(
                "annotation-mismatch", message, labels=[(getattr(value, "span", None), f"this is {value.ty}")]
            )

    def _gives_way(self, annotation: Type, value: Expr) -> bool:
        """As in TVM, an annotation loosens the type of a call, but not of an alias, a literal or an item."""
        if isinstance(value, Call | Apply | MatchCast | If) or not self.typer.narrows_aliases:
            return False
        fit = self.typer.fit
        if fit(annotation, value.ty) is not Fit.ALWAYS or fit(value.ty, annotation) is Fit.ALWAYS:
            return False
        # The type of a reference to a function depends on whether its body has been read yet.
        if any(type(node) is GlobalVar for node in walk(value)):
            return False
        self.typer.narrowed_an_alias = True
        return True

    def _append(self, var: Var, value: Expr, comments: Comments | None) -> Var:
        if self._locals is not None:
            if self._sealed:
                labels = [(self._sealed[0], "the block's outputs are given here")]
                self._sealed = None
                self.report(
                    fault("misplaced", "a binding follows R.output", var.span, labels=labels).diagnostics
                )
            self._locals[var] = None
        if var.ty is ANY:
            self.typer.remember(var, value)
        elif type(value) is Tuple:
            self._tuples[var] = value
        self.visible.add(var)
        self._frame.defined.append(var)
        self._frame.bindings.append(Binding(var, value, self.claim(comments) if self._waiting else comments))
        return var

    def _define(self, variables: Iterable[Var]) -> None:
        fresh = [var for var in variables if var not in self.visible]
        self.visible.update(fresh)
        self._ever_defined.update(fresh)
        self._frame.defined += fresh

    def _unseen(self, node: Node) -> list[Var]:
        if isinstance(node, TupleType):
            return [var for item in node.fields if item.variables for var in self._unseen(item)]
        if isinstance(node, FuncType):  # It defines its own.
            return []
        found = node.variables if isinstance(node, Type) else variables_in(node)
        own = (
            (*node.params, *(node.inverse.params if node.inverse else ()))
            if isinstance(node, IndexMap)
            else ()
        )
        return [var for var in found if var not in self.visible and var not in own]

    def _require_visible(self, node: Node) -> None:
        if unseen := self._unseen(node):
            self._define(var for var in unseen if type(var) is SymVar)  # One report is enough.
            raise self._undefined(unseen[0])

    def _undefined(self, var: Var) -> Error:
        labels = [(var.span, "declared here")]
        if isinstance(var, SymVar):
            hint = (
                "it must stand alone as a dimension in a parameter's type, or in an R.match_cast before this"
            )
            return fault(
                "undefined-dimension",
                f"nothing gives `{var.name or 'T.' + var.dtype + '()'}` a value here",
                labels=labels,
                help=hint,
            )
        return fault("undefined-variable", f"`{var.name}` is not in scope here", labels=labels)

    def _has_effect(self, call: Call | Apply) -> None:
        if self._locals is None:
            self._effects.append(call)
        else:
            self.report(purity.effect_in_dataflow(call).diagnostics)

    def begin_dataflow(self, comments: Comments | None = None) -> None:
        if self._locals is not None:
            raise fault("misplaced", "a dataflow block cannot stand inside another")
        self._frame.close_block()
        self._locals, self._block_comments, self._sealed = {}, self.claim(comments), None

    def seal_dataflow(self, span: Span | None) -> None:
        """No binding may follow in this block."""
        self._sealed = (span,)

    def local_variable(self, value: Any) -> Var:
        """The value, checked to be one that the open dataflow block may output."""
        if not isinstance(value, Var) or value not in (self._locals or ()):
            message = f"expected a variable that is bound in this block, found {describe(value)}"
            raise fault("bad-output", message, labels=[(getattr(value, "span", None), "defined here")])
        return value

    def end_dataflow(self, outputs: Iterable[Var], comments: Comments | None = None) -> set[Var]:
        """End the block, and give the variables that go out of scope with it."""
        chosen = set(outputs)
        hidden = set(self._locals or ()) - chosen
        self.visible -= hidden
        self._locals = None
        if self._frame.bindings:
            ordered = [binding.var for binding in self._frame.bindings if binding.var in chosen]
            self._frame.close_block(ordered, self._block_comments, self.claim(comments))
        else:
            self.note(merge_comments(self._block_comments, self.claim(comments), Comments()))
        return hidden

    def condition(self, value: Expr, span: Span | None = None) -> Expr:
        if self._locals is not None:
            raise fault(
                "misplaced", "an `if` cannot stand in a dataflow block", help="end the block before it"
            )
        if self._depth + len(self._frames) >= limits.BRANCH_DEPTH:
            raise limits.exceeded("the nesting of branches", limits.BRANCH_DEPTH)
        ty = value.ty
        sizes = (ty.dims or ()) if isinstance(ty, TensorType) else ()
        if not (ty is ANY or isinstance(ty, TensorType | PrimType)) or any(
            type(n) is int and n != 1 for n in sizes
        ):
            raise fault(
                "type-mismatch", f"expected one truth value as the condition, found {describe(value)}", span
            )
        try:
            return self.leaf(value)  # type: ignore[no-any-return]
        except Error as error:
            raise error.at(span) from None

    def begin_branch(self) -> None:
        self._frame = Frame()
        self._frames.append(self._frame)

    def end_branch(self, check: bool = True) -> tuple[Body | None, Any]:
        """The branch, whose last binding gives its value, and that binding's variable.

        A branch that ends with a call without a result gives the empty tuple, and its variable has no name.
        """
        bindings = self._frame.bindings
        if not (check and bindings and (bindings[-1].var.name or bindings[-1].var.ty is VOID)):
            self.end_body(Tuple(()))
            if check:
                raise fault("branch-mismatch", "a branch must end by assigning its value to a name")
            return None, None
        last = bindings[-1]
        if type(last.value) in _NOT_LEAVES:
            waiting = self.claim(None)
            body = self.end_body(self.leaf(last.var))
            self.note(waiting)
            return body, last.var
        bindings.pop()
        return self.end_body(last.value, last.comments, last.var.span), last.var

    def end_body(self, result: Expr, comments: Comments | None = None, span: Span | None = None) -> Body:
        """End the innermost branch, or else the function's body, with a leaf as its value."""
        frame = self._frames.pop()
        self.visible.difference_update(frame.defined)
        if self._frames:
            self._frame = self._frames[-1]
        return Body(frame.finished(), result, self.claim(comments), span)

    def choice(
        self,
        condition: Expr,
        then: Body,
        otherwise: Body,
        span: Span | None = None,
        else_comments: Comments | None = None,
    ) -> If:
        types = [self._erased(body.result.ty, self.visible) for body in (then, otherwise)]
        return If(condition, then, otherwise, self.typer.join(*types), span, else_comments)

    def _erased(self, ty: Type, known: set[Var]) -> Type:
        """The type with the dimensions that are not `known` outside its body erased."""
        return subtyping.erase(ty, {var for var in ty.variables if type(var) is SymVar and var in known})

    def finish(
        self,
        body: Body,
        *,
        name: str,
        returns: Type | None = None,
        returns_span: Span | None = None,
        attrs: Mapping[str, Any],
        pure: bool = True,
        narrow: bool = True,
        **rest: Any,
    ) -> Function:
        """Make the function from the body that `end_body` gave. The other keywords are its fields.

        With `narrow`, the result's type replaces a return annotation that is looser.
        """
        signature = self.defined_by(self.params)
        ret = self._erased(body.result.ty, set(signature))
        if returns is not None:
            self._check_result(name, body, returns, returns_span)
            declared = subtyping.erase(returns, {*signature, *self.visible.intersection(returns.variables)})
            if not narrow or self.typer.fit(declared, ret) is not Fit.ALWAYS:
                ret = declared
        function = Function(name, self.params, body, ret, attrs, pure, **rest)
        for error in purity.flag_errors(function, self._effects):
            self.report(error.diagnostics)
        return function

    def _check_result(self, name: str, body: Body, returns: Type, span: Span | None) -> None:
        for var in self._unseen(returns):
            if var not in self._ever_defined:
                self.report(self._undefined(var).at(span).diagnostics)
        if self.typer.fit(returns, body.result.ty) is Fit.NEVER:
            message = f"`{name}` is declared to return {returns}, but returns {body.result.ty}"
            error = fault("return-mismatch", message, body.span, labels=[(span, "declared here")])
            self.report(error.diagnostics)
