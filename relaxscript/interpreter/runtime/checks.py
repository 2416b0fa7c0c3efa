"""Checks of the arguments of builtins. A builtin makes them all before it changes anything."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter import values
from relaxscript.interpreter.kernels.registry import Array

_T = TypeVar("_T")


def misuse(message: str, help: str | None = None) -> Error:
    return fault("bad-argument", message, help=help)


def _unexpected(expected: str, name: str, value: Any, code: str = "type-mismatch") -> Error:
    found = getattr(value, "kind", None) or values.describe(values.abstract_value(value))
    return fault(code, f"expected {expected} for `{name}`, found {found}")


def integer(value: Any, name: str, low: int | None = None, high: int | None = None) -> int:
    """A whole number from `low` to `high`, both included."""
    if type(value) is not int and not isinstance(value, Integral):
        raise _unexpected("an integer", name, value)
    number = int(value)
    if (low is not None and number < low) or (high is not None and number > high):
        expected = f"{low} or more" if high is None else f"{low} to {high}"
        raise misuse(f"expected {expected} for `{name}`, found {number}")
    return number


def integers(value: Any, name: str, low: int | None = None) -> tuple[int, ...]:
    if not isinstance(value, tuple | list | np.ndarray) or not getattr(value, "ndim", 1):
        raise _unexpected("a shape, or a tuple of integers,", name, value)
    return tuple(integer(item, name, low) for item in value)


def real(value: Any, name: str) -> float:
    if type(value) is not float and not isinstance(value, Real):
        raise _unexpected("a number", name, value)
    return float(value)


def tensor(value: Any, name: str, shape: tuple[int, ...] | None = None, dtype: Any = None) -> Array:
    """A size of -1 in `shape` stands for any."""
    if not isinstance(value, np.ndarray):
        raise _unexpected("a tensor", name, value)
    if dtype is not None and value.dtype != dtype:
        raise _unexpected(f"the dtype {dtype}", name, value, "dtype-mismatch")
    if shape is None or shape == value.shape:
        return value
    if len(shape) != value.ndim or any(a not in (-1, b) for a, b in zip(shape, value.shape, strict=True)):
        sizes = ", ".join("any" if size < 0 else str(size) for size in shape)
        raise _unexpected(f"the shape ({sizes})", name, value, "shape-mismatch")
    return value


def output(value: Any, name: str, shape: tuple[int, ...] | None = None, dtype: Any = None) -> Array:
    """A tensor that the builtin writes to."""
    array = tensor(value, name, shape, dtype)
    if not array.flags.writeable:
        raise misuse(f"`{name}` is written to, but it is read-only")
    return array


def items(value: Any, name: str) -> tuple[Any, ...]:
    if not isinstance(value, tuple | list):
        raise _unexpected("a tuple", name, value)
    return tuple(value)


def function(value: Any, name: str) -> Callable[..., Any]:
    if not callable(value):
        raise _unexpected("a function", name, value)
    return value  # type: ignore[no-any-return]


def instance(value: Any, kind: type[_T], name: str) -> _T:
    """An object that another builtin made. Its class says in `kind` what messages call it."""
    if not isinstance(value, kind):
        raise _unexpected(getattr(kind, "kind"), name, value)  # noqa: B009
    return value


def method(kind: type[Any], name: str) -> Callable[..., Any]:
    """The builtin that calls a method of its first argument."""

    def builtin(state: Any, *args: Any) -> Any:
        return getattr(instance(state, kind, "state"), name)(*args)

    return builtin
