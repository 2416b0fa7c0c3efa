"""Gives expressions their types. It binds nothing, so it works outside any function too."""

from collections.abc import Callable
from functools import partial
from typing import Any

from relaxscript import limits
from relaxscript.diagnostics import Error, Span, fault
from relaxscript.ir import (
    ANY,
    Apply,
    Call,
    Constant,
    DataTypeImm,
    Expr,
    FuncType,
    GetItem,
    GlobalVar,
    MatchCast,
    OmittedConstant,
    ShapeExpr,
    TensorType,
    Tuple,
    TupleType,
    Type,
    Var,
    subtyping,
)
from relaxscript.ir.arith import dims
from relaxscript.ir.arith.intervals import Interval
from relaxscript.ir.subtyping import Fit
from relaxscript.ir.text import describe
from relaxscript.messages import count
from relaxscript.ops import Op


class Typer:
    def __init__(self, narrows_aliases: bool = True) -> None:
        # Whether a looser annotation on an alias gives way to the value's type, and whether one has.
        self.narrows_aliases = narrows_aliases
        self.narrowed_an_alias = False
        self._inferred: dict[tuple[Any, ...], Type] = {}
        # What some variables are known to hold, for the ops that look through a binding.
        self.stand_ins: dict[Expr | None, Expr | None] = {}
        self._fits: dict[tuple[Type, Type], Fit] = {}
        # The variables that take their values from shapes, with the range that type rules may assume.
        self.sizes: dict[Var, Interval] = {}

    def declare(self, var: Var, is_size: bool) -> None:
        """Record whether a scalar variable takes its value from a shape, and so is never negative."""
        if is_size:
            self.sizes[var] = dims.SIZE
        elif self.sizes.pop(var, None):  # Cached answers may rest on the old assumption.
            self._inferred.clear()
            self._fits.clear()

    def typed(self, expr: Expr, span: Span | None = None) -> Expr:
        """The expression with the types of all the calls in it inferred. What it shares stays shared."""
        done: dict[Expr, Expr] = {}

        def visit(part: Any, depth: int) -> Any:
            if not isinstance(part, Tuple | Call | Apply | GetItem | MatchCast):
                return part
            if depth > limits.EXPRESSION_DEPTH:
                raise limits.exceeded("the depth of this expression", limits.EXPRESSION_DEPTH)
            if part not in done:
                done[part] = self._retyped(part, partial(visit, depth=depth + 1), span)
            return done[part]

        return visit(expr, 0)  # type: ignore[no-any-return]

    def _retyped(
        self, expr: Tuple | Call | Apply | GetItem | MatchCast, typed: Callable[[Any], Any], span: Span | None
    ) -> Expr:
        if isinstance(expr, Tuple):
            return Tuple(tuple(map(typed, expr.fields)))
        span = expr.span or span
        if isinstance(expr, Call):
            assert isinstance(expr.op, Op)
            return self.call(expr.op, tuple(map(typed, expr.args)), expr.attrs, span)
        if isinstance(expr, Apply):
            return self.apply(typed(expr.callee), tuple(map(typed, expr.args)), span)
        if isinstance(expr, GetItem):
            return self.get_item(typed(expr.source), expr.index, span)
        return self.match_cast(typed(expr.value), expr.ty, span)

    def call(
        self, op: Op, operands: tuple[Expr | None, ...], attrs: tuple[Any, ...], span: Span | None
    ) -> Call:
        try:
            if op.complete:
                operands, attrs = op.completed(operands, attrs)
            seen = tuple(self.stand_ins.get(x, x) for x in operands) if op.looks_through else operands
            key = (op, attrs, *map(_cache_key, seen))
            ty = self._inferred.get(key)
            if ty is None:
                with dims.assuming(self.sizes):
                    ty = self._inferred[key] = op.infer(seen, attrs)
        except Error:
            # A rule may need the shape or the value that the dump left out.
            if not any(map(_is_omitted, operands)):
                raise
            ty = ANY
        return Call(op, operands, attrs, ty, span)

    def remember(self, var: Var, value: Expr) -> None:
        """Record a variable that is bound to a dtype or to null, for the rules that look through one."""
        from relaxscript.ops.families.memory import null_value  # Most files need no op of this family.

        if isinstance(value, Call) and value.op is null_value:
            self.stand_ins[var] = None
        elif isinstance(value, DataTypeImm) or value in self.stand_ins:
            self.stand_ins[var] = self.stand_ins.get(value, value)

    def apply(self, callee: Expr, args: tuple[Expr, ...], span: Span | None) -> Apply:
        ty = callee.ty
        labels = [(getattr(callee, "span", None), "defined here")]
        if not isinstance(ty, FuncType):
            raise fault(
                "type-mismatch", f"expected a function to call, found {describe(callee)}", labels=labels
            )
        if ty.params is None:
            return Apply(callee, args, ty.ret, span)
        name = f"`{callee.name}`" if isinstance(callee, Var | GlobalVar) else "the function"
        if len(args) != len(ty.params):
            message = f"{name} takes {count(len(ty.params), 'argument')}, found {len(args)}"
            raise fault("bad-argument", message, labels=labels)
        values = subtyping.match_variables(ty.params, [arg.ty for arg in args])
        own = {var for param in ty.params for var in subtyping.defined_variables(param)}
        # What a local function's type mentions and does not define, it has captured.
        known = values.keys() | (() if isinstance(callee, GlobalVar) else set(ty.variables) - own)
        for index, (param, arg) in enumerate(zip(ty.params, args, strict=True)):
            wanted = self._substituted(subtyping.erase(param, known), values)
            fit = min(
                self.fit(wanted, arg.ty), Fit.VAGUE if self.fit(param, arg.ty) is Fit.VAGUE else Fit.ALWAYS
            )
            if fit is Fit.NEVER or (fit is Fit.VAGUE and not _is_omitted(arg)):
                wanted, hint = (wanted, None) if fit is Fit.NEVER else (param, "narrow it with R.match_cast")
                message = f"argument {index + 1} of {name}: expected {wanted}, found {arg.ty}"
                raise fault("type-mismatch", message, labels=labels, help=hint, blame=[str(index)])
        # As in TVM, the result keeps only the dimensions that the arguments decide.
        return Apply(callee, args, self._substituted(subtyping.erase(ty.ret, values), values), span)

    def get_item(self, source: Expr, index: int, span: Span | None) -> GetItem:
        ty = source.ty
        labels = [(source.span, "defined here")] if isinstance(source, Var) else []
        if not isinstance(ty, TupleType):
            hint = "use R.take or R.strided_slice" if isinstance(ty, TensorType) else None
            raise fault(
                "type-mismatch",
                f"expected a tuple to index, found {describe(source)}",
                labels=labels,
                help=hint,
            )
        if not 0 <= index < len(ty.fields):
            wanted = f"an index from 0 to {len(ty.fields) - 1}" if ty.fields else "no index of an empty tuple"
            raise fault("bad-index", f"expected {wanted}, found {index}", labels=labels)
        return GetItem(source, index, ty.fields[index], span)

    def match_cast(self, value: Expr, ty: Type, span: Span | None) -> MatchCast:
        if self.fit(ty, value.ty) is Fit.NEVER:
            labels = [(value.span, "defined here")] if isinstance(value, Var) else []
            raise fault("type-mismatch", f"{describe(value)} can never match {ty}", labels=labels)
        return MatchCast(value, ty, span)

    def fit(self, expected: Type, found: Type) -> Fit:
        if expected is found:
            return Fit.ALWAYS
        key = expected, found
        if key not in self._fits:
            with dims.assuming(self.sizes):
                self._fits[key] = subtyping.fit(expected, found)
        return self._fits[key]

    def join(self, a: Type, b: Type) -> Type:
        with dims.assuming(self.sizes):
            return subtyping.join(a, b)

    def _substituted(self, ty: Type, values: dict[Var, Any]) -> Type:
        if not ty.variables:
            return ty
        with dims.assuming(self.sizes):
            return subtyping.substitute(ty, values)


def _cache_key(operand: Any) -> Any:
    """A key that is the same for two operands only if no rule can tell them apart."""
    kind = type(operand)
    if kind is Var and type(operand.ty) is TensorType:
        return operand.ty
    if kind is Tuple:
        return tuple(map(_cache_key, operand.fields))
    if kind is ShapeExpr:
        return kind, operand.values
    if kind is Constant:
        return operand.ty, operand.data
    return operand


def _is_omitted(operand: Expr | None) -> bool:
    return (
        isinstance(operand, OmittedConstant)
        or isinstance(operand, Tuple)
        and any(map(_is_omitted, operand.fields))
    )
