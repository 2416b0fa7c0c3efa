"""An op's record in words, for `relaxscript ops`, the op reference and editors."""

import inspect
from typing import Any

from relaxscript.ir.text import quote
from relaxscript.ops.record import REQUIRED, Helper, Op, Param

_IMPURE = "It has effects, so it cannot stand in a dataflow block or a pure function."
_HELPER = "It is shorthand, and is printed as the ops that it expands to."


def sentence(record: Op | Helper) -> str:
    return " ".join(record.summary.split())


def meaning(record: Op | Helper) -> str:
    note = _HELPER if isinstance(record, Helper) else "" if record.pure else _IMPURE
    return f"{sentence(record)} {note}".rstrip()


def signature(record: Op | Helper) -> str:
    return f"{record}({', '.join(parameter_labels(record))})"


def parameter_labels(record: Op | Helper) -> list[str]:
    """Each parameter as the signature shows it, such as `x`, `*args` or `axis=-1`."""
    if isinstance(record, Helper):
        stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
        parts = [
            stars.get(p.kind, "") + p.name + ("" if p.default is p.empty else f"={_literal(p.default)}")  # type: ignore[call-overload]
            for p in inspect.signature(record.expand).parameters.values()
        ]
    else:
        parts = []
        for param in record.params:
            if param.keyword_only and not any(part.startswith("*") for part in parts):
                parts.append("*")
            parts.append("=".join(filter(None, [starred(param), default(param)])))
    return parts


def starred(param: Param) -> str:
    return ("*" if param.kind.operand else "**") * param.variadic + param.name


def default(param: Param) -> str | None:
    if param.default is REQUIRED or param.variadic:
        return None
    written = param.kind.written
    return _literal(written(param.default) if written and param.default is not None else param.default)


def _literal(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_literal, value))}]"
    return quote(value) if isinstance(value, str) else repr(value)
