"""Every op as a function: `rx.op.add(x, y)`, `rx.op.nn.relu(x)`. They are made from the ops' records.

A call gets its type, and its operands are checked, when a `BlockBuilder` normalizes or emits it.
"""

from collections.abc import Callable
from inspect import Signature, signature
from types import SimpleNamespace
from typing import Any

from relaxscript import ops
from relaxscript.builder.typer import Typer
from relaxscript.diagnostics import suggest
from relaxscript.ir import Expr


def _function(record: ops.Op | ops.Helper) -> Callable[..., Expr]:
    def call(*args: Any, **keywords: Any) -> Expr:
        if isinstance(record, ops.Helper):
            typer = Typer()
            args = tuple(typer.typed(arg) if isinstance(arg, Expr) else arg for arg in args)
            keywords = {k: typer.typed(v) if isinstance(v, Expr) else v for k, v in keywords.items()}
        return record(*args, **keywords)

    declared = signature(record.rule if isinstance(record, ops.Op) else record.expand)
    params = [param.replace(annotation=param.empty) for param in declared.parameters.values()]
    described = (
        [f"{p.name}: {p.kind.description}" for p in record.params] if isinstance(record, ops.Op) else []
    )
    call.__name__ = record.name.rpartition(".")[2]
    call.__qualname__ = record.name
    call.__doc__ = "\n".join([record.summary, "", *described]).strip()
    call.__dict__["__signature__"] = Signature(params, return_annotation=Expr)
    return call


def _namespace() -> dict[str, Any]:
    names: dict[str, Any] = {}
    for name, record in ops.declared().items():
        family, _, short = name.rpartition(".")
        (vars(names.setdefault(family, SimpleNamespace())) if family else names)[short] = _function(record)
    return names


# Kept out of the module's globals, where `sum`, `abs` and `print` would hide Python's.
_NAMES = _namespace()


def __getattr__(name: str) -> Any:
    if name not in _NAMES:
        hint = suggest(name, ops.declared())
        raise AttributeError(f"there is no op `{name}`{f'; {hint}' if hint else ''}")
    return _NAMES[name]


def __dir__() -> list[str]:
    return sorted(_NAMES)
