"""Building programs from Python, under TVM's names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from relaxscript.builder.function import FunctionBuilder
from relaxscript.builder.typer import Typer
from relaxscript.diagnostics import fault
from relaxscript.ir import Apply, Body, Expr, Function, GlobalVar, MatchCast, Module, Type, Var, VDevice
from relaxscript.ir.attributes import attributes
from relaxscript.ir.text import describe, is_name
from relaxscript.ir.traversal import walk
from relaxscript.ir.types import TensorType, TupleType
from relaxscript.ops.kinds import to_expr

if TYPE_CHECKING:
    from relaxscript.ir.tir import PrimFunc


class _Draft:
    """A function whose `with` block is open."""

    def __init__(self, builder: FunctionBuilder) -> None:
        self.builder = builder
        self.body: Body | None = None
        self.outputs: list[Var] = []
        self.counts: Counter[str] = Counter()

    def name(self, hint: str) -> str:
        """`lv`, then `lv1`, `lv2`, ..."""
        self.counts[hint] += 1
        return f"{hint}{self.counts[hint] - 1 or ''}"


class BlockBuilder:
    """Builds a module function by function, with the inference and the checks that parsing applies.

    A value may be an expression such as `rx.op.add(x, y)`, or a tuple of them; nested calls are bound first.
    """

    def __init__(self, module: Module | None = None) -> None:
        self._base = module or Module({})
        self._functions = dict(self._base.functions)
        self._drafts: list[_Draft] = []

    def normalize(self, expr: Any) -> Expr:
        """The expression with its type inferred, as `.ty`. It binds nothing, and needs no function."""
        typer = self._drafts[-1].builder.typer if self._drafts else Typer()
        return typer.typed(to_expr(expr))

    @contextmanager
    def function(
        self,
        name: str,
        params: Var | Sequence[Var] = (),
        attrs: Mapping[str, Any] | None = None,
        pure: bool = True,
        private: bool = False,
    ) -> Iterator[None]:
        """A function of the module, whose block must call `emit_func_output`."""
        self._require_new(name)
        listed = [params] if isinstance(params, Var) else list(params)
        if not all(isinstance(param, Var) for param in listed) or len(set(listed)) < len(listed):
            raise fault("bad-argument", f"expected distinct variables as the parameters of `{name}`")
        stored = attributes(dict(attrs or {}))
        # Functions may share a variable that is a size in only one of them, so each has its own typer.
        draft = _Draft(FunctionBuilder(Typer()))
        draft.builder.declare(listed)
        self._drafts.append(draft)
        try:
            yield
        finally:
            self._drafts.pop()
        if draft.body is None:
            raise fault("missing-return", f"`{name}` must end with emit_func_output")
        self._require_new(name)
        self._functions[name] = draft.builder.finish(
            draft.body, name=name, attrs=stored, pure=pure, private=private
        )

    @contextmanager
    def dataflow(self) -> Iterator[None]:
        """A dataflow block. Only what `emit_output` binds is visible after it."""
        draft = self._open("dataflow")
        draft.builder.begin_dataflow()
        draft.outputs = []
        try:
            yield
        finally:
            draft.builder.end_dataflow(draft.outputs)

    def emit(self, expr: Any, name_hint: str = "") -> Var:
        """Bind an expression to a new variable."""
        draft = self._open("emit")
        name = draft.name(name_hint or ("lv" if draft.builder.in_dataflow else "gv"))
        return draft.builder.emit(self.normalize(expr), name)

    def match_cast(self, value: Any, ty: Type, name_hint: str = "") -> Var:
        """Bind a value under a type that is checked when it runs, which may define new dimensions."""
        return self.emit(MatchCast(to_expr(value), ty), name_hint)

    def emit_output(self, output: Any, name_hint: str = "") -> Var:
        """Bind an expression to a variable that outlives the dataflow block."""
        draft = self._open("emit_output")
        if not draft.builder.in_dataflow:
            raise fault("misplaced", "emit_output may only be called inside `with builder.dataflow():`")
        draft.outputs.append(self.emit(output, name_hint or "gv"))
        return draft.outputs[-1]

    def emit_func_output(self, output: Any) -> None:
        """End the function with this result."""
        draft = self._open("emit_func_output")
        if draft.builder.in_dataflow:
            raise fault("misplaced", "emit_func_output cannot be called inside a dataflow block")
        draft.body = draft.builder.end_body(draft.builder.leaf(self.normalize(output)))

    def add_func(self, function: Function | PrimFunc, name: str) -> GlobalVar:
        """Add a function or a kernel to the module. A name that is taken gets a number."""
        chosen, number = name, 0
        while chosen in self._functions:
            number += 1
            chosen = f"{name}{number}"
        self._require_new(chosen)
        self._functions[chosen] = replace(function, name=chosen)
        return self.global_var(chosen)

    def global_var(self, name: str) -> GlobalVar:
        """A finished function of the module, for `call` or for `rx.op.call_tir`."""
        if name not in self._functions:
            raise fault("undefined-function", f"the module has no function `{name}`")
        return GlobalVar(name, self._functions[name].ty)

    def call(self, function: str | Expr, *args: Any) -> Expr:
        """A call of a function of the module, or of a variable that holds one, to be emitted."""
        callee = self.global_var(function) if isinstance(function, str) else function
        return self.normalize(Apply(callee, tuple(map(to_expr, args))))

    def get(self) -> Module:
        """The module of the functions that are finished. It lists the virtual devices that they use."""
        infos = dict(self._base.global_infos)
        if devices := _distinct((*infos.get("vdevice", ()), *_devices(self._functions))):
            infos["vdevice"] = devices
        return Module(dict(self._functions), self._base.attrs, infos, self._base.layout)

    def _open(self, method: str) -> _Draft:
        if not self._drafts or self._drafts[-1].body is not None:
            where = "inside `with builder.function(...):`, before emit_func_output"
            raise fault("misplaced", f"{method} may only be called {where}")
        return self._drafts[-1]

    def _require_new(self, name: str) -> None:
        if not is_name(name):
            raise fault(
                "bad-argument", f"expected an identifier as a function's name, found {describe(name)}"
            )
        if name in self._functions:
            raise fault("duplicate-name", f"the function `{name}` is defined twice")


def _devices(root: Any) -> Iterator[VDevice]:
    for node in walk(root):
        if isinstance(node, VDevice):
            yield node
        elif isinstance(node, TensorType) and node.vdevice:
            yield node.vdevice
        elif isinstance(node, TupleType):
            yield from _devices(node.fields)


def _distinct(devices: Iterable[Any]) -> tuple[Any, ...]:
    return tuple({device.script(): device for device in dict.fromkeys(devices)}.values())
