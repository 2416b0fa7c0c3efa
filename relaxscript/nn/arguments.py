"""Checks an op's arguments against its annotations, so that an array in a tensor's place is a clear error."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.ir.text import describe
from relaxscript.ir.tir import PrimFunc
from relaxscript.nn.tensor import AS_CONSTANT, Tensor


def _is_tensors(value: Any) -> bool:
    return isinstance(value, Sequence) and all(isinstance(item, Tensor) for item in value)


# Attributes are left to the op's record, which knows what each takes.
_KINDS: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    Tensor: ("a tensor", lambda value: isinstance(value, Tensor)),
    Tensor | None: ("a tensor or None", lambda value: isinstance(value, Tensor | None)),
    Sequence[Tensor]: ("a list of tensors", _is_tensors),
    Tensor | Sequence[Tensor]: ("tensors", lambda value: isinstance(value, Tensor) or _is_tensors(value)),
    Sequence[Any]: ("a list", lambda value: isinstance(value, Sequence)),
    PrimFunc: ("a kernel", lambda value: isinstance(value, PrimFunc)),
    str: ("a string", lambda value: isinstance(value, str | None)),
}


def with_checked_arguments(op: Callable[..., Any]) -> Callable[..., Any]:
    params = inspect.signature(op).parameters.values()
    positional = [param.name for param in params if param.kind is param.POSITIONAL_OR_KEYWORD]
    kinds = {param.name: _KINDS[param.annotation] for param in params if param.annotation in _KINDS}

    @wraps(op)
    def checked(*args: Any, **keywords: Any) -> Any:
        for name, value in (*zip(positional, args, strict=False), *keywords.items()):
            if name in kinds and not kinds[name][1](value):
                message = f"{op.__name__}: expected {kinds[name][0]} for `{name}`, found {describe(value)}"
                raise fault(
                    "type-mismatch", message, help=AS_CONSTANT if isinstance(value, np.ndarray) else None
                )
        return op(*args, **keywords)

    return checked
