"""The canonical text of kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from relaxscript import limits
from relaxscript.ir import Comments, IntImm, PrimExpr, PrimOp, SymVar, tir
from relaxscript.ir.arith.indices import folded_extent, same, stop_of
from relaxscript.ir.buffers import offset_of, owner_of, strides_of
from relaxscript.ir.text import parenthesise, quote
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.printer.tir_scalars import ScalarWriter, is_zero_of
from relaxscript.printer.writer import INDENT, Document

_REMAPPED = {"spatial": "S", "reduce": "R"}
_AFFINE = frozenset(("+", "-", "*", "//", "%"))


def write_kernel(document: Document, indent: str, name: str, function: tir.PrimFunc) -> None:
    KernelWriter(document, indent, function.s_tir).kernel(name, function)


class KernelWriter(ScalarWriter):
    def kernel(self, name: str, function: tir.PrimFunc) -> None:
        self._span = function.span
        self._loops: dict[PrimExpr, tir.For] = {}
        params, matches = self._parameters(function.params)
        flags = ["private=True"] * function.private + ["s_tir=True"] * function.s_tir
        decorator = f"@T.prim_func({', '.join(flags)})" if flags else "@T.prim_func"
        self.definition(decorator, name, params, function.ret and f"T.{function.ret}", function.comments)
        if function.docstring:
            self.line(function.docstring)
        attrs = function.attrs and self.value(function.attrs)
        start = len(self.lines)
        if attrs:
            self.line(f"T.func_attr({attrs})", function.comments.get("attrs"))
        for handle, buffer in matches:
            self.line(f"{self.names[buffer]} = T.match_buffer({handle}, {self.buffer_arguments(buffer)})")
        root = function.body[0]
        if len(function.body) > 1 or not isinstance(root, tir.Block) or root.axes:
            self._statements(function.body)
        elif _is_implied(root):
            self._allocations(root)
            self._statements(root.body)
        else:
            self._block(root, is_root=True)
        self.lines[start:start] = [
            f"{self.indent}{self.names[var]} = {self.variable_type(var, '()')}" for var in self.undeclared
        ]

    def statement(self, text: str, statement: tir.Stmt) -> None:
        self.line(text, statement.comments)

    def deeper(self) -> None:
        """One `with` may open many blocks, so canonical text can be nested deeper than its source."""
        super().deeper()
        if len(self.indent) > len(INDENT) * limits.INDENT_DEPTH:
            what = "the indentation of this kernel's canonical text"
            raise limits.exceeded(what, limits.INDENT_DEPTH, self._span)

    def _parameters(self, params: Sequence[Any]) -> tuple[list[str], list[tuple[str, tir.Buffer]]]:
        """Each parameter's text, and the buffers that a signature cannot describe, with their handles."""
        for param in params:
            self.define(param)
        # A signature can define an int64 variable that is a whole dimension, as a TypeVar.
        usable = {size for p in params for size in getattr(p, "shape", ()) if type(size) is SymVar}
        usable = {var for var in usable if var.dtype == "int64"}.difference(params)
        if self.document.self_contained:
            usable = set()
        texts, matches = [], []
        described = {p for p in params if isinstance(p, tir.Buffer) and self._fits_signature(p, usable)}
        if usable - {size for buffer in described for size in buffer.shape}:
            described = {buffer for buffer in described if self._fits_signature(buffer, set())}
        for param in params:
            name = self.names[param]
            if param in described:
                sizes = [quote(self.scalar(n)) if type(n) is PrimOp else self.scalar(n) for n in param.shape]
                texts.append(f"{name}: T.Buffer({self.buffer_arguments(param, parenthesise(sizes))})")
            elif isinstance(param, tir.Buffer):
                handle = self.define(tir.Pointer(f"{name}_handle"))
                texts.append(f"{handle}: T.handle")
                matches.append((handle, param))
            else:
                texts.append(f"{name}: {self.variable_type(param)}")
        self.document.type_variables |= {self.names[var]: None for var in self.undeclared}
        self.undeclared.clear()
        return texts, matches

    def _fits_signature(self, buffer: tir.Buffer, usable: set[Any]) -> bool:
        fixed = list(strides_of(buffer))
        if buffer.storage and not self.has_own_offset(buffer):
            fixed.append(offset_of(buffer))
        return all(type(part) is IntImm for part in fixed) and all(
            type(size) is IntImm or size in usable or (type(size) is PrimOp and _mentions_only(size, usable))
            for size in buffer.shape
        )

    def _statements(self, body: tir.Body) -> None:
        for position, statement in enumerate(body):
            kind = type(statement)
            if kind is tir.Store:
                if not (position and self._is_initial(body[position - 1], statement)):
                    self._store(statement)  # type: ignore[arg-type]
            elif kind is tir.Allocate:
                self._allocate(statement, body[position + 1 : position + 2])  # type: ignore[arg-type]
            elif kind in (tir.Attr, tir.Launch):
                self._scoped(statement, statement is body[-1])  # type: ignore[arg-type]
            else:
                getattr(self, _WRITERS[kind])(statement)

    def _suite(self, body: tir.Body) -> None:
        self.deeper()
        with self.block():
            self._statements(body)
        self.shallower()

    def _store(self, store: tir.Store) -> str:
        target = self.access(store.buffer, store.indices)
        if store.predicate is None:
            self.statement(f"{target} = {self.scalar(store.value)}", store)
        else:
            operands = store.buffer, store.value, *store.indices, store.predicate
            self.statement(f"T.masked_store({self.arguments(operands)})", store)
        return target

    def _for(self, loop: tir.For) -> None:
        nest = [loop]
        while _is_simple(nest[-1]) and len(body := nest[-1].body) == 1:
            inner = body[0]
            if not isinstance(inner, tir.For) or inner.comments or not _is_simple(inner):
                break
            if type(inner.extent) is not IntImm and any(
                each.var in variables_in(inner.extent) for each in nest
            ):
                break
            nest.append(inner)
        # A reader simplifies the extent of a `range`, but not those of a grid.
        is_grid = len(nest) > 1 or (folded_extent(loop.extent) is not loop.extent and _is_simple(loop))
        over = f"T.grid({self.scalars(each.extent for each in nest)})" if is_grid else self._range(loop)
        with self.block():
            self.statement(f"for {', '.join([self.define(each.var) for each in nest])} in {over}:", loop)
            self._loops |= {each.var: each for each in nest}
            self.deeper()
            self._statements(nest[-1].body)
            self.shallower()

    def _range(self, loop: tir.For) -> str:
        plain = loop.kind == "serial" and not loop.annotations
        parts = [self.scalar(loop.extent)]
        if not is_zero_of(loop.start, loop.extent) or (plain and loop.step):
            parts = [self.scalar(loop.start), self.scalar(stop_of(loop.start, loop.extent))]
        if loop.step:
            parts.append(("" if plain else "step=") + self.scalar(loop.step))
        if loop.thread is not None:
            parts.append(f"thread={quote(loop.thread)}")
        if loop.annotations:
            parts.append(f"annotations={self.value(loop.annotations)}")
        return f"{'range' if plain else f'T.{loop.kind}'}({', '.join(parts)})"

    def _while(self, loop: tir.While) -> None:
        self.statement(f"while {self.scalar(loop.condition)}:", loop)
        self._suite(loop.body)

    def _if(self, branch: tir.If, keyword: str = "if") -> None:
        self.statement(f"{keyword} {self.scalar(branch.condition)}:", branch)
        self._suite(branch.then)
        rest = branch.otherwise
        if len(rest) == 1 and isinstance(rest[0], tir.If) and not branch.else_comments:
            self._if(rest[0], "elif")
        elif rest:
            self.line("else:", branch.else_comments)
            self._suite(rest)

    def _jump(self, jump: tir.Jump) -> None:
        self.statement(jump.kind, jump)

    def _let(self, let: tir.Let) -> None:
        value = self.scalar(let.value)
        self.statement(f"{self.define(let.var)}: T.let[{self.variable_type(let.var)}] = {value}", let)

    def _is_cell(self, statement: tir.Stmt) -> bool:
        """Whether it allocates a mutable scalar, which can be written as `x: T.int32 = ...`."""
        if not isinstance(statement, tir.Allocate) or statement.annotations:
            return False
        shape, storage = statement.buffer.shape, statement.buffer.storage
        return bool(
            storage
            and (storage.scope, storage.strides, storage.elem_offset) == ("local", (), None)
            and storage.hints == ({"layout": "scalar"} if self.s_tir else {})
            and len(shape) == 1
            and same(shape[0], IntImm(1, "int32"))
            and statement.buffer.dtype != "handle"
        )

    def _is_initial(self, allocation: Any, store: tir.Stmt) -> bool:
        """Whether the store is written on the line that allocates its buffer."""
        return (
            isinstance(store, tir.Store)
            and self._is_cell(allocation)
            and store.buffer is allocation.buffer
            and not (store.comments or store.predicate)
            and same(store.indices[0], IntImm(0, "int32"))
            and store.buffer not in walk(store.value)
        )

    def _allocate(self, allocation: tir.Allocate, following: Sequence[Any]) -> None:
        buffer = allocation.buffer
        if not self._is_cell(allocation):
            notes = f", annotations={self.value(allocation.annotations)}" if allocation.annotations else ""
            return self._buffer(allocation, "T.alloc_buffer(", notes)
        if following and self._is_initial(allocation, following[0]):
            rest = f": T.{buffer.dtype} = {self.scalar(following[0].value)}"
        else:
            rest = f' = T.local_scalar("{buffer.dtype}")'
        self.cells.add(buffer)
        return self.statement(self.define(buffer) + rest, allocation)

    def _buffer(self, statement: Any, opening: str, more: str = "") -> None:
        name = self.define(statement.buffer)
        arguments = self.buffer_arguments(statement.buffer, data=getattr(statement, "data", None))
        self.statement(f"{name} = {opening}{arguments}{more})", statement)

    def _declare(self, statement: tir.Declare) -> None:
        self._buffer(statement, "T.decl_buffer(")

    def _describe(self, statement: tir.Describe) -> None:
        self._buffer(statement, "T.Buffer(")

    def _evaluate(self, statement: tir.Evaluate) -> None:
        value = statement.value
        text = self.scalar(value)
        is_call = isinstance(value, PrimOp) and text.startswith((f"T.{value.op}(", "Module."))
        self.statement(text if is_call else f"T.evaluate({text})", statement)

    def _return(self, statement: tir.Return) -> None:
        self.statement(f"return {self.scalar(statement.value)}", statement)

    def _assert(self, check: tir.Assert) -> None:
        message = f"({quote(check.error)}, {self.value(check.message)})"
        self.statement(f"assert {self.scalar(check.condition)}, {message}", check)

    def _scoped(self, statement: tir.Attr | tir.Launch, is_last: bool) -> None:
        """Write a `with` statement, or a plain call if its body is the rest of the enclosing one."""
        name = None
        with self.block():
            if isinstance(statement, tir.Launch):
                call = f"T.launch_thread({quote(statement.thread)}, {self.scalar(statement.extent)})"
                name = self.define(statement.var)
            else:
                parts = self.argument(statement.subject), quote(statement.key), self.argument(statement.value)
                call = (
                    "T.attr({{{1}: {2}}})".format(*parts)
                    if parts[0] == "0"
                    else f"T.attr({', '.join(parts)})"
                )
            if is_last:
                self.statement(f"{name} = {call}" if name else call, statement)
                self._statements(statement.body)
            else:
                self.statement(f"with {call} as {name}:" if name else f"with {call}:", statement)
                self._suite(statement.body)

    def _block(self, block: tir.Block, is_root: bool = False) -> None:
        self.statement(f"with T.sblock({quote(block.name)}):", block)
        self.deeper()
        notes = block.notes or {}
        with self.block():
            self._axes(block.axes)
            if block.where is not None or "where" in notes:
                self.line(f"T.where({self.scalar(block.where) if block.where else True})", notes.get("where"))
            mentions_own = block.annotations and any(
                isinstance(x, tir.Buffer) for x in walk(block.annotations)
            )
            if mentions_own:
                self._allocations(block)
            if block.annotations or "annotations" in notes:
                self.line(f"T.sblock_attr({self.value(block.annotations or {})})", notes.get("annotations"))
            if not mentions_own:
                self._allocations(block)
            start, self.loads, self.saw_indirection = len(self.lines), [], False
            stores = self._contents(block, notes.get("init"))
            rest, self.lines[start:] = self.lines[start:], []
            implied: Any = stores and self._implied(block, stores)
            if is_root:
                # A root gets no regions, but TVM still looks for them, and refuses an access by pointer.
                implied = None if any(map(owner_of, walk((block.init, block.body)))) else ([], [])
            for index, (word, regions) in enumerate((("reads", block.reads), ("writes", block.writes))):
                texts = [self.region(region) for region in regions]
                if not implied or texts != implied[index] or word in notes:
                    self.line(f"T.{word}({', '.join(texts)})", notes.get(word))
            self.lines += rest
        self.shallower()

    def _contents(self, block: tir.Block, comments: Comments | None) -> list[tuple[tir.Store, str]] | None:
        """Write the init and the body. If they are all stores, give each with the text of its target."""
        stores: list[Any] = []
        simple = not block.matches and all(
            type(each) is tir.Store for each in (*(block.init or ()), *block.body)
        )
        if block.init is not None:
            self.line("with T.init():", comments)
            if simple:
                self.deeper()
                stores += [(store, self._store(store)) for store in block.init]  # type: ignore[arg-type]
                self.shallower()
            else:
                self._suite(block.init)
        if not simple:
            self._statements(block.body)
            return None
        return stores + [(store, self._store(store)) for store in block.body]  # type: ignore[arg-type]

    def _implied(self, block: tir.Block, stores: list[tuple[tir.Store, str]]) -> list[list[str]] | None:
        """The block's reads and writes, if they are simple enough that every parser deduces the same."""
        if block.allocations or self.cells or self.saw_indirection:
            return None
        found: list[dict[tir.Buffer, str]] = [{}, {}]
        for texts, accesses in zip(found, (self.loads, stores), strict=True):
            for access, text in accesses:  # type: ignore[attr-defined]
                # Deduction simplifies the indices of a buffer that is accessed twice, which may respell them.
                repeated = access.buffer in texts
                if texts.setdefault(access.buffer, text) != text or access.predicate is not None:
                    return None
                for index in access.indices:
                    if type(index) is not SymVar and not _is_affine(index, repeated):
                        return None
        reads = [text for buffer, text in found[0].items() if block.init is None or buffer not in found[1]]
        return [reads, list(found[1].values())]

    def _allocations(self, block: tir.Block) -> None:
        for allocation in block.allocations:
            self._buffer(allocation, "T.sblock_alloc_buffer(")
        for match in block.matches:
            self._buffer(match, f"T.match_buffer({self.region(match.source)}, ")

    def _axes(self, axes: Sequence[tir.Axis]) -> None:
        """Write the axes. Adjacent ones that each equal a loop's variable share one `T.axis.remap`."""
        groups: list[list[tir.Axis]] = []
        open_group = False
        for axis in axes:
            loop = self._loops.get(axis.value)
            follows = bool(
                loop
                and axis.kind in _REMAPPED
                and same(loop.extent, axis.extent)
                and same(loop.start, axis.start)
            )
            if follows and open_group and not axis.comments:
                groups[-1].append(axis)
            else:
                groups.append([axis])
            open_group = follows
        for group in groups:
            first = group[0]
            if len(group) > 1:
                kinds = "".join([_REMAPPED[axis.kind] for axis in group])
                call = f'remap("{kinds}", [{self.scalars([axis.value for axis in group])}])'
            elif is_zero_of(first.start, first.extent):
                call = f"{first.kind}({self.scalars((first.extent, first.value))})"
            else:
                domain = self.scalars((first.start, stop_of(first.start, first.extent)))
                call = f"{first.kind}(({domain}), {self.scalar(first.value)})"
            self.statement(f"{', '.join([self.define(axis.var) for axis in group])} = T.axis.{call}", first)


