"""Relax's expressions: calls of ops and functions, operators on tensors, and indexing."""

from collections.abc import Container, Iterable
from functools import cache
from typing import Any

from relaxscript import ops
from relaxscript.builder.typer import Typer
from relaxscript.diagnostics import Diagnostic, Error, Label, Span, fault
from relaxscript.ir import (
    ANY,
    Apply,
    Call,
    Expr,
    ExternFunc,
    FuncType,
    GetItem,
    GlobalVar,
    IndexMap,
    MatchCast,
    PrimExpr,
    ShapeExpr,
    ShapeType,
    SymVar,
    TensorType,
    Tuple,
    TupleType,
    Var,
    VDevice,
    scalar,
)
from relaxscript.ir.arith.evaluation import MATH
from relaxscript.ir.text import describe
from relaxscript.ops import Helper, Op, operators
from relaxscript.ops.kinds import VIRTUAL_DEVICE, expected, to_expr
from relaxscript.ops.spellings import INSPECTIONS, modernise
from relaxscript.parser.arithmetic import PYTHON_TESTS
from relaxscript.parser.compat import spellings
from relaxscript.parser.context import Context
from relaxscript.parser.evaluator import Builtin, Evaluator
from relaxscript.parser.metadata import Metadata
from relaxscript.parser.python.taint import TAINTED, UNTAINTED
from relaxscript.parser.python.unknowns import Unknown, holds_unknown
from relaxscript.parser.relax.builtins import BUILTINS, known_type
from relaxscript.parser.scalar_builtins import dtype_builtin
from relaxscript.parser.scope import TypeVariable
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.comments import CommentQueue
from relaxscript.parser.syntax.lalr import phrase_items
from relaxscript.parser.syntax.tree import Token

# The arguments that can be left out of a type when their values are unknown.
_LEFT_OUT = {
    **dict.fromkeys(
        [("R.Tensor", "shape"), ("R.Tensor", "dtype"), ("R.Tensor", "vdevice"), ("R.Shape", "values")]
    ),
    **dict.fromkeys([("R.Tensor", "ndim"), ("R.Shape", "ndim")], -1),
}


