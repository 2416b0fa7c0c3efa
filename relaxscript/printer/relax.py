"""The canonical text of Relax functions and expressions."""

from collections.abc import Mapping
from typing import Any

from relaxscript.ir import (
    VOID,
    Apply,
    Binding,
    Body,
    Call,
    Comments,
    DataTypeImm,
    Dim,
    Expr,
    ExternFunc,
    FloatImm,
    Function,
    FuncType,
    GetItem,
    GlobalVar,
    If,
    IndexMap,
    IntImm,
    MatchCast,
    Node,
    PrimExpr,
    PrimOp,
    ShapeExpr,
    StringImm,
    StringType,
    SymVar,
    Tuple,
    TupleType,
    Type,
    Var,
    VDevice,
    subtyping,
)
from relaxscript.ir.text import parenthesise, quote
from relaxscript.ir.traversal import walk
from relaxscript.ops import Op
from relaxscript.ops.record import Param
from relaxscript.printer.writer import Document, Writer

_COMPUTED = (Call, Apply, GetItem, MatchCast, If)


class RelaxWriter(Writer):
    def __init__(self, document: Document, indent: str = "") -> None:
        super().__init__(document, indent)
        self._uses_class = False
        self._quote_dims = False

    def global_function(self, function: Function, name: str) -> None:
        self._header(function, name, local=False)
        if not self.document.self_contained:
            self.document.type_variables |= {self.names[var]: None for var in self.undeclared}
            self.undeclared.clear()
        self.undeclarable = self.document.undeclarable
        start = len(self.lines)
        self._body(function.body)
        self._return(function.body)
        preamble = [f"{self.names[var]} = T.{var.dtype}()" for var in self.undeclared]
        self.document.declared.update(self.names[var] for var in self.undeclared)
        if self._uses_class:
            preamble.append(f"cls = {self.document.class_name}")
        self.lines[start:start] = [self.indent + line for line in preamble]
        self.shallower()

    def _header(self, function: Function, name: str, local: bool) -> None:
        flags = ["pure=False"] * (not function.pure) + ["private=True"] * (function.private and not local)
        # Scalar parameters first, as a type may mention one that follows it.
        names = {
            param: self.define(param)
            for param in sorted(function.params, key=lambda p: type(p) is not SymVar)
        }
        self._quote_dims, cached, self._types = not local, self._types, {}
        params = [f"{names[param]}: {self.type(param.ty)}" for param in function.params]
        returns = None if _only_inferable(function.ret, function.body.result.ty) else self.type(function.ret)
        self._quote_dims, self._types = False, cached
        if not local:
            self._declare_forward_scalars(function)
        decorator = f"@R.function({', '.join(flags)})" if flags else "@R.function"
        self.definition(decorator, name, params, returns, function.comments)
        if function.docstring:
            self.line(function.docstring)
        if function.attrs:
            self.line(f"R.func_attr({self.value(function.attrs)})", function.comments.get("attrs"))

    def _declare_forward_scalars(self, function: Function) -> None:
        mentioned: set[Var] = set()
        for param in function.params:
            if param in mentioned:
                self.document.type_variables[self.names[param]] = None
            mentioned.update(param.ty.variables)

    def dim(self, dim: Dim) -> str:
        # Python evaluates a signature and a TypeVar has no arithmetic, so a formula there is quoted.
        quoted = type(dim) is PrimOp or (self.document.self_contained and type(dim) is SymVar)
        return quote(super().dim(dim)) if self._quote_dims and quoted else super().dim(dim)

    def _return(self, body: Body) -> None:
        self.line(f"return {self.expr(body.result)}", body.comments)

    def _body(self, body: Body, last_name: str | None = None) -> None:
        """The blocks. With `last_name`, the last binding is written under that name."""
        for block in body.blocks:
            if block.dataflow:
                self.line("with R.dataflow():", block.comments)
                self.deeper()
            last = block.bindings[-1] if last_name and block is body.blocks[-1] else None
            for binding in block.bindings:
                self._binding(binding, last_name if binding is last else None)
            if block.dataflow:
                self.line(f"R.output({', '.join(map(self.name, block.outputs))})", block.output_comments)
                self.shallower()

    def _binding(self, binding: Binding, name: str | None = None) -> None:
        var, value = binding.var, binding.value
        if isinstance(value, If):
            return self._if(value, name or self.define(var), "if", binding.comments)
        if isinstance(value, Function):
            return self._local_function(binding, value)
        text = self.expr(value, bound=True)
        if not var.name and not name and var.ty is VOID and value.ty is VOID and type(value) is not MatchCast:
            return self.line(text, binding.comments)
        needed = self.document.types or needs_annotation(binding, self.document.functions)
        annotation = f": {self.type(var.ty)}" if needed and not _only_inferable(var.ty, value.ty) else ""
        return self.line(f"{name or self.define(var)}{annotation} = {text}", binding.comments)

    def _local_function(self, binding: Binding, function: Function) -> None:
        self.lines += [self.indent + comment for comment in filter(None, _flat(binding.comments))]
        name = self.define(binding.var)
        with self.block():
            self._header(function, name, local=True)
            self._body(function.body)
            self._return(function.body)
        self.shallower()
        self.lines.append("")

    def _if(self, choice: If, name: str, keyword: str, comments: Comments | None) -> None:
        self.line(f"{keyword} {self.expr(choice.condition)}:", comments)
        self._branch(choice.then, name, choice.ty)
        only = _final_binding(choice.otherwise)
        if (
            only
            and isinstance(only.value, If)
            and len(list(choice.otherwise.bindings)) == 1
            and not choice.else_comments
        ):
            self._if(only.value, name, "elif", only.comments)
        else:
            self.line("else:", choice.else_comments)
            self._branch(choice.otherwise, name, choice.ty)

    def _branch(self, body: Body, name: str, ty: Type) -> None:
        self.deeper()
        with self.block():
            if _final_binding(body):
                self._body(body, name)
            else:
                self._body(body)
                annotation = f": {self.type(ty)}" if self.document.types else ""
                self.line(f"{name}{annotation} = {self.expr(body.result, bound=True)}", body.comments)
        self.shallower()

    def expr(self, expr: Expr, bound: bool = False) -> str:
        """The text of a value. With `bound` it follows `=`, where a plain number would mean a tensor."""
        if type(expr) is Var:
            return self.name(expr)
        if type(expr) is Call:
            return self._call(expr)
        if isinstance(expr, PrimExpr):
            return self.scalar(expr, None if bound and isinstance(expr, IntImm) else "int64")
        if isinstance(expr, Tuple):
            return parenthesise(map(self.expr, expr.fields)) if expr.fields else "R.tuple()"
        if isinstance(expr, ShapeExpr):
            return f"R.shape([{', '.join(map(self.dim, expr.values))}])"
        if isinstance(expr, GlobalVar):
            self._uses_class = self.document.class_name is not None
            return f"cls.{expr.name}" if self._uses_class else expr.name
        if isinstance(expr, Apply):
            return f"{self.expr(expr.callee)}({', '.join(map(self._argument, expr.args))})"
        if isinstance(expr, GetItem):
            if isinstance(expr.source, Tuple):
                return (
                    f"R.TupleGetItem(R.tuple({', '.join(map(self.expr, expr.source.fields))}), {expr.index})"
                )
            return f"{self.expr(expr.source)}[{expr.index}]"
        if isinstance(expr, MatchCast):
            return f"R.match_cast({self.expr(expr.value, bound=True)}, {self.type(expr.ty)})"
        if isinstance(expr, StringImm):
            return f"R.str({quote(expr.value)})"
        if isinstance(expr, DataTypeImm):
            return f'R.dtype("{expr.value or "void"}")'
        if isinstance(expr, ExternFunc):
            stated = "" if expr.ty is FuncType() else f", {self.type(expr.ty)}"
            return f"R.ExternFunc({quote(expr.symbol)}{stated})"
        return super().node(expr)

    def _argument(self, expr: Expr) -> str:
        """An argument at a place where TVM does not accept a plain Python number."""
        return f"R.prim_value({self.expr(expr)})" if isinstance(expr, IntImm) else self.expr(expr)

    def node(self, node: Node) -> str:
        if isinstance(node, IndexMap):
            inverse = f", inverse_index_map={self._lambda(node.inverse)}" if node.inverse else ""
            return f"T.index_map({self._lambda(node)}{inverse})"
        return (
            self.expr(node)
            if isinstance(node, Expr) and not isinstance(node, PrimExpr)
            else super().node(node)
        )

    def _lambda(self, mapping: IndexMap) -> str:
        with self.block():
            params = ", ".join(map(self.define, mapping.params))
            return f"lambda {params}: {parenthesise(self.scalar(result, None) for result in mapping.results)}"

    def _call(self, call: Call) -> str:
        op = call.op
        assert isinstance(op, Op)
        if not op.spelled:
            args = map(self._argument, filter(None, call.args))
            return f'tvm.relax.Call(tvm.ir.Op.get("relax.{op.name}"), [{", ".join(args)}])'
        parts: list[str] = []
        by_position = True
        operands, attrs = iter(call.args), iter(call.attrs)
        for param in op.params:
            value: Any = next(operands if param.kind.operand else attrs)
            if param.variadic:
                parts += (
                    map(self.expr, value.fields)
                    if param.kind.operand
                    else (f"{k}={self.value(v)}" for k, v in value)
                )
            elif not param.kind.operand:
                by_position = False
                leader = op.follows.get(param.name)
                default = call.attributes[leader] if leader else param.default
                if value is not default and (value != default or repr(value) != repr(default)):
                    parts.append(f"{param.name}={self._attribute(_written(param, value))}")
            elif value is param.default or self._is_default(param, value):
                by_position = False
            else:
                value = _written(param, value)
                text = self.expr(value) if isinstance(value, Expr) else self.value(value)
                parts.append(text if by_position and not param.keyword_only else f"{param.name}={text}")
        return f"R.{op.name}({', '.join(parts)})"

    def _is_default(self, param: Param, operand: Any) -> bool:
        literal = isinstance(operand, IntImm | FloatImm | StringImm) and type(operand) is type(param.default)
        return literal and self.expr(operand) == self.expr(param.default)

    def _attribute(self, value: Any) -> str:
        return quote(self.vdevice(value)) if isinstance(value, VDevice) else self.value(value)


