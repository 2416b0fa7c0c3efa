"""An op's one declaration: a type rule whose signature is the op's, and whose docstring is its meaning.

    @op("nn.softmax", layout=layout_rules.SAME_AXES)
    def softmax(data: Tensor, axis: Int = -1) -> Type:
        '''Exponentials that sum to one along an axis.'''

Parameters have TVM's names, order and defaults, and a kind from `kinds`. The kinds are read at
import, so a family must not use `from __future__ import annotations`. A rule's results are cached, so it
must depend only on its arguments. The keywords after the name are the options of `Op`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar, cast, get_args

from relaxscript.diagnostics import Error, fault, suggest
from relaxscript.ir import Call, Expr, TensorType, Tuple, TupleType, Type, VDevice
from relaxscript.ir.relax import Operator
from relaxscript.ir.text import Names, describe
from relaxscript.ops.domains import DomainRule
from relaxscript.ops.indexing import IndexRule
from relaxscript.ops.kinds import Kind, Unexpected
from relaxscript.ops.layout_rules import LayoutRule
from relaxscript.ops.traits import Convention, Folding, Sharing

REQUIRED: Any = inspect.Parameter.empty
_F = TypeVar("_F", bound=Callable[..., Any])
Operands = tuple[Expr | None, ...]


class Param(NamedTuple):
    name: str
    kind: Kind
    # As stored in a call, or REQUIRED.
    default: Any
    optional: bool
    keyword_only: bool
    # `*args`, stored as one Tuple; or `**kwargs`, stored as sorted (name, value) pairs.
    variadic: bool


class Op(Operator):
    """An op's record: all that the rest of the package knows of it. Calling it gives an untyped `Call`.

    Typing:
        follows: attributes that, left at None, take another's value: {"out_layout": "data_layout"}.
        complete: edits the stored arguments, by name, once the operands have types. It is for what TVM
            works out when it makes the call, such as the -1 of a reshape, and must be idempotent.
        places: False if the result is not put on its operands' virtual device.
        looks_through: in the place of a variable, the rule sees the dtype or the null that it is bound to.

    Text:
        spelled: False if TVM has no `R.name(...)` that reads it, so that it is printed as a `Call`.

    Effects and memory (see `traits`):
        pure: False if it has effects, which keeps it out of dataflow blocks and pure functions.
        calls: how it calls the function that is its first operand.
        sharing: whether the result may use the memory of an operand.
        lifetime: whether its result is a new, undefined tensor, or it releases its first operand.
        indexing: a rule of `indexing`, which says what operands hold positions that must be in range.
        converts: it changes nothing when the result has the type of its first operand.
        reads_only_type: it takes the shape and dtype of its first operand, and none of the elements.

    Passes and random inputs:
        folding: when `fold-constants` may replace a call by its value.
        layout: a rule of `layout_rules`, by which `convert-layout` moves a transpose past it.
        layout_attribute: for an op that works in any layout, the attribute that names its first operand's.
        domains: rules of `domains`, which say what values its operands must have.
    """

    def __init__(
        self,
        name: str,
        rule: Callable[..., Type],
        summary: str | None = None,
        *,
        follows: Mapping[str, str] | None = None,
        complete: Callable[[dict[str, Any]], None] | None = None,
        places: bool = True,
        looks_through: bool = False,
        spelled: bool = True,
        pure: bool = True,
        calls: Convention | None = None,
        sharing: Sharing = Sharing.NONE,
        lifetime: Literal["begins", "ends"] | None = None,
        indexing: IndexRule | None = None,
        converts: bool = False,
        reads_only_type: bool = False,
        folding: Folding = Folding.CONSTANTS,
        layout: LayoutRule | None = None,
        layout_attribute: str | None = None,
        domains: Sequence[DomainRule] = (),
    ) -> None:
        self.name = name
        self.rule = rule
        self.summary = summary or inspect.cleandoc(rule.__doc__ or "")
        self.follows = follows or {}
        self.complete = complete
        self.places = places
        self.looks_through = looks_through
        self.spelled = spelled
        self.pure = pure
        self.calls = calls
        self.calls_host = calls is not None and calls.callee == "host"
        self.sharing = sharing
        self.lifetime = lifetime
        self.indexing = indexing
        self.converts = converts or sharing is Sharing.RESHAPE
        self.reads_only_type = reads_only_type
        self.folding = folding if pure else Folding.NEVER
        self.layout = layout
        self.layout_attribute = layout_attribute
        self.domains = domains

    def __repr__(self) -> str:
        return f"R.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        from relaxscript.ops import get

        return get, (self.name,)

    def __call__(self, *args: Any, **keywords: Any) -> Call:
        return Call(self, *self.bind(args, keywords))

    @cached_property
    def params(self) -> tuple[Param, ...]:
        return tuple(map(_param, inspect.signature(self.rule).parameters.values()))

    @cached_property
    def operands(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if param.kind.operand)

    @cached_property
    def attributes(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if not param.kind.operand)

    @cached_property
    def operand_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(param.name for param in self.operands)

    @cached_property
    def attribute_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(param.name for param in self.attributes)

    @cached_property
    def _positional(self) -> tuple[str, ...]:
        return tuple(p.name for p in self.params if not (p.keyword_only or p.variadic))

    @cached_property
    def _named(self) -> frozenset[str]:
        return frozenset(param.name for param in self.params if not param.variadic)

    def assign(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a call by the name of their parameter."""
        given = dict(zip(self._positional, args, strict=False))
        if len(args) > len(given):
            rest = next((p for p in self.operands if p.variadic), None)
            if rest is None:
                message = f"{self} takes at most {len(given)} positional arguments, found {len(args)}"
                raise fault("bad-argument", message)
            given[rest.name] = args[len(given) :]
        for name, value in keywords.items():
            if name in given and name in self._named:
                raise fault("bad-argument", f"{self} got `{name}` twice", blame=[name])
            if name in self._named:
                given[name] = value
            elif rest := next((p for p in self.attributes if p.variadic), None):
                given.setdefault(rest.name, {})[name] = value
            else:
                hint = suggest(name, self._named) or f"it takes {', '.join(p.name for p in self.params)}"
                raise fault("unknown-attribute", f"{self} has no parameter `{name}`", help=hint, blame=[name])
        return given

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Operands, tuple[Any, ...]]:
        """The operands and attributes of a call, as they are stored."""
        given = self.assign(args, keywords)
        for name, leader in self.follows.items():
            if given.get(name) is None:
                given[name] = given.get(leader, next(p.default for p in self.params if p.name == leader))
        operands: list[Any] = []
        attrs: list[Any] = []
        for param in self.params:
            if param.name in given:
                value = self._convert(param, given[param.name])
            elif (value := param.default) is REQUIRED:
                raise fault("bad-argument", f"{self} is missing `{param.name}`, {param.kind.description}")
            (operands if param.kind.operand else attrs).append(value)
        return tuple(operands), tuple(attrs)

    def _convert(self, param: Param, value: Any) -> Any:
        convert = param.kind.convert
        try:
            if param.variadic and param.kind.operand:
                return Tuple(tuple(map(convert, value)))
            if param.variadic:
                return tuple((name, convert(value[name])) for name in sorted(value))
            stored = None if value is None else convert(value)
            if stored is None and not param.optional:
                raise Unexpected
            return stored
        except Unexpected:
            raise self._unexpected("bad-argument", param, value) from None
        except Error as error:
            raise self._attributed(error, param.name) from None

    def completed(self, operands: Operands, attrs: tuple[Any, ...]) -> tuple[Operands, tuple[Any, ...]]:
        if self.complete is None:
            return operands, attrs
        self._views(operands)
        stored = dict(zip(self.operand_names + self.attribute_names, operands + attrs, strict=True))
        try:
            self.complete(stored)
        except Error as error:
            raise self._attributed(error) from None
        return tuple(map(stored.get, self.operand_names)), tuple(map(stored.get, self.attribute_names))

    def infer(self, operands: Operands, attrs: tuple[Any, ...]) -> Type:
        """The result type, for operands that have theirs."""
        values = self._views(operands) | dict(zip(self.attribute_names, attrs, strict=True))
        args = [values.pop(name) for name in self._positional]
        for param in self.params:
            if param.variadic and param.kind.operand:
                args += values.pop(param.name).fields
            elif param.variadic:
                values.update(values.pop(param.name))
        try:
            result = self.rule(*args, **values)
            device = self._device(operands) if self.places else None
        except Error as error:
            raise self._attributed(error) from None
        return _place(result, device) if device else result

    def _views(self, operands: Operands) -> dict[str, Any]:
        views = {}
        for param, operand in zip(self.operands, operands, strict=True):
            view = param.kind.view
            try:
                views[param.name] = view(operand) if view and operand and not param.variadic else operand
            except Unexpected:
                raise self._unexpected("type-mismatch", param, operand) from None
        return views

    def _device(self, operands: Operands) -> VDevice | None:
        devices: dict[str, tuple[VDevice, str]] = {}
        for name, operand in zip(self.operand_names, operands, strict=True):
            ty = operand and operand.ty
            for part in ty.fields if isinstance(ty, TupleType) else (ty,):
                if isinstance(part, TensorType) and part.vdevice:
                    devices.setdefault(Names().vdevice(part.vdevice), (part.vdevice, name))
        if len(devices) > 1:
            message = f"expected operands on one device, found {' and '.join(devices)}"
            raise fault("device-mismatch", message, blame=[name for _, name in devices.values()])
        return next((device for device, _ in devices.values()), None)

    def _unexpected(self, code: str, param: Param, value: Any) -> Error:
        message = f"{self}: expected {param.kind.description} for `{param.name}`, found {describe(value)}"
        return fault(code, message, blame=[param.name])

    def _attributed(self, error: Error, *blame: str) -> Error:
        return Error(
            d._replace(message=f"{self}: {d.message}", blame=d.blame or blame) for d in error.diagnostics
        )


