"""Making terms: constants fold, and integer arithmetic on loop variables stays `Linear` where it can."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from relaxscript.diagnostics import Span, fault
from relaxscript.interpreter.tir import operations
from relaxscript.interpreter.tir.terms import Const, Linear, Load, Lookup, Loop, Op, Term
from relaxscript.ir import dtypes
from relaxscript.ir.arith import intervals
from relaxscript.ir.arith.linear import Quotient
from relaxscript.ir.constants import numpy_dtype

TRUE: Term = Const(np.True_, "bool")
FALSE: Term = Const(np.False_, "bool")
ZERO = Linear({})
# Quotients of quotients double in size with each remainder. Past this they are ordinary operations.
_LINEAR_SIZE = 64


def number(value: Any, dtype: str = "int64") -> Term:
    if dtypes.is_integer(dtype):
        return _integer(int(value), dtype)
    return Const(np.array(value).astype(numpy_dtype(dtype))[()], dtype)


@lru_cache(maxsize=4096)
def _integer(value: int, dtype: str) -> Linear:
    return Linear({}, value, dtype)


def variable(loop: Loop) -> Linear:
    return Linear({loop: 1}) if loop.extent != 1 else ZERO


def value_of(term: Term) -> Any:
    """The value of a constant term as a NumPy scalar, or None."""
    if isinstance(term, Linear) and not term.factors:
        return numpy_dtype(term.dtype).type(term.constant)
    return term.value if isinstance(term, Const) else None


def nonnegative(x: Linear) -> Term:
    low, high = x.bounds
    if low >= 0 or high < 0:
        return TRUE if low >= 0 else FALSE
    return Op("nonnegative", (x,), "bool", None, False)


def margin(condition: Term) -> Linear | None:
    """For a comparison of linear terms, the term that is zero or more exactly when it holds."""
    found = condition.args[0] if isinstance(condition, Op) and condition.name == "nonnegative" else None
    return found if isinstance(found, Linear) else None


def conjunction(conditions: Iterable[Term]) -> Term:
    return reduce(lambda a, b: apply("and", a, b), conditions, TRUE)


def operands_of(name: str, term: Term) -> list[Term]:
    """The operands of a chain of one operator."""
    if isinstance(term, Op) and term.name == name:
        return [operand for arg in term.args for operand in operands_of(name, arg)]
    return [term]


def cast(term: Term, dtype: str) -> Term:
    return term if term.dtype == dtype else apply("Cast", term, dtype=dtype)


def apply(name: str, *args: Term, dtype: str | None = None, span: Span | None = None) -> Term:
    """An operation, whose dtype is by default that of its last argument, or bool for a comparison."""
    dtype = dtype or ("bool" if name in _COMPARISONS else args[-1].dtype)
    if name in ("Select", "and", "or", "not"):
        simpler = _logic(name, *args)
    elif args and all(isinstance(arg, Linear) for arg in args):
        simpler = _linear(name, args, dtype, span)
    else:
        simpler = None
    if simpler is not None or name == "Select":
        return simpler or Op(name, args, dtype, span, False)
    operands = tuple(arg.dtype for arg in args)
    function = operations.on_scalars(name, operands, dtype)
    if function is None:
        raise fault("cannot-run", f"T.{name} cannot run on ({', '.join(operands)})")
    values = [value_of(arg) for arg in args]
    valid = operations.valid_right_operands(name, dtype)
    safe = valid is None or (values[-1] is not None and bool(valid(values[-1])))
    if safe and all(value is not None for value in values):
        return number(function(*values), dtype)
    return Op(name, args, dtype, span, not safe)


def _logic(name: str, first: Term, *rest: Term) -> Term | None:
    if name == "Select":
        return (rest[0] if first.value else rest[1]) if isinstance(first, Const) else None
    if name == "not":
        if (gap := margin(first)) is not None:
            return nonnegative(gap.times(-1).plus(-1))
        if isinstance(first, Op) and first.name == "or":
            return conjunction(apply("not", arg) for arg in first.args)
        return first.args[0] if isinstance(first, Op) and first.name == "not" else None
    for constant, other in ((first, rest[0]), (rest[0], first)):
        if isinstance(constant, Const):
            return other if constant.value == (name == "and") else constant
    return None


# Each comparison, from the difference of its operands.
_COMPARISONS: dict[str, Callable[[Linear], Term]] = {
    ">=": nonnegative,
    ">": lambda gap: nonnegative(gap.plus(-1)),
    "<=": lambda gap: nonnegative(gap.times(-1)),
    "<": lambda gap: nonnegative(gap.times(-1).plus(-1)),
    "==": lambda gap: apply("and", nonnegative(gap), nonnegative(gap.times(-1))),
    "!=": lambda gap: apply("or", _COMPARISONS["<"](gap), _COMPARISONS[">"](gap)),
}


def _linear(name: str, args: tuple[Any, ...], dtype: str, span: Span | None) -> Term | None:
    a, b = args[0], args[-1]
    if name == "nonnegative":
        return nonnegative(a)
    if name in ("min", "max") or name in _COMPARISONS:
        gap = a.plus(b, -1)
        if not _fits(gap, "int64"):
            return None
        if name in _COMPARISONS:
            return _COMPARISONS[name](gap)
        return apply("Select", nonnegative(gap), *((a, b) if name == "max" else (b, a)))
    exact = _arithmetic(name, a, b)
    if exact is None or not dtypes.is_integer(dtype) or exact.size > _LINEAR_SIZE or not _fits(exact, dtype):
        return None
    return exact.in_dtype(dtype)


def _fits(x: Linear, dtype: str) -> bool:
    """Whether it stays in the dtype, and can be computed in int64."""
    if x.factors and max(abs(x.constant), *map(abs, x.factors.values())) >= 2**62:
        return False
    return intervals.fits(x.bounds, dtype) and (x.bounds[1] < 2**63 or not x.factors)


def _arithmetic(name: str, a: Linear, b: Linear) -> Linear | None:
    if name == "Cast":
        return a
    if name in ("+", "-"):
        return a.plus(b, 1 if name == "+" else -1)
    if name == "*" and not a.factors:
        a, b = b, a
    if b.factors:
        return None
    by = b.constant
    if name in operations.SHIFTS and 0 <= by < dtypes.info(a.dtype).bits:
        name, by = "*" if name == "shift_left" else "//", 1 << by
    elif name == "bitwise_and" and by >= 0 and not by & (by + 1):
        name, by = "%", by + 1
    elif name in ("/", "truncmod") and a.bounds[0] >= 0:
        name = "//" if name == "/" else "%"
    if name == "*":
        return a.times(by)
    if name not in ("//", "%") or by <= 0:
        return None
    quotient = a.floor_divide(by)
    return quotient if name == "//" else a.plus(quotient, -by)


def rewrite(term: Term, change: Callable[[Term], Term], concerns: Callable[[Term], Any]) -> Term:
    """Apply `change` to each `Linear` and `Load`, innermost first, in the parts that `concerns` picks."""
    if not concerns(term):
        return term
    if isinstance(term, Op):
        args = [rewrite(arg, change, concerns) for arg in term.args]
        return apply(term.name, *args, dtype=term.dtype, span=term.span)
    if isinstance(term, Lookup):
        return Lookup(term.function, tuple(rewrite(arg, change, concerns) for arg in term.args))
    if isinstance(term, Load):
        indices = tuple(i._replace(value=rewrite(i.value, change, concerns)) for i in term.indices)
        term = Load(term.memory, indices, term.dtype, term.span)
    return change(term)


def substitute(term: Term, values: Mapping[Loop, Linear]) -> Term:
    def change(part: Term) -> Term:
        return _substituted(part, values) if isinstance(part, Linear) else part

    return rewrite(term, change, lambda part: not part.loops.isdisjoint(values))


def _substituted(x: Linear, values: Mapping[Loop, Linear]) -> Linear:
    factors: dict[Any, int] = {}
    constant = x.constant
    for atom, k in x.factors.items():
        if isinstance(atom, Quotient):
            value = _substituted(atom.numerator, values).floor_divide(atom.divisor)
        else:
            value = values.get(atom) or Linear({atom: 1})
        constant += value.constant * k
        for inner, factor in value.factors.items():
            factors[inner] = factors.get(inner, 0) + factor * k
    return Linear(factors, constant, x.dtype)
