"""Every field of every node class counts in equality, but for the trivia that are listed here.

The samples are made from the fields' annotations, so a new class is tested as soon as it exists.
"""

import dataclasses
import importlib
import pkgutil
import sys
import types
import typing
from collections.abc import Mapping

import pytest

import relaxscript as rx
from relaxscript import ir, ops
from relaxscript.diagnostics import Span
from relaxscript.ir import tir
from relaxscript.ir.node import Binder, Trivia, node, roles
from relaxscript.ir.relax import Operator

# Besides these, no span or comment counts.
TRIVIA = {
    "relax.Apply": {"ty"}, "relax.Call": {"ty"}, "relax.GetItem": {"ty"}, "relax.If": {"ty"},
    "relax.Function": {"name", "docstring"}, "relax.GlobalVar": {"ty", "params"}, "relax.Module": {"layout"},
    "node.Var": {"name"}, "scalar.SymVar": {"name"}, "scalar.PrimOp": {"size", "depth"},
    "tir.Block": {"name", "notes"}, "tir.Buffer": {"name"}, "tir.Pointer": {"name"},
    "tir.LetIn": {"size", "depth"}, "tir.Load": {"dtype", "size", "depth"},
    "tir.PrimFunc": {"name", "docstring"}, "types.VDevice": {"target"}, "attributes.Target": {"args"},
    "relax.Layout": {"places"},
}  # fmt: skip
SCALARS = ir.IntImm(3, "int32"), ir.IntImm(4, "int32")
TENSORS = ir.TensorType((1,), "int8"), ir.TensorType((2,), "int8")
VARIABLES = ir.Var("a", TENSORS[0]), ir.Var("a", TENSORS[1])
# Two different values of each kind that is not built from its own fields.
PAIRS = {
    str: ("int8", "int16"), int: (1, 2), float: (0.0, -0.0), bool: (False, True), bytes: (b"a", b"b"),
    typing.Any: (1, 2), Span: (None, object()), ir.Comments: (ir.Comments(("# a",)), ir.Comments(("# b",))),
    Operator: (ops.declared()["add"], ops.declared()["subtract"]),
    ir.Expr: SCALARS, ir.PrimExpr: SCALARS, ir.Type: TENSORS, ir.TensorType: TENSORS,
    ir.Var: VARIABLES, ir.Variable: VARIABLES, ir.SymVar: (ir.SymVar("i", "int32"), ir.SymVar("i", "int64")),
    ir.FuncType: (ir.FuncType(), ir.FuncType(())),
    ir.IndexMap: tuple(ir.IndexMap((), (value,)) for value in SCALARS),
    tir.Stmt: tuple(map(tir.Evaluate, SCALARS)),
}  # fmt: skip


def node_classes():
    for module in pkgutil.walk_packages(ir.__path__, "relaxscript.ir."):
        importlib.import_module(module.name)
    pending, found = [ir.Node], {}
    while pending:
        cls = pending.pop()
        pending += cls.__subclasses__()
        # A slotted dataclass replaces the class that was written, which may linger as a subclass.
        if cls.__module__.startswith("relaxscript.") and dataclasses.is_dataclass(cls):
            found[label(cls)] = getattr(sys.modules[cls.__module__], cls.__name__)
    return [found[name] for name in sorted(found)]


def label(cls):
    return f"{cls.__module__.rpartition('.')[2]}.{cls.__name__}"


def variants(hint):
    """Two or more values that the annotation allows, all different."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if hint in PAIRS:
        return list(PAIRS[hint])
    if origin in (typing.Union, types.UnionType):
        values = [value for arg in args for value in ([None] if arg is types.NoneType else variants(arg))]
        return list({id(value): value for value in values}.values())
    if origin is typing.Literal:
        return list(args)
    if origin is tuple:
        items = variants(args[0])
        return [*((item,) for item in items), tuple(items[:2]), ()]
    if origin is Mapping:
        items = variants(args[1])
        return [*({"a": item} for item in items), {"b": items[0]}, {}]
    assert dataclasses.is_dataclass(hint), f"add two values of {hint} to PAIRS"
    choices = field_variants(hint)
    return [build(hint, {name: values[index] for name, values in choices.items()}) for index in (0, 1)]


def field_variants(cls):
    hidden = {"Type": ir.Type, "PrimExpr": ir.PrimExpr, "PrimFunc": tir.PrimFunc}
    if cls.__module__ == tir.__name__:
        hidden["Body"] = tuple[tir.Stmt, ...]
    hints = typing.get_type_hints(cls, localns=hidden)
    return {field.name: variants(hints[field.name]) for field in dataclasses.fields(cls)}


def build(cls, values):
    """A node with just these fields, which no constructor has checked, derived or interned."""
    made = object.__new__(cls)
    for name, value in (values | ({"variables": ()} if issubclass(cls, ir.Type) else {})).items():
        object.__setattr__(made, name, value)
    return made


@pytest.mark.parametrize("cls", node_classes(), ids=label)
def test_every_field_counts_unless_it_is_listed_as_trivia(cls):
    choices = field_variants(cls)
    first = {name: values[0] for name, values in choices.items()}
    original = build(cls, first)
    assert rx.structural_equal(original, build(cls, first))
    for name, values in choices.items():
        incidental = name.endswith(("span", "comments")) and cls is not ir.Layout
        trivia = incidental or name in TRIVIA.get(label(cls), ())
        for value in values[1:]:
            changed = build(cls, first | {name: value})
            assert rx.structural_equal(original, changed) is trivia, name
            assert rx.structural_equal(changed, original) is trivia, name
            assert not trivia or rx.structural_hash(original) == rx.structural_hash(changed), name


def test_the_classes_are_all_found():
    found = set(node_classes())
    bases = {ir.Node, ir.Expr, ir.Variable, ir.Type, ir.PrimExpr, tir.Stmt}
    named = [value for module in (ir, tir) for value in vars(module).values() if isinstance(value, type)]
    assert {cls for cls in named if issubclass(cls, ir.Node)} - bases <= found
    assert TRIVIA.keys() <= set(map(label, found))


Note = Trivia[str]
Unimportant = Trivia


@node
class Evaluated(ir.Node):
    var: Binder[ir.Var]
    value: int
    name: Trivia[str]
    note: Note
    other: Unimportant[int]


@node
class Postponed(ir.Node):
    var: "Binder[ir.Var]"
    value: "tuple[NotImported, ...]"  # noqa: F821
    name: "Trivia[NotImported]"  # noqa: F821
    note: "Note"
    other: "Unimportant[int]"


@pytest.mark.parametrize("cls", [Evaluated, Postponed])
def test_roles_are_the_same_however_annotations_are_kept(cls):
    assert roles(cls) == (("var", True), ("value", False))