_WRITERS: dict[type, str] = {
    tir.For: "_for", tir.Block: "_block", tir.If: "_if", tir.While: "_while", tir.Jump: "_jump",
    tir.Let: "_let", tir.Declare: "_declare", tir.Describe: "_describe", tir.Evaluate: "_evaluate",
    tir.Return: "_return", tir.Assert: "_assert",
}  # fmt: skip


def _is_implied(root: tir.Block) -> bool:
    """Whether the root block can be left out, because parsing its body would add the same one."""
    said = (
        root.reads,
        root.writes,
        root.matches,
        root.where,
        root.init,
        root.annotations,
        root.comments,
        root.notes,
    )
    if root.name != "root" or any(said):
        return False
    first = root.body[0]
    would_be_root = len(root.body) == 1 and isinstance(first, tir.Block) and not first.axes
    has_block = any(isinstance(statement, tir.Block) for statement in tir.statements(root.body))
    return bool(root.allocations) or (has_block and not would_be_root)


def _is_simple(loop: tir.For) -> bool:
    return (
        loop.kind == "serial" and not (loop.annotations or loop.step) and is_zero_of(loop.start, loop.extent)
    )


def _mentions_only(size: PrimOp, usable: set[Any]) -> bool:
    return all(isinstance(part, PrimOp | IntImm) or part in usable for part in walk(size))


def _is_affine(index: Any, leaf_only: bool) -> bool:
    if type(index) is PrimOp and not leaf_only:
        return index.op in _AFFINE and all(_is_affine(arg, False) for arg in index.args)
    return type(index) in (SymVar, IntImm)
