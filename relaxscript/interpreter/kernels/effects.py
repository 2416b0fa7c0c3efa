"""Printing and asserting."""

import re
from itertools import count
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.interpreter import events, undefined
from relaxscript.interpreter.kernels.registry import kernel
from relaxscript.interpreter.values import copied


def _render(value: Any) -> str:
    return f"({', '.join(map(_render, value))})" if isinstance(value, tuple) else str(value)


def _formatted(template: str, values: tuple[Any, ...], separator: str) -> str:
    """Only `{}` and `{0}` are filled in: `str.format` would let a file reach into objects."""
    texts, following = [_render(value) for value in values], count()

    def fill(field: re.Match[str]) -> str:
        if field[1] is None:
            return field[0][0]
        index = int(field[1]) if field[1] else next(following)
        if index >= len(texts):
            raise fault("bad-argument", f"expected {index + 1} values for the format, found {len(texts)}")
        return texts[index]

    return re.sub(r"\{\{|\}\}|\{([0-9]{0,9})\}", fill, template) if template else separator.join(texts)


@kernel("print", tracks_holes=True)
def print_(values: tuple[Any, ...], *, format: str) -> tuple[()]:
    undefined.require_defined(values, "what is printed", undefined.running.get())
    text = _formatted(format, values, " ")
    if recorded := events.current.get():
        recorded.effects.append(events.Effect("print", format, copied(values)))
    else:
        print(text)
    return ()


@kernel("assert_op", tracks_holes=True)
def assert_op(condition: Any, format_args: tuple[Any, ...] | None, more: Any, *, format: str) -> tuple[()]:
    undefined.require_defined(condition, "a condition", undefined.running.get())
    if not condition:
        raise fault("assertion-failed", _formatted(format, format_args or (), ", ") or "assertion failed")
    if recorded := events.current.get():
        recorded.effects.append(events.Effect("assertion", format))
    return ()
