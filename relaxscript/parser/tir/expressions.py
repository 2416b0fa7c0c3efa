"""Evaluates the expressions of a kernel: loads, regions, operators, and the members of buffers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from relaxscript.builder.tir import buffers, intrinsics
from relaxscript.diagnostics import Error, fault
from relaxscript.ir import FuncType, GlobalVar, Opaque, PrimExpr, PrimOp, SymVar, dtypes, scalar, tir
from relaxscript.ir.buffers import data_of, kind_of, offset_of, strides_of
from relaxscript.ir.text import describe
from relaxscript.parser import arithmetic
from relaxscript.parser.compat import kernel_builtins, spellings
from relaxscript.parser.evaluator import Builtin, Evaluator
from relaxscript.parser.metadata import Metadata
from relaxscript.parser.python.macros import Macro
from relaxscript.parser.python.taint import DTYPE_TAINTED, TAINTED
from relaxscript.parser.python.unknowns import Unknown
from relaxscript.parser.resolver import callee_name
from relaxscript.parser.scalar_builtins import DTypeBuiltin, dtype_builtin
from relaxscript.parser.scope import ModuleReference
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.lalr import phrase_items
from relaxscript.parser.syntax.tree import Token
from relaxscript.parser.tir import builtins, memory, scalars
from relaxscript.parser.tir.values import Deferred, LetType, LocalArray

BUILTINS = scalars.BUILTINS | memory.BUILTINS | builtins.BUILTINS | kernel_builtins.BUILTINS
# Their arguments are regions, where a slice is a range rather than a vector.
_TAKE_REGIONS = (BUILTINS["T.reads"], BUILTINS["T.writes"])
_TAKE_A_REGION_FIRST = (BUILTINS["T.match_buffer"], BUILTINS["T.realize"])
# Among their arguments, a parameter of one element is the buffer and not its element.
_TAKE_BUFFERS = frozenset(
    BUILTINS[f"T.{name}"] for name in ("call_packed", "call_cpacked", "attr", "BufferLoad", "buffer_store")
)
# `call` reads it from its syntax, since it binds a name in its first argument.
_LET = BUILTINS["T.Let"] = Builtin("T.Let", lambda reader, expr, where: None)
_SCALAR_METHODS = {"astype": BUILTINS["T.cast"], "equal": BUILTINS["T.EQ"]}
_LOGICAL = ("and", "or")
# The parameters of builtins that take scalars or tuples of them.
_TAKE_SCALARS = frozenset(
    [
        "a",
        "b",
        "binding",
        "dom",
        "elem_offset",
        "expr",
        "extent",
        "extents",
        "f",
        "false_value",
        "lhs",
        "rhs",
        "start",
        "step",
        "stop",
        "t",
        "true_value",
        "value",
        "x",
        "y",
    ]
)
# Placeholders for the arguments on which no error depends.
_HARMLESS = {"name": "unknown", "scope": "global", "thread": "threadIdx.x", "align": 0, "offset_factor": 0}


class KernelEvaluator(Evaluator):
    builtins = BUILTINS
    # Dumps write a parameter of one element as `A` for `A[0]`. These are the loads that such names stand for.
    scalar_parameters: frozenset[tir.Load] = frozenset()

    size_dtype = "int32"

    def placeholder(self, parameter: str, value: Any) -> Any:
        if parameter in _TAKE_SCALARS:
            return self.sizes_in(value)
        if parameter == "dtype":
            self.taint = DTYPE_TAINTED
            return "float32"
        if parameter == "strides" and type(value) is Unknown:
            return None
        if parameter in ("shape", "strides"):
            return self.shape(value)
        return _HARMLESS[parameter] if parameter in _HARMLESS else super().placeholder(parameter, value)

    def builtin(self, name: str) -> Any:
        name = spellings.KERNEL_NAMES.get(name, name)
        return LetType() if name == "T.let" else BUILTINS.get(name) or dtype_builtin(name)

    def builtin_names(self) -> Iterable[str]:
        return [*BUILTINS, "T.let", *(f"T.{dtype}" for dtype in dtypes.COMMON)]

    def undefined(self, name: str, node: Token) -> Any:
        return Metadata() if name == "metadata" else super().undefined(name, node)

    def member(self, base: Any, name: str) -> Any:
        if self.taint and name in ("dtype", "ty"):
            return self.unknown()
        if isinstance(base, tir.Buffer):
            if name in _BUFFER_FIELDS:
                if self.context.missing and name != "data":
                    self.taint = max(self.taint, TAINTED)
                return _BUFFER_FIELDS[name](base)
            if name in memory.METHODS:
                return _bound(memory.METHODS[name], base)
        elif isinstance(base, tir.Load) and name in ("source", "buffer"):
            return base.buffer
        elif isinstance(base, tir.Pointer) and name == "ty":
            return Opaque("T.handle", (base.element, base.scope) if base.element else ())
        elif isinstance(base, PrimExpr) and name == "ty":
            return base.dtype
        elif isinstance(base, PrimExpr) and name in _SCALAR_METHODS:
            return _bound(_SCALAR_METHODS[name], base)
        elif isinstance(base, ModuleReference) and type(base.functions.get(name)) is Unknown:
            return self.lack(name, self.span(self.statement), "is a function that is not known")
        elif isinstance(base, ModuleReference) and name in self.context.definitions:
            # Kernels may call those below them, which have not been read yet.
            return GlobalVar(name, FuncType(), self.span(self.context.definitions[name].name))
        return super().member(base, name)

    def call(self, node: s.Call) -> Any:
        callee = self.value(node.callee)
        if self.context.leans_on_python and type(callee) in (Macro, Unknown):
            return self.call_python(callee, node)
        if type(callee) is Builtin and callee in _TAKE_REGIONS:
            return self.invoke(callee, self._regions(node.items), {}, node)
        if callee in _TAKE_A_REGION_FIRST and node.items and type(node.items[0]) is s.Subscript:
            args, keywords = self.arguments(node.items[1:])
            regions = self._regions(node.items[:1])
            return self.invoke(callee, [*regions, *args], keywords, node) if regions else self.unknown()
        if callee is _LET:
            return self._let_in(node)
        args, keywords = self.arguments(node.items)
        if self.context.leans_on_python:
            self.lack_helpers((args, keywords), node)
        if self.scalar_parameters:
            args = self._with_buffers(callee, args)
        if isinstance(callee, GlobalVar) and not keywords:
            return self._call_kernel(callee, args)
        return self.invoke(callee, args, keywords, node)

    def _with_buffers(self, callee: Any, args: list[Any]) -> list[Any]:
        """The arguments, with each of `scalar_parameters` as its buffer where the callee takes a buffer."""
        if isinstance(callee, GlobalVar):
            params = self.context.definitions[callee.name].parameters
            written = [dtype_builtin(callee_name(self, param.annotation) or "") for param in params]
            by_value = {index for index, each in enumerate(written) if each and each.dtype != "handle"}
        elif isinstance(callee, Builtin) and callee in _TAKE_BUFFERS:
            by_value = set()
        else:
            return args
        return [arg if index in by_value else self.as_buffer(arg) for index, arg in enumerate(args)]

    def as_buffer(self, value: Any) -> Any:
        return value.buffer if type(value) is tir.Load and value in self.scalar_parameters else value

    def _let_in(self, node: s.Call) -> tir.LetIn:
        """`T.Let(body, where={var: value})`. In a loop's range, dumps declare `var` a line too late."""
        given = list(node.items)
        if given and type(last := given[-1]) is Token and last.type == "KEYWORDS_PHRASE":
            given[-1:] = phrase_items(self.source, last)
        items = [item.value if type(item) is s.Keyword else item for item in given]
        if given and type(given[0]) is s.Keyword and given[0].name.text == "where":
            items.reverse()
        entries = items[1].items if len(items) == 2 and type(items[1]) is s.Display else []
        pair = entries[0].parts if len(entries) == 1 and type(entries[0]) is s.Slice else ()
        key, written = pair if len(pair) == 2 else (None, None)
        if type(key) is not Token or written is None:
            raise fault("bad-argument", "T.Let takes an expression and `where={variable: value}`")
        value = scalar.convert(self.value(written))
        with self.scope.nested():
            if not self.is_defined(key.text):
                name, span = self.target_name(key), self.span(key)
                is_pointer = value.dtype == "handle"
                self.define(
                    key, tir.Pointer(name, span=span) if is_pointer else SymVar(name, value.dtype, span)
                )
            var, body = self.value(key), scalar.convert(self.value(items[0]))
        if not isinstance(var, SymVar | tir.Pointer):
            raise fault("bad-argument", f"expected a variable to bind, found {describe(var)}", self.span(key))
        if value.dtype != var.dtype:
            raise fault("dtype-mismatch", f"`{var.name}` is {var.dtype}, but its value is {value.dtype}")
        return tir.LetIn(value, var, body, *scalar.measure((value, body)))

    def _call_kernel(self, callee: GlobalVar, args: list[Any]) -> PrimOp:
        definition = self.context.definitions[callee.name]
        if len(args) != len(definition.parameters):
            message = f"`{callee.name}` takes {len(definition.parameters)} arguments, found {len(args)}"
            raise fault("bad-argument", message, labels=[(callee.span, "defined here")])
        operands = (arg if isinstance(arg, tir.Buffer | str) else scalar.convert(arg) for arg in args)
        return scalar.make("call", (callee, *operands), self.result_dtype(definition) or "void")

    def result_dtype(self, definition: s.Definition) -> str | None:
        written = definition.returns and self.value(definition.returns)
        if written is not None and not isinstance(written, DTypeBuiltin | tir.Pointer):
            message = f"expected a kernel to return a scalar or None, found {describe(written)}"
            raise fault("bad-type", message, self.span(definition.returns))
        return None if written is None else written.dtype

    def _regions(self, items: Iterable[s.Expression]) -> list[tir.Region]:
        found: list[tir.Region] = []
        for item in items:
            try:
                if type(item) is s.Subscript and isinstance(base := self.value(item.base), tir.Buffer):
                    found.append(buffers.region(base, self.indices(item)))
                elif type(item) is s.Display:
                    found += self._regions(item.items)
                elif type(item) is s.Grouped:
                    found += self._regions([item.inner])
                else:
                    value = self.value(item.value if type(item) is s.Starred else item)
                    found += map(_as_region, value if isinstance(value, tuple | list) else [value])
            except Error as error:
                if not self.is_excused(error):
                    raise error.at(self.span(item)) from None
        return found

    def indices(self, node: s.Subscript) -> list[Any]:
        index = node.subscript
        parts = index.items if type(index) is s.Display else [index]
        if self.context.mentions is None and self._looked_up is None and not self.context.missing:
            # Nearly every index is a plain variable.
            known = self.names.get
            found = [known(part.text) if type(part) is Token else None for part in parts]
            if all(type(item) is SymVar for item in found):
                return found
        found = self._indices(parts)
        if len(found) == 1 and type(found[0]) is Unknown and type(index) is not s.Display:
            raise fault("bad-index", "an unknown index may be a tuple of any length")
        found = list(found[0]) if len(found) == 1 and isinstance(found[0], tuple | list) else found
        return self.shape(found) if self.taint else found

    def subscript(self, node: s.Subscript) -> Any:
        base = self.value(node.base)
        if type(base) is tir.Buffer:
            taint = self.taint
            load = buffers.load(base, self.indices(node))
            self.taint = taint  # An element's dtype does not depend on its indices.
            return load
        parts = node.subscript.items if type(node.subscript) is s.Display else None
        index = self._index(node.subscript) if parts is None else tuple(self._indices(parts))
        if isinstance(base, LetType):
            return LetType(index)
        if type(base) is DTypeBuiltin:
            return LocalArray(index if isinstance(index, tuple) else (index,), base.dtype)
        if base is BUILTINS["T.handle"]:
            return self.invoke(base, list(index) if isinstance(index, tuple) else [index], {}, node)
        if base is BUILTINS["T.Buffer"]:
            return self.invoke(base, list(index) if _names_dtype(index) else [index], {}, node)
        if isinstance(base, Metadata):
            return base.item(index, self, node)
        if isinstance(base, PrimExpr) and kind_of(base) != "void" and dtypes.info(base.dtype).lanes > 1:
            return intrinsics.shuffle([base], [index])
        return self.index(base, index, node)

    def infix(self, op: str, left: Any, right: Any, node: Any) -> Any:
        if self.is_python:
            return arithmetic.binary(op, left, right)
        if isinstance(left, PrimExpr):
            if op in _LOGICAL or (op in scalar.COMPARISONS and isinstance(right, int | float)):
                return _as_written(op, left, right)
            if op in scalar.BINARY and isinstance(right, PrimExpr):
                return scalar.apply(op, left, right)
        elif isinstance(right, PrimExpr) and (op in _LOGICAL or op in scalar.COMPARISONS):
            return _as_written(op, left, right)
        return arithmetic.binary(op, left, right)

    def prefix(self, op: str, operand: Any, node: s.Unary) -> Any:
        if op == "not" and isinstance(operand, PrimExpr):
            return BUILTINS["T.Not"].function(self, operand)
        return arithmetic.unary(op, operand)

    def lambda_(self, node: s.Lambda) -> Deferred:
        return Deferred(node)