class RelaxEvaluator(Evaluator):
    builtins = BUILTINS

    def __init__(self, context: Context, comments: CommentQueue, typer: Typer) -> None:
        super().__init__(context, comments)
        self.typer = typer
        # Variables of dataflow blocks that have ended, to explain why they are undefined.
        self.out_of_reach: dict[str, Any] = {}
        # Up to 0.25, `R.match_cast(x, R.Prim(value=n))` also defined `n`. Maps each such cast to its `n`.
        self.cast_values: dict[Expr, SymVar] = {}
        # While a local function's signature is read, these are the enclosing function's variables.
        # A dimension in quotes with the name of one of them is a new variable.
        self.outer_dimensions: Container[Any] = ()
        self.callee: Any = None

    def builtin(self, name: str) -> Any:
        found = BUILTINS.get(name) or (ops.find(name[2:]) if name.startswith("R.") else dtype_builtin(name))
        if found is None and name[2:] in MATH and name.startswith("T."):
            from relaxscript.parser.tir.scalars import BUILTINS as KERNEL_BUILTINS

            return KERNEL_BUILTINS[name]
        return found

    def builtin_names(self) -> Iterable[str]:
        return [*(f"R.{name}" for name in ops.declared()), *BUILTINS]

    def undefined(self, name: str, node: Token) -> Any:
        if name == "metadata":
            return Metadata()
        if self._in_string and node.text == name:
            self.scope.define(name, TypeVariable())
            return self.name(node)
        if isinstance(hidden := self.out_of_reach.get(name), Var):
            raise fault(
                "dataflow-escape",
                f"`{name}` is local to a dataflow block that has ended",
                labels=[(hidden.span, "defined in the block here")],
                help=f"add it to the block's R.output({name})",
            )
        return super().undefined(name, node)

    def dimension(self, text: str, span: Span) -> Any:
        """Evaluate a dimension in quotes. A name that is not yet defined declares a new variable."""
        if text.isidentifier() and text.isascii():
            meaning = self.names.get(text)
            meaning = self.symbols.get(meaning) if isinstance(meaning, TypeVariable) else meaning
            if isinstance(meaning, SymVar) and meaning in self.outer_dimensions:
                self.scope.define(text, TypeVariable())
            self._in_string, outer = self._in_string or span, self._in_string
            try:
                return self.name(Token("NAME", text, span.start, span.end))
            finally:
                self._in_string = outer
        return self.quoted(text, span)

    def vdevice(self, value: Any) -> VDevice | None:
        """The device that "kind:index" names among the module's."""
        if value is None or isinstance(value, VDevice):
            return value and self._listed(value)
        if not isinstance(value, str):
            raise expected('a device such as "cuda:0"', value)
        kind, index, *scope = value.split(":") if ":" in value else (value, "0")
        devices = [d for d in self.context.global_infos.get("vdevice", ()) if isinstance(d, VDevice)]
        devices = [device for device in devices if kind in (device.kind, "vdevice")]
        if index == "-1":  # TVM prints this for a device that the module does not list.
            return self._listed(VDevice(kind, 0, scope[0] if scope else "global"))
        if index not in map(str, range(len(devices))):
            hint = 'list it in I.module_global_infos({"vdevice": [I.vdevice(...)]})'
            raise fault("unknown-device", f"the module has no device {describe(value)}", help=hint)
        return devices[int(index)]

    def _listed(self, device: VDevice) -> VDevice:
        """Text can name a device only by its place in the module's list, so one that is missing is added."""
        infos = self.context.global_infos
        devices = infos.get("vdevice", ())
        for other in devices:
            if isinstance(other, VDevice) and all(
                getattr(other, field) == getattr(device, field)
                for field in ("options", "vdevice_id", "memory_scope")
            ):
                return other
        infos["vdevice"] = (*devices, device)
        return device

    def taint_of(self, value: Any) -> int:
        """A Relax value is tainted if its type leaves something out. A symbolic size is exact."""
        ty = value.ty if isinstance(value, Var | GlobalVar | Call | Apply | GetItem | MatchCast) else value
        return TAINTED if type(value) is Unknown or _is_vague(ty) else UNTAINTED

    def spread_taint(self, value: Any) -> None:
        """Nothing needs recording, since a variable's type shows whether it is tainted."""

    def placeholder(self, parameter: str, value: Any) -> Any:
        if isinstance(value, tuple | list) and parameter in ("shape", "values", "value"):
            return self.shape(value)
        if type(value) is Unknown and isinstance(self.callee, Builtin):
            return _LEFT_OUT.get((self.callee.name, parameter), value)
        return super().placeholder(parameter, value)

    def invoke(self, callee: Any, args: list[Any], keywords: dict[str, Any], node: Any) -> Any:
        if not self.context.missing:
            return self._invoke(callee, args, keywords, node)
        self.taint, self.callee = UNTAINTED, callee
        self.note((callee, args, keywords))
        if type(callee) is not Builtin and holds_unknown((args, keywords)):
            if type(callee) is Op:
                given = callee.assign(args, keywords)
                if "shape" in given:
                    args, keywords = [], given | {"shape": self.shape(given["shape"])}
            if holds_unknown((args, keywords)):
                return self.unknown()
        result = self._invoke(callee, args, keywords, node)
        self.taint = UNTAINTED
        self.note(result)
        return result

    def _invoke(self, callee: Any, args: list[Any], keywords: dict[str, Any], node: Any) -> Any:
        try:
            if type(callee) is Op:
                return self._call_op(callee, args, keywords, node)
            if type(callee) is Helper:
                return self.typer.typed(callee(*args, **keywords), self.span(node))
            if isinstance(callee, ExternFunc) and callee.ty is FuncType():
                return self._call_op(ops.get("call_packed"), [callee, *args], keywords, node)
            if isinstance(callee, Expr):
                if keywords:
                    raise fault(
                        "bad-argument",
                        f"a function takes its arguments by position, found `{min(keywords)}=`",
                    )
                return self.typer.apply(callee, tuple(map(to_expr, args)), self.span(node))
        except Error as error:
            raise Error(self._blamed(d, callee, args, keywords, node) for d in error.diagnostics) from None
        return super().invoke(callee, args, keywords, node)

    def _call_op(self, op: Op, args: list[Any], keywords: dict[str, Any], node: Any) -> Expr:
        if replaced := modernise(op, args, keywords):
            return self.typer.typed(replaced, self.span(node))
        if _takes_dtype(op):
            args = list(map(spellings.dtype_name, args))
            keywords = {name: spellings.dtype_name(value) for name, value in keywords.items()}
        if _has_written_forms(op):
            args, keywords = (
                [_with_types(arg) for arg in args],
                {k: _with_types(v) for k, v in keywords.items()},
            )
            if names := _device_parameters(op):
                given = op.assign(args, keywords)
                args, keywords = [], given | {name: self.vdevice(given.get(name)) for name in names}
        return self.typer.call(op, *op.bind(args, keywords), self.span(node))

    def _blamed(
        self, found: Diagnostic, callee: Any, args: list[Any], keywords: dict[str, Any], node: Any
    ) -> Diagnostic:
        """Move an error to the argument at fault, and label where the operands involved are defined."""
        if found.span or not found.blame:
            return found
        written = [node.left, node.right] if isinstance(node, s.Binary) else list(getattr(node, "items", ()))
        if written and type(written[-1]) is Token and written[-1].type == "KEYWORDS_PHRASE":
            written[-1:] = phrase_items(self.source, written[-1])
        names = (
            [param.name for param in callee.params] if isinstance(callee, Op) else map(str, range(len(args)))
        )
        places: dict[str, tuple[Any, Any]] = dict(zip(names, zip(written, args, strict=False), strict=False))
        for item in written:
            if isinstance(item, s.Keyword):
                name = spellings.KEYWORDS.get(item.name.text, item.name.text)
                places[name] = item, keywords.get(name)
        blamed = [places[name] for name in found.blame if name in places]
        variables = dict.fromkeys(value for _, value in blamed if isinstance(value, Var))
        labels = [Label(var.span, f"`{var.name}` is {var.ty}") for var in variables if var.span]
        span = self.span(blamed[0][0] if len(found.blame) == len(blamed) == 1 else node)
        return found._replace(span=span, labels=(*found.labels, *labels), blame=())

    def infix(self, op: str, left: Any, right: Any, node: Any) -> Any:
        if (_is_value(left) or _is_value(right)) and op not in PYTHON_TESTS:
            record, operands = operators.binary(op, left, right)
            return self.invoke(record, list(operands), {}, node)
        return super().infix(op, left, right, node)

    def prefix(self, op: str, operand: Any, node: s.Unary) -> Any:
        if _is_value(operand):
            return operand if op == "+" else self.invoke(operators.unary(op, operand), [operand], {}, node)
        return super().prefix(op, operand, node)

    def index(self, base: Any, index: Any, node: s.Subscript) -> Any:
        if isinstance(base, Metadata):
            return base.item(index, self, node)
        if isinstance(base, Builtin) and base.name in ("R.Tensor", "R.Tuple"):
            return self.invoke(base, list(index) if isinstance(index, tuple) else [index], {}, node)
        if isinstance(base, ShapeExpr | Tuple):
            base = base.values if isinstance(base, ShapeExpr) else base.fields
        if isinstance(base, Expr):
            if type(index) is not int:
                raise fault("bad-index", f"expected a constant integer index, found {describe(index)}")
            return self.typer.get_item(base, index, self.span(node))
        return super().index(base, index, node)

    def subscript(self, node: s.Subscript) -> Any:
        owner, _, field = (s.dotted_name(node.base) or "").rpartition(".")
        if f"{field}[]" in INSPECTIONS and _is_value(self.names.get(owner)):
            args = [self.names[owner], self.value(node.subscript)]
            return self.invoke(ops.get(INSPECTIONS[f"{field}[]"]), args, {}, node)
        return super().subscript(node)

    def _members(self, base: Any, members: str, node: Any) -> Any:
        if members in INSPECTIONS and _is_value(base):
            return self.invoke(ops.get(INSPECTIONS[members]), [base], {}, node)
        return super()._members(base, members, node)

    def member(self, base: Any, name: str) -> Any:
        if isinstance(base, Expr) and name == "astype":
            call = self.invoke
            return Builtin(name, lambda reader, dtype: call(ops.get(name), [base, dtype], {}, reader.current))
        if isinstance(base, Expr) and spellings.MEMBERS.get(name, name) == "ty":
            return base.ty
        ty = base.ty if _is_value(base) else base
        if isinstance(ty, TensorType) and name in ("shape", "dtype", "ndim"):
            return ShapeExpr(ty.dims) if name == "shape" and ty.dims is not None else getattr(ty, name)
        if (isinstance(ty, ShapeType) and name in ("values", "ndim")) or (
            isinstance(ty, TupleType) and name == "fields"
        ):
            return getattr(ty, name)
        return super().member(base, name)

    def lambda_(self, node: s.Lambda) -> IndexMap:
        params = tuple(SymVar(self.target_name(name), "int64", self.span(name)) for name in node.names)
        with self.scope.nested():
            for name, param in zip(node.names, params, strict=True):
                # Unknown code may call it with anything.
                self.define(name, Unknown() if self.on_unknown_path else param)
            results = self.value(node.body)
        listed = results if isinstance(results, tuple | list) else (results,)
        return IndexMap(params, tuple(scalar.convert(result, "int64") for result in listed))


def _is_vague(ty: Any) -> bool:
    if isinstance(ty, TensorType):
        return ty.dtype is None or ty.dims is None
    if isinstance(ty, TupleType):
        return any(map(_is_vague, ty.fields))
    if isinstance(ty, FuncType):
        return any(map(_is_vague, ty.params or ()))
    return ty is ANY or (isinstance(ty, ShapeType) and ty.values is None)


def _is_value(value: Any) -> bool:
    return isinstance(value, Expr) and not isinstance(value, PrimExpr)


@cache
def _has_written_forms(op: Op) -> bool:
    """Whether an argument may be a bare type name or the name of a device."""
    return bool(_device_parameters(op)) or not {"out_ty", "ty_args"}.isdisjoint(op.attribute_names)


@cache
def _device_parameters(op: Op) -> list[str]:
    return [param.name for param in op.params if param.kind is VIRTUAL_DEVICE]


@cache
def _takes_dtype(op: Op) -> bool:
    return any(param.name.endswith("dtype") for param in op.params)


def _with_types(value: Any) -> Any:
    return type(value)(map(known_type, value)) if isinstance(value, tuple | list) else known_type(value)
