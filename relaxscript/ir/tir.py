"""TIR nodes: the buffers, statements and functions of `@T.prim_func`.

A body is a flat tuple of statements. What `Let`, `Allocate` and `Declare` define lasts to the end of
the body that holds them. Scalars are those of `scalar`, with `Load`, `Pointer` and `LetIn` added. An
intrinsic is a `PrimOp` under its name after `T.`, whose arguments may also be strings and buffers:
`A.data` is `PrimOp("buffer_data", (A,), "handle")`, and vectors are `Ramp`, `Broadcast` and `Shuffle`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from relaxscript.diagnostics import Span
from relaxscript.ir.node import Binder, Comments, Node, Trivia, Variable, node
from relaxscript.ir.scalar import IntImm, PrimExpr, PrimOp, SymVar, as_dim
from relaxscript.ir.traversal import walk
from relaxscript.ir.types import ANY, VOID, FuncType, PrimType, TensorType, Type

LoopKind: TypeAlias = Literal["serial", "parallel", "vectorized", "unroll", "thread_binding"]
AxisKind: TypeAlias = Literal["spatial", "reduce", "scan", "opaque"]


@node
class Storage(Node):
    """A buffer's memory scope and layout, if they are not the defaults."""

    scope: str = "global"
    # In elements. Empty for a compact buffer in C order.
    strides: tuple[PrimExpr, ...] = ()
    elem_offset: PrimExpr | None = None
    # Options that do not affect addressing: `align`, `offset_factor`, `layout`.
    hints: Mapping[str, Any] = field(default_factory=dict)


@node
class Buffer(Variable):
    """An array. A variable that first appears in a parameter's shape, strides or offset is defined by it."""

    name: Trivia[str]
    shape: tuple[PrimExpr, ...]
    dtype: str
    storage: Storage | None = None
    span: Trivia[Span | None] = None

    @property
    def scope(self) -> str:
        return self.storage.scope if self.storage else "global"

    @property
    def ty(self) -> TensorType:
        return TensorType([n.value if type(n) is IntImm else as_dim(n) for n in self.shape], self.dtype)


@node
class Pointer(Variable, PrimExpr):
    """A variable of type `T.handle`, or of `T.handle(element, scope)`."""

    name: Trivia[str]
    element: str | None = None
    scope: str = "global"
    span: Trivia[Span | None] = None

    @property
    def dtype(self) -> str:
        return "handle"


@node
class Load(PrimExpr):
    """`buffer[indices]`. It has more lanes than the buffer if the last index is a vector."""

    buffer: Buffer
    indices: tuple[PrimExpr, ...]
    dtype: Trivia[str]
    predicate: PrimExpr | None = None
    # As in `PrimOp`, so that the limits on an expression count its indices.
    size: Trivia[int] = 1
    depth: Trivia[int] = 1


@node
class LetIn(PrimExpr):
    """`T.Let(body, where={var: value})`."""

    value: PrimExpr
    var: Binder[SymVar | Pointer]
    body: PrimExpr
    size: Trivia[int] = 1
    depth: Trivia[int] = 1

    @property
    def dtype(self) -> str:
        return self.body.dtype


@node
class Range(Node):
    """`start : start + extent`."""

    start: PrimExpr
    extent: PrimExpr


@node
class Region(Node):
    """Part of a buffer: for each dimension a range, or a lone index where the extent is one."""

    buffer: Buffer
    ranges: tuple[PrimExpr | Range, ...]


@node
class Reducer(Node):
    """`T.comm_reducer(lambda *left, *right: results, identities)`."""

    params: Binder[tuple[SymVar, ...]]
    results: tuple[PrimExpr, ...]
    identities: tuple[PrimExpr, ...]


class Stmt(Node):
    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def span(self) -> Span | None: ...

        @property
        def comments(self) -> Comments | None: ...


Body: TypeAlias = "tuple[Stmt, ...]"


@node
class Store(Stmt):
    """`buffer[indices] = value`. The value has the buffer's element type."""

    buffer: Buffer
    indices: tuple[PrimExpr, ...]
    value: PrimExpr
    predicate: PrimExpr | None = None
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class For(Stmt):
    """`var` runs from `start` up to `start + extent`, by `step` or else by one. A grid is a nest of these."""

    start: PrimExpr
    extent: PrimExpr
    var: Binder[SymVar]
    body: Body
    kind: LoopKind = "serial"
    thread: str | None = None
    step: PrimExpr | None = None
    annotations: Mapping[str, Any] | None = None
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class While(Stmt):
    condition: PrimExpr
    body: Body
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Jump(Stmt):
    kind: Literal["break", "continue"]
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class If(Stmt):
    condition: PrimExpr
    then: Body
    otherwise: Body = ()
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None
    else_comments: Trivia[Comments | None] = None