_BUFFER_FIELDS: dict[str, Any] = {
    "data": data_of,
    "shape": lambda buffer: buffer.shape,
    "strides": strides_of,
    "elem_offset": offset_of,
}


def _bound(method: Builtin, owner: Any) -> Builtin:
    def call(reader: Evaluator, *args: Any, **keywords: Any) -> Any:
        return reader.invoke(method, [owner, *args], keywords, reader.current)

    return Builtin(method.name, call)


def _names_dtype(index: Any) -> bool:
    return isinstance(index, tuple) and len(index) == 2 and isinstance(index[1], str)


def _as_region(value: Any) -> tir.Region:
    if not isinstance(value, tir.Load):
        raise fault("type-mismatch", f"expected a region such as `A[i, 0:4]`, found {describe(value)}")
    return buffers.region(value.buffer, value.indices)


def _like(value: Any, other: Any) -> Any:
    """A Python number as a literal of the other operand's dtype, if it fits there."""
    if not isinstance(value, int | float) or not isinstance(other, PrimExpr):
        return value
    kind = kind_of(other)
    if kind in ("handle", "void"):
        return value
    element = dtypes.info(other.dtype).element
    fits = kind == "float" or (isinstance(value, int) and value in dtypes.integer_range(element))
    return scalar.literal(value, element) if fits else value


def _as_written(op: str, left: Any, right: Any) -> PrimExpr:
    """A comparison, `and` or `or`. TVM does not fold these, and a number takes the other operand's dtype."""
    left, right = _like(left, right), _like(right, left)
    a, b = scalar.unify(left, right)
    if op in _LOGICAL and kind_of(a) != "bool":
        raise fault("dtype-mismatch", f"`{op}` expects bool operands, found {a.dtype}")
    return scalar.make(op, (a, b), scalar.result_dtype(op, a.dtype))
