"""Relax nodes. Once through the builder they are in normal form: every operand is a leaf (a variable,
a constant, a scalar, a shape, a string, a dtype, or a tuple of leaves)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Any

from relaxscript.diagnostics import Span, suggest
from relaxscript.ir.node import Binder, Comments, Expr, Node, Trivia, Var, Variable, node
from relaxscript.ir.scalar import PrimExpr, SymVar
from relaxscript.ir.types import ANY, Dim, FuncType, ShapeType, StringType, TensorType, TupleType, Type

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from relaxscript.ir.tir import PrimFunc

# The list of the metadata block that holds constant tensors.
CONSTANTS_KEY = "ir.GenericConst"


class Operator:
    """The part of an op's record that the IR needs. `ops.Op` is the full record."""

    name: str
    operand_names: tuple[str, ...]
    attribute_names: tuple[str, ...]


@node
class Constant(Expr):
    """A tensor's elements, as NumPy lays them out in C order. Make one with `constants.const`.

    An element of fewer than 8 bits has a byte to itself.
    """

    data: bytes
    ty: TensorType

    def numpy(self) -> NDArray[Any]:
        """The elements, as a read-only array."""
        from relaxscript.ir.constants import to_array

        return to_array(self)


@node
class OmittedConstant(Expr):
    """`metadata[key][index]` in a dump that was printed without its metadata block."""

    index: int
    span: Trivia[Span | None] = None

    @property
    def ty(self) -> TensorType:
        return TensorType()


@node
class Tuple(Expr):
    fields: tuple[Expr, ...]

    @property
    def ty(self) -> TupleType:
        return TupleType([item.ty for item in self.fields])


@node
class ShapeExpr(Expr):
    values: tuple[Dim, ...]

    @property
    def ty(self) -> ShapeType:
        return ShapeType(self.values)


@node
class StringImm(Expr):
    value: str

    @property
    def ty(self) -> Type:
        return StringType()


@node
class DataTypeImm(Expr):
    value: str | None

    @property
    def ty(self) -> Type:
        return ANY


@node
class ExternFunc(Expr):
    """A function that the host supplies under this name."""

    symbol: str
    ty: FuncType = field(default_factory=FuncType)


@node
class GlobalVar(Expr):
    """A function of the module. The span is that of its definition's name."""

    name: str
    ty: Trivia[FuncType]
    span: Trivia[Span | None] = None
    # A kernel's parameters, for errors to point at.
    params: Trivia[tuple[Variable, ...]] = ()


@node
class IndexMap(Node):
    """`lambda i, j: (j, i // 4, i % 4)`, as an attribute."""

    params: Binder[tuple[SymVar, ...]]
    results: tuple[PrimExpr, ...]
    inverse: IndexMap | None = None


@node
class Call(Expr):
    """A call of an op: an entry for each operand (None if left out) and each attribute of its record."""

    op: Operator
    args: tuple[Expr | None, ...]
    attrs: tuple[Any, ...]
    ty: Trivia[Type] = ANY
    span: Trivia[Span | None] = None

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(zip(self.op.attribute_names, self.attrs, strict=True))


@node
class Apply(Expr):
    """A call of a function: one of the module, a variable, or an extern."""

    callee: Expr
    args: tuple[Expr, ...]
    ty: Trivia[Type] = ANY
    span: Trivia[Span | None] = None


@node
class GetItem(Expr):
    source: Expr
    index: int
    ty: Trivia[Type] = ANY
    span: Trivia[Span | None] = None


@node
class MatchCast(Expr):
    """Asserts a type at run time, and defines the dimension variables that are new in it."""

    value: Expr
    ty: Type
    span: Trivia[Span | None] = None


@node
class Binding(Node):
    """`var = value`. The variable's type is the annotation, or else the value's."""

    # The variable comes first so that a local function can refer to itself.
    var: Binder[Var]
    value: Expr
    comments: Trivia[Comments | None] = None


@node
class Block(Node):
    """Bindings in order. Of a dataflow block, only the `outputs` are visible afterwards."""

    dataflow: bool
    bindings: tuple[Binding, ...]
    outputs: tuple[Var, ...] = ()
    comments: Trivia[Comments | None] = None
    output_comments: Trivia[Comments | None] = None


@node
class Body(Node):
    """A sequence of blocks and its result, a leaf. No block is empty, and adjacent ones differ in kind."""

    blocks: tuple[Block, ...]
    result: Expr
    comments: Trivia[Comments | None] = None
    span: Trivia[Span | None] = None

    @property
    def bindings(self) -> Iterator[Binding]:
        return (binding for block in self.blocks for binding in block.bindings)


@node
class If(Expr):
    condition: Expr
    then: Body
    otherwise: Body
    ty: Trivia[Type] = ANY
    span: Trivia[Span | None] = None
    else_comments: Trivia[Comments | None] = None


@node
class Function(Expr):
    """A Relax function: one of a module, or a local one as a binding's value. The span covers its name."""

    name: Trivia[str]
    params: Binder[tuple[Var, ...]]
    body: Body
    ret: Type
    attrs: Mapping[str, Any] = field(default_factory=dict)
    pure: bool = True
    private: bool = False
    span: Trivia[Span | None] = None
    # Keyed by where they stand: "decorator", "def", "attrs", or a parameter's position.
    comments: Trivia[Mapping[str | int, Comments]] = field(default_factory=dict)
    docstring: Trivia[str | None] = None

    @property
    def ty(self) -> FuncType:
        return FuncType([param.ty for param in self.params], self.ret, self.pure)


@node
class Opaque(Node):
    """An attribute value that is only kept and printed: `I.dummy_global_info()`, `T.target({...})`."""

    callee: str
    args: tuple[Any, ...] = ()


@node
class Layout(Node):
    """What the printer keeps of a module's source: its class name, header, footer and comments."""

    # None when the functions stand at the top level.
    class_name: str | None = "Module"
    # Comments, the docstring and import lines, as they are printed.
    header: tuple[str, ...] = ()
    # Keyed by where they stand: "decorator", "class", "attrs" or "global_infos".
    comments: Mapping[str, Comments] = field(default_factory=dict)
    class_docstring: str | None = None
    footer: tuple[str, ...] = ()
    # Where each entry of the module's "functions", "attrs" and "global_infos" is named in the source.
    places: Trivia[Mapping[tuple[str, str], Span]] = field(default_factory=dict)


@node
class Module(Node):
    functions: Mapping[str, Function | PrimFunc | ExternFunc]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    global_infos: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    layout: Trivia[Layout] = Layout()

    def __getitem__(self, name: str) -> Function | PrimFunc | ExternFunc:
        if name not in self.functions:
            hint = suggest(name, self.functions) or f"it has {', '.join(self.functions) or 'none'}"
            raise KeyError(f"the module has no function `{name}`; {hint}")
        return self.functions[name]

    def __contains__(self, name: object) -> bool:
        return name in self.functions

    def __len__(self) -> int:
        return len(self.functions)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[str]:
        return iter(self.functions)