@node
class Let(Stmt):
    """`var: T.let[...] = value`. A scalar that can be assigned again is a buffer of one element instead."""

    value: PrimExpr
    var: Binder[SymVar | Pointer]
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Allocate(Stmt):
    """New, uninitialised memory."""

    buffer: Binder[Buffer]
    annotations: Mapping[str, Any] | None = None
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Declare(Stmt):
    """`T.decl_buffer`: a view of the memory at `data`, which is often another buffer's `.data`."""

    data: PrimExpr
    buffer: Binder[Buffer]
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Describe(Stmt):
    """`A = T.Buffer(...)`: a buffer without memory, as dumps name one before or outside its definition."""

    buffer: Binder[Buffer]
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Match(Stmt):
    """`T.match_buffer` in a block: a view of a region. It may drop leading dimensions of extent one."""

    source: Region
    buffer: Binder[Buffer]
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Evaluate(Stmt):
    """A call for its effect. `T.evaluate(0)` does nothing."""

    value: PrimExpr
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Return(Stmt):
    value: PrimExpr
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Assert(Stmt):
    """Raises the kind of `error`, with the parts of `message` joined, unless the condition holds."""

    condition: PrimExpr
    error: str
    message: tuple[str, ...]
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Attr(Stmt):
    """`with T.attr(subject, key, value)`: a note to the compiler about the body."""

    subject: Any
    key: str
    value: PrimExpr | str
    body: Body
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Launch(Stmt):
    """`with T.launch_thread(thread, extent) as var`: the body, once for each thread."""

    thread: str
    extent: PrimExpr
    var: Binder[SymVar]
    body: Body
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Axis(Stmt):
    """In a block, `var` is `value`, which lies in `start : start + extent`."""

    kind: AxisKind
    start: PrimExpr
    extent: PrimExpr
    value: PrimExpr
    var: Binder[SymVar]
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None


@node
class Block(Stmt):
    """`with T.sblock(name)`. It is skipped unless `where` holds.

    `init` runs before the body whenever every reduce axis is at its start.
    """

    name: Trivia[str]
    axes: tuple[Axis, ...]
    where: PrimExpr | None
    allocations: tuple[Allocate, ...]
    matches: tuple[Match, ...]
    init: Body | None
    body: Body
    reads: tuple[Region, ...]
    writes: tuple[Region, ...]
    annotations: Mapping[str, Any] | None = None
    span: Trivia[Span | None] = None
    comments: Trivia[Comments | None] = None
    # Keyed by where they stand: "where", "reads", "writes", "annotations" or "init".
    notes: Trivia[Mapping[str, Comments] | None] = None


@node
class PrimFunc(Node):
    """A kernel. A `T.handle` parameter that `T.match_buffer` describes is that buffer here.

    If there are blocks, the body is one root block. The span is the name's.
    """

    name: Trivia[str]
    params: Binder[tuple[Buffer | SymVar | Pointer, ...]]
    body: Body
    # The dtype that `return` gives, if any.
    ret: str | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)
    private: bool = False
    # Whether it is schedulable TIR, the dialect that has blocks.
    s_tir: bool = True
    span: Trivia[Span | None] = None
    # Keyed by where they stand: "decorator", "def", "attrs", or a parameter's position.
    comments: Trivia[Mapping[str | int, Comments]] = field(default_factory=dict)
    docstring: Trivia[str | None] = None

    @property
    def ty(self) -> FuncType:
        params: list[Type] = [ANY if isinstance(param, Pointer) else param.ty for param in self.params]
        return FuncType(params, PrimType(self.ret) if self.ret else VOID, not self._has_effects())

    def _has_effects(self) -> bool:
        """Whether it writes memory that it did not allocate, or makes a call that may."""
        own: set[Buffer] = set()
        for statement in statements(self.body):
            if isinstance(statement, Allocate):
                own.add(statement.buffer)
            elif isinstance(statement, Store) and statement.buffer not in own:
                return True
        return any(isinstance(item, PrimOp) and has_effect(item) for item in walk(self.body))


_EFFECTS = re.compile(r"call(?!\w*pure)|anylist|TVMBackend|tvm_struct_set|cuda\.atomic|ptx_|mma_")


def has_effect(call: PrimOp) -> bool:
    """Whether an intrinsic or a call may do more than give a value."""
    return call.dtype == "void" or bool(_EFFECTS.match(call.op))


def statements(body: Body) -> Iterator[Stmt]:
    """Every statement, parents first and in order. It is much quicker than `walk`."""
    pending = list(body[::-1])
    while pending:
        statement = pending.pop()
        yield statement
        if isinstance(statement, Block):
            inner = (*statement.allocations, *statement.matches, *(statement.init or ()), *statement.body)
        elif isinstance(statement, If):
            inner = statement.then + statement.otherwise
        else:
            inner = getattr(statement, "body", ())
        pending += inner[::-1]
