"""Reads a Relax function: its signature, then its statements, into the builder."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from relaxscript.builder.function import FunctionBuilder
from relaxscript.diagnostics import Diagnostic, Error, fault
from relaxscript.ir import (
    ANY,
    VOID,
    Body,
    Comments,
    Expr,
    Function,
    PrimType,
    SymVar,
    Tuple,
    TupleType,
    Type,
    Var,
    const,
    scalar,
)
from relaxscript.ir.attributes import attributes
from relaxscript.ir.node import merge_comments
from relaxscript.ir.text import describe
from relaxscript.ir.traversal import walk
from relaxscript.ops import Op
from relaxscript.ops.kinds import to_expr
from relaxscript.parser.compat import spellings, tir_vars
from relaxscript.parser.python import macros
from relaxscript.parser.python.unknowns import Unknown, holds_unknown, known_entries
from relaxscript.parser.relax.signature import Signature, SignatureReader, docstring
from relaxscript.parser.resolver import callee_name
from relaxscript.parser.scope import POISON, MetaValue, Poisoned, TypeVariable
from relaxscript.parser.syntax import tree as s


class FunctionReader(SignatureReader):
    """Reads one function of a module, with the local functions inside it."""

    builder: FunctionBuilder
    _result: tuple[Expr, s.Simple] | None
    _attrs: dict[str, Any]
    _header: dict[str | int, Comments]
    _outputs: list[Var] | None = None
    _output_comments: Comments | None = None

    def new_size(self, name: str) -> SymVar:
        size = super().new_size(name)
        if hasattr(self, "builder"):
            self.builder.visible.add(size)
        return size

    def _report(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.context.errors += [found for found in diagnostics if not self.may_be_false(found)]

    def _placeholder(self, name: str = "") -> Var:
        """A variable that stands in for an unknown value."""
        return self.builder.assume(name, ANY, None)

    def macro_body(self, macro: macros.Macro) -> Any:
        if macro.decorator != "R.macro" or not hasattr(self, "builder"):
            return super().macro_body(macro)
        *body, last = macro.definition.body
        if not (type(last) is s.Simple and last.keyword == "return" and last.value):
            message = f"the macro `{macro.name}` must end with a `return`"
            raise fault("missing-return", message, self.span(macro.definition.name))
        for statement in body:
            if getattr(statement, "keyword", "") == "return":
                raise fault("misplaced", "`return` must be a macro's last statement", self.span(statement))
        self._statements(body)
        return self.builder.leaf(to_expr(self.value(last.value)))

    def call_python(self, callee: macros.Macro | Unknown, node: s.Call) -> Any:
        """As in TVM, a macro's result is bound to a variable, even where it is an operand."""
        result = super().call_python(callee, node)
        is_assigned = type(self.statement) is s.Assign and self.statement.value is node
        if is_assigned or getattr(callee, "decorator", None) != "R.macro" or type(result) is Unknown:
            return result
        return self.builder.emit(result, "lv" if self.builder.in_dataflow else "gv", None, self.span(node))

    def skipped(self, statement: Any) -> None:
        if type(statement) is s.Assign:
            self._bind(statement.target, Unknown(), None, statement)
        elif getattr(statement, "keyword", "") == "return":
            self._result = self._placeholder(), statement
        else:
            super().skipped(statement)

    def function(
        self, node: s.Definition, signature: Signature, outer: FunctionBuilder | None = None
    ) -> Function:
        """The function; if `failed` is set afterwards, as much of it as could be read."""
        self.builder = builder = FunctionBuilder(self.typer, outer, self._report)
        builder.visible.update(size for size in self.sizes.values() if type(size) is SymVar)
        builder.declare(signature.params, check=not self.failed)
        self._result, self._attrs, self._header = None, {}, signature.comments
        text = docstring(self, node.body)
        self._statements(node.body[1:] if text else node.body)
        if self._result is None and not self.failed:
            message = f"`{node.name.text}` must end with a `return`"
            self.context.errors += fault("missing-return", message, self.span(node.name)).diagnostics
        result, statement = self._result or (Tuple(()), None)
        name, attrs = self.target_name(node.name), self._attrs
        private = signature.private or outer is not None
        if attrs.get("global_symbol") == name and not private:
            del attrs["global_symbol"]
        return builder.finish(
            builder.end_body(
                result, self.comments.take(s.block_end(node)), statement and self.span(statement)
            ),
            name=name,
            returns=signature.returns if statement else None,
            returns_span=self.span(node.returns) if node.returns else None,
            narrow=self.context.module.provisional.isdisjoint(walk(result)),
            attrs=attrs,
            pure=signature.pure,
            private=private,
            span=self.span(node.name),
            comments=self._header,
            docstring=text,
        )

    def _call_op(self, op: Op, args: list[Any], keywords: dict[str, Any], node: Any) -> Expr:
        if op.calls and op.calls.outputs and not op.calls_host and hasattr(self, "builder"):
            args, keywords = list(args), dict(keywords)
            if (scalars := tir_vars.take_scalars(op, args, keywords)) is not None:
                operands, attrs = op.bind(args, keywords)
                operands = self.context.reorderings.operands(op, operands, attrs, scalars, self.builder)
                return self.typer.call(op, operands, attrs, self.span(node))
        return super()._call_op(op, args, keywords, node)

    def _statements(self, body: list[s.Statement]) -> None:
        for statement in self.context.consume(body):
            if self._result is not None:
                message = "this statement follows the `return`, and is never reached"
                self.context.errors += fault("misplaced", message, self.span(statement)).diagnostics
                return
            self.attempt(self._assign if type(statement) is s.Assign else self._statement, statement)

    def _statement(self, node: s.Statement) -> None:
        if isinstance(node, s.Simple) and node.keyword == "return":
            self._return(node)
        elif isinstance(node, s.Simple) and not node.keyword and node.value:
            self._expression_statement(node, node.value)
        elif isinstance(node, s.With):
            self._dataflow(node)
        elif isinstance(node, s.If):
            self._if(node)
        elif isinstance(node, s.Definition):
            self._local_function(node)
        elif isinstance(node, s.AugmentedAssign):
            value = s.Binary(node.op, node.target, node.value, node.start, node.value.end)
            self._assign(s.Assign(node.target, None, value, node.start, node.end))
        elif isinstance(node, s.Broken):
            raise Poisoned
        elif isinstance(node, s.Declaration):
            self._void_declaration(node)
        elif not (isinstance(node, s.Simple) and node.keyword == "pass"):
            word = self.span(node).text.split()[0]
            raise fault("unsupported", f"`{word}` cannot stand in a Relax function")

    def _void_declaration(self, node: s.Declaration) -> None:
        """TVM prints a call without a result as a statement, and declares `gv: R.Tuple` if `gv` is used."""
        if callee_name(self, node.annotation) != "R.Tuple" or self._type(node.annotation) is not VOID:
            message = f"expected `=` and a value for `{node.target.text}`, found the end of the line"
            raise fault("syntax", message)
        self.define(node.target, Tuple(()))

    def _assign(self, node: s.Assign) -> None:
        annotation = None if node.annotation is None else self._type(node.annotation)
        try:
            self._bind(node.target, self.value(node.value), annotation, node)
        except (Error, Poisoned) as error:
            if annotation is None:
                raise
            if isinstance(error, Error) and self.is_excused(error):
                span = self.span(node.target)
                return self.define(
                    node.target, self.builder.assume(self.target_name(node.target), annotation, span)
                )
            # The annotation says enough to go on checking what uses the variable.
            if isinstance(error, Error):
                self.context.errors += error.at(self.span(node.value)).diagnostics
            self.failed = True
            name = self.target_name(node.target)
            if isinstance(error, Error) and error.diagnostics[0].code == "annotation-mismatch":
                self.scope.define(name, POISON)
            else:
                self.define(node.target, self.builder.assume(name, annotation, self.span(node.target)))

    def _bind(self, target: s.Expression, value: Any, annotation: Type | None, node: s.Assign) -> None:
        if isinstance(target, s.Grouped):
            return self._bind(target.inner, value, annotation, node)
        if isinstance(target, s.Display):
            for item, part in zip(target.items, self._unpack(value, len(target.items), node), strict=True):
                self._bind(item, part, None, node)
            return None
        name = self.target_name(target)
        if type(value) is SymVar and not value.name:
            return self._declare(target, value.dtype)
        if not isinstance(value, Expr):
            if type(value) is Unknown:
                value = self._placeholder(name)
            elif isinstance(value, int | float):
                value = (
                    scalar.literal(value, annotation.dtype)
                    if isinstance(annotation, PrimType)
                    else const(value)
                )
            elif isinstance(value, tuple):
                value = to_expr(value)
            else:
                return self.define(target, value.value if isinstance(value, MetaValue) else value)
        comments = self.comments.take(node.end)
        try:
            var = self.builder.emit(value, name, annotation, self.span(target), comments)
        except Error as error:
            if error.diagnostics[0].code == "annotation-mismatch":
                raise error.at(self.span(self.opened(node.annotation or target))) from None
            raise error.at(self.span(node.value)) from None
        if (named := self.cast_values.pop(value, None)) is not None and named not in self.builder.visible:
            self.scope.define(named.name, var)
        return self.define(target, var)

    def _declare(self, target: s.Expression, dtype: str) -> None:
        """Read `n = T.int64()`. If the signature already mentions `n`, this names the same variable."""
        name = self.target_name(target)
        known = self.names.get(name)
        if isinstance(known, TypeVariable) and known.dtype == dtype:
            known = self.value(target)
        if not (isinstance(known, SymVar) and known.dtype == dtype):
            known = SymVar(name, dtype, self.span(target))
        self.define(target, known)

    def _unpack(self, value: Any, count: int, node: s.Assign) -> list[Any]:
        if isinstance(value, MetaValue):
            return [MetaValue(part) for part in self._unpack(value.value, count, node)]
        if type(value) is Unknown:
            return [value] * count
        if isinstance(value, Tuple):
            value = value.fields
        elif isinstance(value, Expr) and isinstance(ty := value.ty, TupleType):
            source = self.builder.leaf(value)
            span = self.span(node.value)
            value = tuple(self.typer.get_item(source, index, span) for index in range(len(ty.fields)))
        if not isinstance(value, tuple | list) or len(value) != count:
            message = f"expected a tuple of {count} values to unpack, found {describe(value)}"
            raise fault("type-mismatch", message, self.span(node.value))
        return list(value)

    def _expression_statement(self, node: s.Simple, expression: s.Expression) -> None:
        name = callee_name(self, expression)
        if type(expression) is s.Call and name == "R.output" and self._outputs is not None:
            return self._output(node, expression)
        if type(expression) is s.Call and name == "R.func_attr":
            args, keywords = self.arguments(expression.items)
            written = args[0] if len(args) == 1 else keywords.get("attrs")
            # An unknown key, which is stored as "", may be relax.force_pure too.
            flags = (
                [written.get("relax.force_pure"), written.get("")] if isinstance(written, dict) else written
            )
            self.purity_is_unknown |= holds_unknown(flags)
            given = attributes(known_entries(written))
            self._attrs |= {spellings.attribute_key(key): value for key, value in given.items()}
            if self._attrs and (
                merged := merge_comments(self._header.get("attrs"), self.comments.take(node.end))
            ):
                self._header["attrs"] = merged
            return None
        if type(expression) is s.String:
            # A bare string after the first statement is used as a comment, so it is kept as one.
            lines = self.string(expression).strip().splitlines()
            self.builder.note(self.comments.take(node.end))
            return self.builder.note(Comments(tuple(f"# {line.strip()}".rstrip() for line in lines)))
        value = self.value(expression)
        if type(value) is Unknown:
            value = Tuple(())
        if not isinstance(value, Expr):
            raise fault("misplaced", f"expected a call or an assignment, found {describe(value)}")
        self.builder.emit(value, "", None, self.span(expression), self.comments.take(node.end))
        return None

    def _return(self, node: s.Simple) -> None:
        if self.builder.in_branch:
            raise fault(
                "misplaced", "a branch cannot return", help="assign to one name in both, and return that"
            )
        value = Tuple(()) if node.value is None else self.value(node.value)
        self.builder.note(self.comments.take(node.start))
        try:
            self._result = self.builder.leaf(to_expr(value)), node
        except Error as error:
            raise error.at(self.span(node.value or node)) from None

    def _dataflow(self, node: s.With) -> None:
        item = node.items[0]
        if len(node.items) > 1 or item.name or callee_name(self, item.value) != "R.dataflow":
            self.value(item.value)
            raise fault("unsupported", "expected `with R.dataflow():`", self.span(item.value))
        self.builder.begin_dataflow(self.comments.take(node.end))
        outputs: list[Var] = []
        self._outputs, self._output_comments = outputs, None
        failed_before, self.failed = self.failed, False
        body = node.body[:-1] if getattr(node.body[-1], "keyword", "") == "return" else node.body
        with self.scope.nested() as defined:
            self._statements(body)
        self._outputs = None
        local = self.builder.end_dataflow(outputs, self._output_comments)
        for name, value in defined.items():
            if not isinstance(value, Var) or value not in local:
                self.scope.define(name, value)
            elif self.failed and not outputs:
                self.scope.define(name, POISON)
            else:
                self.out_of_reach[name] = value
        self.failed |= failed_before
        self._statements(node.body[len(body) :])

    def _output(self, node: s.Simple, call: s.Call) -> None:
        assert self._outputs is not None
        self._output_comments = merge_comments(self._output_comments, self.comments.take(node.end))
        self.builder.seal_dataflow(self.span(call))
        for item in call.items:
            self.attempt(self._one_output, s.Simple("", item, item.start, item.end))

    def _one_output(self, node: s.Simple) -> None:
        assert self._outputs is not None and node.value is not None
        value = self.value(node.value)
        if not (isinstance(value, Tuple) and not value.fields):  # That is a name from `_void_declaration`.
            self._outputs.append(self.builder.local_variable(value))

    def _if(self, node: s.If) -> None:
        condition = self.builder.condition(self._condition(node.condition), self.span(node.condition))
        comments = self.builder.claim(self.comments.take(node.end))
        failed_before, self.failed = self.failed, False
        then, name = self._branch(node.body)
        if node.otherwise is None:
            if self.failed:
                raise Poisoned
            raise fault("missing-else", "this `if` needs an `else`, so that it always has a value")
        is_elif = node.otherwise.start == node.otherwise.end
        else_comments = None if is_elif else self.comments.take(node.otherwise.end)
        otherwise, other_name = self._branch(node.otherwise.body)
        if then is None or otherwise is None:
            raise Poisoned
        self.failed |= failed_before
        # TVM prints the empty tuple that ends a branch of statements as `_`.
        if (name.name or "_") != (other_name.name or "_"):
            found = " and ".join(f"`{end.name}`" if end.name else "a statement" for end in (name, other_name))
            message = f"both branches must end by assigning to one name, found {found}"
            raise fault(
                "branch-mismatch",
                message,
                other_name.span,
                labels=[(name.span, "the first branch ends here")],
            )
        value = self.builder.choice(condition, then, otherwise, self.span(node), else_comments)
        var = self.builder.emit(value, name.name, None, name.span, comments)
        self.scope.define(name.name, var)
        if self.context.mentions is not None:
            self.context.mentions += [(end.span, var) for end in (name, other_name) if end.span and end.name]

    def _condition(self, node: s.Expression) -> Expr:
        try:
            value = self.value(node)
            if type(value) is Unknown:
                return self._placeholder()
            return scalar.convert(value) if isinstance(value, bool) else to_expr(value)
        except Error as error:
            raise error.at(self.span(node)) from None

    def _branch(self, body: list[s.Statement]) -> tuple[Body | None, Any]:
        self.builder.begin_branch()
        with self.scope.nested():
            self._statements(body)
        try:
            return self.builder.end_branch(check=not self.failed)
        except Error as error:
            raise error.at(self.span(body[-1])) from None

    def _local_function(self, node: s.Definition) -> None:
        kind = callee_name(self, node.decorators[0].value) if len(node.decorators) == 1 else None
        if node.decorators and macros.is_macro(self, node):
            return self.define(node.name, macros.define(self, node))
        if kind != "R.function":
            raise fault(
                "unsupported", "a function inside a Relax function must be decorated with @R.function"
            )
        outer = self.builder, self._attrs, self._header, self._outputs, self._output_comments
        name, span = self.target_name(node.name), self.span(node.name)
        self._outputs = None
        # A `TypeVar` that the local function is the first to mention gives a variable to it alone.
        outer_symbols, self.symbols = self.symbols, dict(self.symbols)
        try:
            with self.scope.nested():
                self.outer_dimensions = self.builder.visible
                self._phrases.clear()
                signature = self.signature(node)
                self.outer_dimensions = ()
                itself = self.builder.assume(name, signature.ty, span)
                if all(param.name != name for param in signature.params):
                    self.scope.define(name, itself)
                function = self.function(node, signature, self.builder)
        finally:
            self.outer_dimensions, self.symbols = (), outer_symbols
            self._phrases.clear()
            self.builder, self._attrs, self._header, self._outputs, self._output_comments = outer
            self._result = None
        return self.define(node.name, self.builder.emit_function(function, itself))
