"""The functions of Python's own library that constants are computed with."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from relaxscript import limits
from relaxscript.diagnostics import fault
from relaxscript.ir.text import describe
from relaxscript.parser import arithmetic
from relaxscript.parser.python.unknowns import PLAIN, leaves
from relaxscript.parser.scope import Builtin, Namespace


def _on_constants(name: str, function: Callable[..., Any], reader: Any, *args: Any) -> Any:
    for leaf in leaves(args):
        if not isinstance(leaf, PLAIN):
            raise fault("type-mismatch", f"`{name}` expects constants, found {describe(leaf)}")
    try:
        return function(*args)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise fault("bad-argument", f"{name}: {error}") from None


def _on_sequences(name: str, function: Callable[..., Any], reader: Any, *args: Any) -> Any:
    if not all(isinstance(arg, tuple | list) for arg in args):
        raise fault("type-mismatch", f"`{name}` expects a tuple or a list")
    try:
        return function(*args)
    except TypeError as error:
        raise fault("bad-argument", f"{name}: {error}") from None


def _fold(op: str, result: Any, values: Any) -> Any:
    for value in values:
        result = arithmetic.binary(op, result, value)
    return result


def _range(*bounds: int) -> list[int]:
    numbers = range(*bounds)
    if numbers[limits.EXPRESSION_NODES :]:
        raise limits.exceeded("the length of this range", limits.EXPRESSION_NODES)
    return list(numbers)


def _builtins(reader: Callable[..., Any], functions: dict[str, Callable[..., Any]]) -> dict[str, Builtin]:
    return {name: Builtin(name, partial(reader, name, function)) for name, function in functions.items()}


BUILTINS = _builtins(
    _on_constants,
    {"abs": abs, "bool": bool, "max": max, "min": min, "range": _range, "str": lambda value: str(value)},
) | _builtins(
    _on_sequences,
    {
        "tuple": tuple,
        "list": list,
        "sum": partial(_fold, "+", 0),
        "reversed": lambda values: list(reversed(values)),
        "enumerate": lambda values: list(enumerate(values)),
        "zip": lambda *lists: list(zip(*lists, strict=False)),
    },
)
_FUNCTIONS = ("ceil", "cos", "exp", "floor", "gcd", "log", "log2", "log10", "pow", "sin", "sqrt", "tanh")
_MEMBERS: dict[str, Any] = {
    **_builtins(_on_constants, {name: getattr(math, name) for name in _FUNCTIONS}),
    **_builtins(_on_sequences, {"prod": partial(_fold, "*", 1)}),
    **{name: getattr(math, name) for name in ("e", "inf", "nan", "pi")},
}
# By the path that they are imported from.
MATH = {"math": Namespace("math", _MEMBERS), **{f"math.{name}": value for name, value in _MEMBERS.items()}}
