"""Prints a function as lines of canonical text, with a placeholder (a slot) for each variable's name."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from relaxscript.diagnostics import Span
from relaxscript.ir import (
    Binding,
    Body,
    Comments,
    Constant,
    Dim,
    Expr,
    ExternFunc,
    Function,
    GlobalVar,
    If,
    Layout,
    Module,
    Node,
    OmittedConstant,
    PrimExpr,
    PrimOp,
    Variable,
    VDevice,
    tir,
)
from relaxscript.ir.arith import dims
from relaxscript.ir.sizes import sizes_of
from relaxscript.ir.text import Names
from relaxscript.printer.constants import ConstantTable, reference
from relaxscript.printer.relax import RelaxWriter
from relaxscript.printer.tir import KernelWriter
from relaxscript.printer.writer import INDENT, Document, Writer

# No script holds this character, since the printer escapes it in strings.
SLOT = "\0"
_SHOWN_BYTES = 128
_LABEL = re.compile(r"(?:\0[^=]* = |with |@)?(->|[\w.]*)")


class Callee(NamedTuple):
    """A slot for a function of the module, which may have been renamed."""

    function: str

    @property
    def name(self) -> str:
        return f"cls.{self.function}"


class Omitted(NamedTuple):
    """A slot for an omitted constant, since adding a constant renumbers all those after it."""

    number: int

    @property
    def name(self) -> str:
        return reference(self.number)


@dataclass(eq=False, slots=True)
class Line:
    """A statement, the head of a compound one, or a parameter."""

    # The text, with SLOT in the place of each of `slots`.
    template: str
    slots: list[Any]
    depth: int
    # The binding, parameter, result type or kernel statement that it stands for. `else:` has none.
    node: Any
    span: Span | None
    # What it does, in a word: "R.add", "for", "store", "parameter".
    label: str
    # Whether it follows from other lines, as the regions of a simple block do.
    implied: bool = False
    # A binding's inferred type, as a template and its slots.
    inferred: tuple[str, list[Any]] | None = None
    index: int = 0
    parent: Line | None = None
    # The slots that first appear in this line. `uses` has the rest.
    defines: list[Any] = field(default_factory=list)
    uses: list[Any] = field(default_factory=list)

    @property
    def text(self) -> str:
        if type(self.node) is tir.Block:
            return self.template.replace("()", f'("{self.node.name}")')
        names = [slot.name for slot in self.slots]
        return "".join(map(str.__add__, self.template.split(SLOT), [*names, ""]))

    def annotated(self) -> Line:
        """A binding with its type written out, as it is anyway where inference would give another."""
        if not self.inferred:
            return self
        template, slots = self.inferred
        template = f"{SLOT}: {template}{self.template[1:]}"
        return replace(self, template=template, slots=[self.slots[0], *slots, *self.slots[1:]], inferred=None)

    @property
    def is_binding(self) -> bool:
        return type(self.node) is Binding

    @property
    def callees(self) -> list[Callee]:
        return [slot for slot in self.slots if type(slot) is Callee]


def listing(module: Module, name: str) -> list[Line]:
    """The lines of one function. Inferred types are omitted, so a changed type shows only at its source."""
    function, document = module.functions[name], _document(module)
    if isinstance(function, Function):
        with dims.assuming(sizes_of(function)):
            _RelaxLister(document).global_function(function, "")
    elif isinstance(function, ExternFunc):
        lister = _RelaxLister(document)
        lister.line(lister.expr(function))
    else:
        _KernelLister(document, "", function.s_tir).kernel("", function)
    # The printer adds plain strings for declarations such as `cls = Module`.
    written: list[Any] = document.lines
    return _linked([line for line in written if type(line) is Line])


def value_line(module: Module, value: Any) -> Line:
    """The value of a module's attribute, or a list of its global infos."""
    lister = _RelaxLister(_document(module))
    return lister.add(lister.value(value))


def _document(module: Module) -> Document:
    devices = [device for device in module.global_infos.get("vdevice", ()) if isinstance(device, VDevice)]
    document = Document(Layout(), devices, False, ConstantTable())
    document.functions = module.functions
    return document


def _linked(lines: list[Line]) -> list[Line]:
    seen: set[Any] = set()
    open_lines: list[Line] = []
    for index, line in enumerate(lines):
        while open_lines and open_lines[-1].depth >= line.depth:
            open_lines.pop()
        line.index, line.parent = index, open_lines[-1] if open_lines else None
        open_lines.append(line)
        line.uses = [slot for slot in line.slots if slot in seen or type(slot) is Callee]
        line.defines = [s for s in dict.fromkeys(line.slots) if s not in seen and type(s) is not Callee]
        seen.update(line.defines)
    return lines