class Helper(NamedTuple):
    """A name after `R.` that is no op, but expands to calls of ops. Its operands come typed."""

    name: str
    expand: Callable[..., Expr]

    @property
    def summary(self) -> str:
        return inspect.cleandoc(self.expand.__doc__ or "")

    def __repr__(self) -> str:
        return f"R.{self.name}"

    def __call__(self, *args: Any, **keywords: Any) -> Expr:
        try:
            inspect.signature(self.expand).bind(*args, **keywords)
        except TypeError as error:
            raise fault("bad-argument", f"{self}: {error}") from None
        return self.expand(*args, **keywords)


def op_of(call: Call) -> Op:
    """The record of a call's op. The IR lies below this package, and knows only its base class."""
    return cast(Op, call.op)


DECLARED: dict[str, Op | Helper] = {}


def define(name: str, rule: Callable[..., Type], summary: str | None = None, **options: Any) -> Op:
    """Declare an op whose rule is shared or comes from a factory. The options are `Op`'s."""
    DECLARED[name] = record = Op(name, rule, summary, **options)
    return record


def op(name: str, **options: Any) -> Callable[[Callable[..., Type]], Op]:
    return lambda rule: define(name, rule, **options)


def helper(name: str) -> Callable[[_F], _F]:
    def declare(expand: _F) -> _F:
        DECLARED[name] = Helper(name, expand)
        return expand

    return declare


def _param(parameter: inspect.Parameter) -> Param:
    annotation = parameter.annotation
    optional = not hasattr(annotation, "__metadata__")
    kind: Kind = (get_args(annotation)[0] if optional else annotation).__metadata__[-1]
    variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    default = parameter.default
    if variadic:
        default = Tuple(()) if kind.operand else ()
    elif default is not REQUIRED and default is not None:
        default = kind.convert(default)
    return Param(parameter.name, kind, default, optional, parameter.kind is parameter.KEYWORD_ONLY, variadic)


def _place(ty: Type, device: VDevice) -> Type:
    if isinstance(ty, TupleType):
        return TupleType([_place(item, device) for item in ty.fields])
    return ty.with_vdevice(device) if isinstance(ty, TensorType) and not ty.vdevice else ty
