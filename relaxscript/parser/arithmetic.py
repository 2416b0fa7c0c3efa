"""Python's operators on numbers, lists and scalar expressions."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from relaxscript import limits
from relaxscript.diagnostics import Error, fault
from relaxscript.ir import PrimExpr, dtypes, scalar
from relaxscript.ir.text import describe
from relaxscript.parser.list_limits import require_bounded
from relaxscript.parser.python.unknowns import PLAIN, leaves

_MAX_BITS = limits.LITERAL_DIGITS * 3
_ON_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {
    **scalar.BINARY,
    "**": operator.pow, "<<": operator.lshift, ">>": operator.rshift,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
}  # fmt: skip
BITWISE = {"&": "bitwise_and", "|": "bitwise_or", "^": "bitwise_xor", "<<": "shift_left", ">>": "shift_right"}
PYTHON_TESTS = frozenset(("is", "is not", "in", "not in"))
# A field of `%` whose width could fill the memory.
_WIDE_FIELD = re.compile(r"%[^a-zA-Z%]{0,9}(\d{4}|\*)|%[^a-zA-Z%]{10}|%\(")
is_comparison = scalar.COMPARISONS.__contains__


def binary(op: str, a: Any, b: Any) -> Any:
    if op in PYTHON_TESTS:
        return _python_test(op, a, b)
    if isinstance(a, int | float) and isinstance(b, int | float):
        return _on_numbers(op, a, b)
    if isinstance(a, PrimExpr | int | float) and isinstance(b, PrimExpr | int | float):
        if is_comparison(op) and not isinstance(a, PrimExpr):
            return scalar.apply(scalar.MIRRORED[op], b, a)
        if op in scalar.BINARY:
            return scalar.apply(op, a, b)
        if op in BITWISE:
            return bitwise(BITWISE[op], a, b)
    if isinstance(a, tuple | list | str) and (
        type(a) is type(b) if op == "+" else op == "*" and type(b) is int
    ):
        require_bounded((a, b) if op == "+" else a, copies=1 if op == "+" else b)
        return a + b if op == "+" else a * max(b, 0) if a else a
    is_format = op == "%" and isinstance(a, str) and not _WIDE_FIELD.search(a)
    if (is_format or op in ("==", "!=", "and", "or")) and _are_constants(a, b):
        with suppress(TypeError, ValueError, OverflowError):
            return scalar.BINARY[op](a, b)
    raise _cannot_combine(op, a, b)


def _are_constants(*values: Any) -> bool:
    return all(isinstance(leaf, PLAIN) for leaf in leaves(values))


def _python_test(op: str, a: Any, b: Any) -> bool:
    if op.startswith("is"):
        return (a is b) == (op == "is")
    if _are_constants(a, list(b) if isinstance(b, dict) else b):
        with suppress(TypeError):
            return (a in b) == (op == "in")
    raise _cannot_combine(op, a, b)


def _cannot_combine(op: str, a: Any, b: Any) -> Error:
    return fault("type-mismatch", f"`{op}` cannot combine {describe(a)} with {describe(b)}")


def bitwise(name: str, a: Any, b: Any) -> PrimExpr:
    x, y = scalar.unify(a, b)
    if dtypes.is_float(x.dtype):
        raise fault("dtype-mismatch", f"T.{name} expects integers, found {x.dtype}")
    return scalar.make(name, (x, y), x.dtype)


def _on_numbers(op: str, a: float, b: float) -> Any:
    if (
        isinstance(a, int)
        and isinstance(b, int)
        and b > _MAX_BITS
        and (op == "<<" or op == "**" and abs(a) > 1)
    ):
        raise _too_large()
    try:
        result = _ON_NUMBERS[op](a, b)
    except ZeroDivisionError:
        raise fault("division-by-zero", "division by zero") from None
    except OverflowError:
        raise _too_large() from None
    except (KeyError, TypeError, ValueError):
        result = None
    if not isinstance(result, int | float):
        raise _cannot_combine(op, a, b)
    if isinstance(result, int) and result.bit_length() > _MAX_BITS:
        raise _too_large()
    return result


def _too_large() -> Error:
    return limits.exceeded("the number of digits in this result", limits.LITERAL_DIGITS)


def unary(op: str, value: Any) -> Any:
    if isinstance(value, PrimExpr):
        if op == "not":
            return scalar.logical_not(value)
        if op != "~":
            return -value if op == "-" else value
        if not dtypes.is_float(value.dtype):
            return scalar.make("bitwise_not", (value,), value.dtype)
    elif isinstance(value, int) or (isinstance(value, float) and op != "~"):
        return not value if op == "not" else -value if op == "-" else value if op == "+" else ~int(value)
    elif op == "not" and isinstance(value, str | tuple | list | dict | None):
        return not value
    raise fault("type-mismatch", f"`{op}` cannot be applied to {describe(value)}")