class _Lister(Writer):
    """A mixin that makes a printer emit `Line`s. In its text, a slot is a number between two SLOTs."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.slots: list[Any] = []
        self.function_node: Any = None

    def slot(self, item: Any) -> str:
        self.slots.append(item)
        return f"{SLOT}{len(self.slots) - 1}{SLOT}"

    def define(self, var: Variable) -> str:
        name = self.names[var] = self.slot(var)
        return name

    def name(self, var: Variable) -> str:
        if var not in self.names:
            self.define(var)
        return super().name(var)

    def deeper(self) -> None:
        self.indent += INDENT

    def split(self, text: str) -> tuple[str, list[Any]]:
        parts = text.split(SLOT)
        return SLOT.join(parts[::2]), [self.slots[int(number)] for number in parts[1::2]]

    def add(self, text: str, node: Any = None, span: Span | None = None, label: str = "") -> Line:
        template, slots = self.split(text)
        found: Any = _LABEL.match(template)
        line = Line(template, slots, len(self.indent), node, span, label or found[1])
        self.lines.append(line)  # type: ignore[arg-type]
        return line

    def line(self, text: str, comments: Comments | None = None) -> None:
        if not self.function_node or text is not self.function_node.docstring:
            self.add(text)

    def definition(
        self,
        decorator: str,
        name: str,
        params: Sequence[str],
        returns: str | None,
        comments: Mapping[str | int, Comments],
    ) -> None:
        function = self.function_node
        self.add(decorator, function, function.span)
        if name:
            self.add(f"def {name}", None, function.span)
        self.deeper()
        for param, text in zip(function.params, params, strict=True):
            self.add(text, param, param.span, "parameter" if not name else "local parameter")
        if returns:
            self.add(f"-> {returns}", function.ret)

    def node(self, node: Node) -> str:
        if isinstance(node, OmittedConstant):
            return self.slot(Omitted(node.index))
        if isinstance(node, Constant):
            text = self.document.constants.text(node) if len(node.data) <= _SHOWN_BYTES else ""
            if not text.startswith("R.const"):
                text = f"R.const(elements_{zlib.crc32(node.data):08x}, {self.type(node.ty)})"
            return text
        return super().node(node)


class _RelaxLister(_Lister, RelaxWriter):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "")
        self.binding: Binding | None = None

    def dim(self, dim: Dim) -> str:
        return Names.dim(self, dim)  # Never in quotes, which would hide the slots.

    def expr(self, expr: Expr, bound: bool = False) -> str:
        if type(expr) is GlobalVar:
            return self.slot(Callee(expr.name))
        if isinstance(expr, Constant | OmittedConstant):
            return self.node(expr)
        return super().expr(expr, bound)

    def line(self, text: str, comments: Comments | None = None) -> None:
        binding, self.binding = self.binding, None
        if binding is None:
            return super().line(text)
        line = self.add(text, binding, binding.var.span)
        if line.template.startswith(f"{SLOT} = "):
            line.inferred = self.split(self.type(binding.var.ty))
        if op := getattr(binding.value, "op", None):
            line.label = f"R.{getattr(op, 'name', op)}"
        return None

    def _header(self, function: Function, name: str, local: bool) -> None:
        self.function_node = function
        super()._header(function, name, local)

    def _binding(self, binding: Binding, name: str | None = None) -> None:
        self.binding = None if isinstance(binding.value, If | Function) else binding
        super()._binding(binding, name)

    def _return(self, body: Body) -> None:
        self.add(f"return {self.expr(body.result)}", None, body.span)


class _KernelLister(_Lister, KernelWriter):
    def kernel(self, name: str, function: tir.PrimFunc) -> None:
        self.function_node = function
        self.implied_regions: set[str] = set()
        super().kernel(name, function)

    def function(self, expr: PrimExpr) -> str:
        if type(expr) is PrimOp and expr.op == "call":
            return f"{self.slot(Callee(expr.args[0].name))}({self.arguments(expr.args[1:])})"
        return super().function(expr)

    def statement(self, text: str, statement: tir.Stmt) -> None:
        # A block's name is no part of the structure.
        text = "with T.sblock():" if type(statement) is tir.Block else text
        label = {tir.Store: "store", tir.Let: "T.let"}.get(type(statement), "")
        self.add(text, statement, statement.span, label)

    def line(self, text: str, comments: Comments | None = None) -> None:
        if text in self.implied_regions:
            self.add(text).implied = True
        else:
            super().line(text)

    def _parameters(self, params: Sequence[Any]) -> tuple[list[str], list[tuple[str, tir.Buffer]]]:
        names = [self.define(param) for param in params]
        types = [
            f"T.Buffer({self.buffer_arguments(p)})" if isinstance(p, tir.Buffer) else self.variable_type(p)
            for p in params
        ]
        return [f"{name}: {ty}" for name, ty in zip(names, types, strict=True)], []

    def _scoped(self, statement: tir.Attr | tir.Launch, is_last: bool) -> None:
        super()._scoped(statement, False)

    def _implied(self, block: tir.Block, stores: list[tuple[tir.Store, str]]) -> None:
        """Every block gets its regions, so that they can be compared, and the implied ones are marked."""
        if regions := super()._implied(block, stores):
            reads, writes = map(", ".join, regions)
            self.implied_regions |= {f"T.reads({reads})", f"T.writes({writes})"}