def needs_annotation(binding: Binding, functions: Mapping[str, Any]) -> bool:
    """Whether the variable would get another type if it were read without its annotation."""
    value = binding.value
    if not _same(binding.var.ty, value.ty):
        return True
    # The type of a function that the value refers to may have been narrowed after the value was typed.
    return type(value) is not Call and any(
        isinstance(node, GlobalVar) and node.name in functions and node.ty is not functions[node.name].ty
        for node in walk(value)
    )


def _written(param: Param, value: Any) -> Any:
    return param.kind.written(value) if param.kind.written and value is not None else value


def _final_binding(body: Body) -> Binding | None:
    """The binding that computes a branch's value, if it can be written as the branch's last line."""
    if not body.blocks or body.blocks[-1].dataflow or body.comments:
        return None
    last = body.blocks[-1].bindings[-1]
    return last if last.var is body.result and isinstance(last.value, _COMPUTED) else None


def _only_inferable(ty: Type, inferred: Type) -> bool:
    """Whether to leave out the annotation: TVM 0.27 cannot read a string type inside a tuple type."""
    if type(ty) is not TupleType or ty is not inferred:
        return False
    return any(type(item) is StringType or _only_inferable(item, item) for item in ty.fields)


def _same(a: Type, b: Type) -> bool:
    return subtyping.fit(a, b) is subtyping.fit(b, a) is subtyping.Fit.ALWAYS and _is_plain(a, b)


def _is_plain(a: Type, b: Type) -> bool:
    """False if a shape variable is involved: that fits the dimensions it holds, but is another type."""
    return a is b or all(type(var) is SymVar for var in (*a.variables, *b.variables))


def _flat(comments: Comments | None) -> tuple[str | None, ...]:
    return (*comments.above, comments.beside) if comments else ()
