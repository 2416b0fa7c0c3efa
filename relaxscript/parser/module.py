"""Reads a file: its header, its class if it has one, and its functions."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from relaxscript.builder.typer import Typer
from relaxscript.diagnostics import Error, Span, fault
from relaxscript.ir import (
    ANY,
    Apply,
    Binding,
    Comments,
    ExternFunc,
    FuncType,
    GlobalVar,
    Layout,
    Module,
    SymVar,
    TensorType,
    Type,
)
from relaxscript.ir.attributes import attributes
from relaxscript.ir.node import merge_comments
from relaxscript.ir.subtyping import Fit
from relaxscript.ir.text import describe
from relaxscript.ir.traversal import walk
from relaxscript.parser.compat import spellings
from relaxscript.parser.context import Context
from relaxscript.parser.python import macros
from relaxscript.parser.python.library import MATH
from relaxscript.parser.python.taint import DTYPE_TAINTED
from relaxscript.parser.python.unknowns import Missing, Unknown, known_entries
from relaxscript.parser.relax.expressions import RelaxEvaluator
from relaxscript.parser.relax.functions import FunctionReader
from relaxscript.parser.relax.signature import Signature, decorator_options, docstring
from relaxscript.parser.resolver import callee_name
from relaxscript.parser.scope import POISON, MetaValue, Poisoned, TypeVariable
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.comments import CommentQueue
from relaxscript.parser.syntax.lalr import parse_file

if TYPE_CHECKING:
    from relaxscript.ir.tir import PrimFunc


class ModuleReader(RelaxEvaluator):
    """Collects the statements of a file and its class, and then reads the functions that they define."""

    def __init__(self, context: Context, comments: CommentQueue, typer: Typer | None = None) -> None:
        super().__init__(context, comments, typer or Typer())
        self.names = self.scope.names = context.names
        # The imports, docstrings and comments above the module, as they are to be printed.
        self.header: list[str] = []
        self.attrs: dict[str, Any] = {}
        # The comments of the class's own lines, by keys such as "class" and "attrs".
        self.class_comments: dict[str, Comments] = {}
        self.class_name: str | None = None
        self.class_docstring: str | None = None
        self.definitions: dict[str, tuple[s.Definition, CommentQueue]] = {}
        self.functions: dict[str, Any] = {}
        self.spans: dict[str, Span] = {}
        self.places: dict[tuple[str, str], Span] = {}
        # The Relax functions whose signatures have been read, and whose bodies have not.
        self.pending: dict[str, tuple[FunctionReader, Signature]] = {}
        self.helpers: list[macros.Macro] = []

    def name(self, node: s.Token) -> Any:
        """Look up a name without caching it, so that each function records the constants that it lacks."""
        if not self.python or self.names is not self.context.names:
            return super().name(node)
        before = set(self.names)
        try:
            return super().name(node)
        finally:
            for name in self.names.keys() - before:
                del self.names[name]

    def skipped(self, statement: Any) -> None:
        """A skipped statement of the module itself leaves no name to mark as unknown."""

    def module(self, statements: list[s.Statement]) -> Module:
        """The module; if there are errors, as much of it as could be read."""
        module = self._read(statements)
        if self.context.errors and self.typer.narrowed_an_alias:
            return self._with_loose_aliases() or module
        return module

    def _with_loose_aliases(self) -> Module | None:
        """Read the file again, keeping every annotation as written. Returns None if that has errors too.

        In `y: R.Tensor = x`, the alias `y` normally gets the more precise type of `x`. A script may need the
        looser one, for example to cast `y` to a shape that `x` cannot have. TVM's passes write such scripts,
        and the first release stored them.
        """
        context = Context(self.source, self.context.namespaces, self.context.python, self.context.values)
        context.mentions = None if self.context.mentions is None else []
        statements, comments = parse_file(self.source, context.errors)
        module = ModuleReader(context, comments, Typer(narrows_aliases=False))._read(statements)
        if context.errors:
            return None
        self.context.errors.clear()
        self.context.missing |= context.missing
        if self.context.mentions is not None:
            self.context.mentions[:] = context.mentions or ()
        return module

    def _read(self, statements: list[s.Statement]) -> Module:
        for statement in statements:
            self.attempt(self._top_level, statement)
        self._read_functions()
        for helper in self.helpers:
            # A function that nothing mentions was most likely meant to have a decorator.
            if len(re.findall(rf"\b{re.escape(helper.name)}\(", self.source.script)) < 2:
                self.context.errors += self._undecorated(helper.definition).diagnostics
        if not self.spans and self.class_name is None and not self.context.errors:
            problem = (
                "has no @R.function, @T.prim_func or @I.ir_module" if self.source.text.strip() else "is empty"
            )
            self.context.errors += fault(
                "empty-file", f"the file {problem}", Span(self.source, 0, 0)
            ).diagnostics
        self.places |= {("functions", name): span for name, span in self.spans.items()}
        footer = self.comments.lines()
        layout = Layout(
            self.class_name,
            tuple(self.header),
            self.class_comments,
            self.class_docstring,
            footer,
            self.places,
        )
        functions = {name: self.functions[name] for name in self.spans if name in self.functions}
        return Module(
            self.context.reorderings.applied(functions), self.attrs, self.context.global_infos, layout
        )

    def _top_level(self, node: s.Statement) -> None:
        if isinstance(node, s.Class):
            return self._class(node)
        if isinstance(node, s.Definition) and macros.is_macro(self, node):
            macro = macros.define(self, node)
            self.helpers += [] if macro.decorator else [macro]
            return self.define(node.name, macro)
        if isinstance(node, s.Definition):
            if self.class_name is not None:
                raise self._second_module(node)
            return self._definition(node)
        if isinstance(node, s.Broken):
            return self._broken(node)
        self.header += self.comments.lines(node.start)
        if isinstance(node, s.Import):
            self._import(node)
        elif isinstance(node, s.Assign):
            self._constant(node.target, self.value(node.value))
        elif text := docstring(self, [node]):
            self.header.append(text)
        else:
            word = self.span(node).text.split()[0][:40]
            message = f"`{word}` is Python that computes the program, which is never run"
            raise fault(
                "unsupported", message, help="a file holds imports, constants, and a module or functions"
            )
        trailing = self.comments.take(node.end)
        if trailing:
            self.header += trailing.above
            if trailing.beside and isinstance(node, s.Assign):
                self.header.append(trailing.beside)
            elif trailing.beside:
                self.header[-1 - len(trailing.above)] += f"  {trailing.beside}"
        return None

    def _constant(self, target: s.Expression, value: Any) -> None:
        if (
            isinstance(target, s.Display)
            and isinstance(value, tuple | list)
            and len(value) == len(target.items)
        ):
            for item, part in zip(target.items, value, strict=True):
                self._constant(item, part)
        elif (name := self.target_name(target)) in self.context.values:
            self.define(target, self.context.values[name])
        elif isinstance(value, SymVar) and not value.name:
            self.define(target, TypeVariable(value.dtype))
        else:
            self.define(target, value.value if isinstance(value, MetaValue) else value)

    def _import(self, node: s.Import) -> None:
        kept, respelled = [], []
        for alias in node.aliases:
            name = s.dotted_name(alias.value)
            local = name if alias.name is None else s.dotted_name(alias.name)
            if name is None or local is None:
                raise fault("syntax", "expected a name to import", self.span(alias.value))
            path = f"{node.package}.{name}" if node.package else name
            if path in spellings.NAMESPACES:
                self.context.namespaces[local] = spellings.NAMESPACES[path]
            if path in MATH:
                self.scope.define(local, MATH[path])
            if path in spellings.IMPORTS:
                respelled.append(spellings.IMPORTS[path])
            else:
                kept.append(name if local == name else f"{name} as {local}")
        if kept:
            self.header.append(f"{f'from {node.package} ' if node.package else ''}import {', '.join(kept)}")
        if respelled:
            self.header.append(f"from tvm.script import {', '.join(respelled)}")

    def _second_module(self, node: s.Class | s.Definition) -> Exception:
        message = "a file holds one module, or functions outside any class, but not more"
        return fault("misplaced", message, self.span(node.name))

    def _class(self, node: s.Class) -> None:
        if self.class_name is not None or self.spans:
            raise self._second_module(node)
        self.class_name = self.target_name(node.name)
        self.define(node.name, self.context.module)
        self.attempt(lambda _: self._class_decorator(node), node.name)
        self.class_docstring = docstring(self, node.body)
        for statement in node.body[bool(self.class_docstring) :]:
            self.attempt(self._member, statement)

    def _class_decorator(self, node: s.Class) -> None:
        if [callee_name(self, decorator.value) for decorator in node.decorators] != ["I.ir_module"]:
            raise fault("missing-decorator", f"expected `@I.ir_module` above `class {node.name.text}`")
        decorator_options(self, node, s_tir=False)
        self.header += self.comments.lines(node.decorators[0].start)
        self._keep_comments("decorator", node.decorators[0].end)
        self._keep_comments("class", node.end)

    def _keep_comments(self, key: str, end: int) -> None:
        if comments := merge_comments(self.class_comments.get(key), self.comments.take(end)):
            self.class_comments[key] = comments

    def _member(self, node: s.Statement) -> None:
        if isinstance(node, s.Definition):
            return self._definition(node)
        if isinstance(node, s.Broken):
            return self._broken(node)
        if isinstance(node, s.Assign):
            if self._take_script(node):
                return None
            value = self.value(node.value)
            if type(value) is Unknown:
                name = self._reserve_name(node.target)
                self.context.module.functions[name] = value
                return None
            if not isinstance(value, ExternFunc):
                raise fault(
                    "type-mismatch",
                    f"expected R.ExternFunc(...), found {describe(value)}",
                    self.span(node.value),
                )
            name = self._reserve_name(node.target)
            self.functions[name] = value
            self._keep_comments(f"={name}", node.end)
            self._declare(name, value.ty)
            return None
        call = node.value if isinstance(node, s.Simple) else None
        kind = callee_name(self, call)
        if isinstance(call, s.Call) and kind in ("I.module_attrs", "I.module_global_infos"):
            args, _ = self.arguments(call.items)
            given = attributes(known_entries(args[0]) if args else None)
            if kind == "I.module_attrs":
                self.attrs |= given
            elif all(isinstance(infos, tuple) for infos in given.values()):
                self.context.global_infos |= given
            else:
                raise fault("bad-argument", "expected a list for each key of I.module_global_infos")
            if given:
                field = kind.removeprefix("I.module_")
                self._keep_comments(field, node.end)
                keys = self._written_keys(call.items[0])
                self.places |= {(field, key): keys.get(key) or self.span(call.callee) for key in given}
        elif not (isinstance(node, s.Simple) and node.keyword == "pass"):
            raise fault(
                "misplaced", "expected a function, I.module_attrs or I.module_global_infos in a module"
            )
        return None

    def _written_keys(self, node: s.Expression) -> dict[str, Span]:
        items = node.items if isinstance(node, s.Display) else ()
        spans = [self.span(item.parts[0]) for item in items if isinstance(item, s.Slice) and item.parts[0]]
        return {span.text[1:-1]: span for span in spans}

    def _take_script(self, node: s.Assign) -> bool:
        """Read `name = function`, where the Python around the module defines that script."""
        written = s.dotted_name(node.value)
        origin = self.constants and self.python and written and self.constants.script(written, self.python)
        if not origin:
            return False
        context = Context(origin.source, self.context.namespaces, origin.place, self.context.values)
        statements, comments = parse_file(origin.source, context.errors)
        if context.errors or type(statements[0]) is not s.Definition:
            return False
        functions = ModuleReader(context, comments).module(statements).functions
        if context.errors or not functions:
            return False  # Its errors are reported where it is checked itself.
        name = self._reserve_name(node.target)
        self.context.missing |= _of_kernel(name, context.missing)
        self.context.leans_on_python |= context.leans_on_python
        own_name = next(iter(functions))
        function: Any = functions[own_name]
        if name != own_name:
            symbol = {} if function.private else {"global_symbol": own_name}
            function = replace(function, name=name, attrs={**symbol, **function.attrs})
        self.functions[name] = function
        reference = context.module.functions[own_name]
        assert isinstance(reference, GlobalVar)
        self._declare(name, reference.ty, reference.params)
        return True

    def _undecorated(self, node: s.Definition) -> Error:
        message = f"expected `@R.function` or `@T.prim_func` above `def {node.name.text}`"
        return fault("missing-decorator", message, self.span(node.name))

    def _broken(self, node: s.Broken) -> None:
        for name in self.assigned_names(node)[:1]:
            self.context.module.functions[name] = POISON
            self.scope.define(name, POISON)

    def assigned_names(self, statement: Any) -> list[str]:
        return super().assigned_names(statement)[
            : 1 if isinstance(statement, s.Definition | s.Class) else None
        ]

    def _reserve_name(self, target: s.Expression) -> str:
        name = self.target_name(target)
        if name in self.spans:
            labels = [(self.spans[name], "first defined here")]
            raise fault(
                "duplicate-name", f"the function `{name}` is defined twice", self.span(target), labels=labels
            )
        self.spans[name] = self.span(target)
        self.context.module.functions[name] = POISON
        return name

    def _definition(self, node: s.Definition) -> None:
        name = self._reserve_name(node.name)
        kinds = [callee_name(self, decorator.value) for decorator in node.decorators]
        if kinds not in (["R.function"], ["T.prim_func"]):
            for decorator in node.decorators:
                written = decorator.value.callee if isinstance(decorator.value, s.Call) else decorator.value
                if type(value := self.value(written)) is Unknown:  # type: ignore[arg-type]
                    self.context.module.functions[name] = value
                    return
            raise self._undecorated(node)
        if self.class_name is None and not self.definitions:
            self.header += self.comments.lines(node.decorators[0].start)
        self.context.definitions[name] = node
        self.definitions[name] = node, self.comments.split(s.block_end(node))

    def _declare(self, name: str, ty: FuncType, params: tuple[Any, ...] = ()) -> GlobalVar:
        self.context.module.functions[name] = reference = GlobalVar(name, ty, self.spans[name], params)
        if self.context.mentions is not None:
            self.context.mentions.append((self.spans[name], reference))
        return reference

    def _read_functions(self) -> None:
        """Read the kernels, then the signatures of the Relax functions, and then their bodies.

        A call is checked against its callee, so that must be known first. As in TVM, a call sees the
        inferred result of a function above it, and only the annotated result of any other.
        """
        if self.class_name is None:
            self.names.setdefault("Module", self.context.module)
        nodes = [node for node, _ in self.definitions.values()]
        kernels = [callee_name(self, node.decorators[0].value) == "T.prim_func" for node in nodes]
        for step, wanted in ((self._kernel, True), (self._signature, False), (self._body, False)):
            for node, is_kernel in zip(nodes, kernels, strict=True):
                if is_kernel == wanted:
                    self.attempt(step, node)
        if self.context.module.used_early and not self.context.errors:
            self._check_early_calls()

    def _check_early_calls(self) -> None:
        """Check again the calls that were read before their callee's body, now that its result is known."""
        module = self.context.module
        for binding in walk(self.functions):
            if isinstance(binding, Binding) and isinstance(call := binding.value, Apply):
                callee = call.callee
                if isinstance(callee, GlobalVar) and isinstance(
                    final := module.functions[callee.name], GlobalVar
                ):
                    found = self.typer.apply(final, call.args, call.span).ty
                    if self.typer.fit(binding.var.ty, found) is Fit.NEVER:
                        message = f"the annotation says {binding.var.ty}, but `{callee.name}` returns {found}"
                        error = fault(
                            "annotation-mismatch",
                            message,
                            binding.var.span,
                            labels=[(final.span, "defined here")],
                        )
                        self.context.errors += error.diagnostics

    def _kernel(self, node: s.Definition) -> None:
        from relaxscript.parser.tir import read_kernel

        name = self.target_name(node.name)
        # Missing values are tracked per kernel, so that one kernel's unknowns never excuse another's errors.
        outer, self.context.missing = self.context.missing, {}
        try:
            self.functions[name] = kernel = read_kernel(node, self.context, self.definitions[name][1])
            ty = self._without_placeholders(kernel) if self.context.missing else kernel.ty
        finally:
            self.context.missing = outer | _of_kernel(name, self.context.missing)
        self._declare(name, ty, kernel.params)

    def _without_placeholders(self, kernel: PrimFunc) -> FuncType:
        """A kernel's type for its callers, with each dtype or parameter that is not certain left out."""
        from relaxscript.ir.tir import Pointer

        types: list[Type] = []
        for param, ty in zip(kernel.params, kernel.ty.params or (), strict=True):
            taint = self.context.tainted.get(id(param), (0,))[0]
            if isinstance(ty, TensorType) and taint == DTYPE_TAINTED:
                types.append(TensorType(ty.dims))
            else:
                types.append(ANY if taint or isinstance(param, Pointer) else ty)
        return FuncType(types, kernel.ty.ret, kernel.ty.pure)

    def _signature(self, node: s.Definition) -> None:
        name = self.target_name(node.name)
        reader = FunctionReader(self.context, self.definitions[name][1], self.typer)
        self.pending[name] = reader, reader.signature(node)
        if not reader.failed:
            self.context.module.provisional.add(self._declare(name, self.pending[name][1].ty))

    def _body(self, node: s.Definition) -> None:
        name = self.target_name(node.name)
        if name not in self.pending:
            raise Poisoned
        reader, signature = self.pending.pop(name)
        self.functions[name] = function = reader.function(node, signature)
        if not reader.failed:
            self._declare(name, function.ty)


def _of_kernel(kernel: str, missing: dict[str, Missing]) -> dict[str, Missing]:
    return {f"{kernel}: {name}": each._replace(kernel=kernel) for name, each in missing.items()}
