"""The dotted names of the three dialects, and the signature of anything that can be called."""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any, NamedTuple

from relaxscript import ops
from relaxscript.builder.tir.intrinsics import INTRINSICS
from relaxscript.ir import Function, FuncType, GlobalVar, Module, Var, dtypes
from relaxscript.ir.text import Names, quote
from relaxscript.ir.tir import Buffer, Pointer, PrimFunc
from relaxscript.lsp import glossary
from relaxscript.ops import Helper, Op, reference
from relaxscript.parser.compat import spellings
from relaxscript.parser.evaluator import Builtin
from relaxscript.parser.relax.builtins import BUILTINS
from relaxscript.parser.scalar_builtins import dtype_builtin
from relaxscript.parser.tir.expressions import BUILTINS as KERNEL_BUILTINS

DTYPES = dtypes.COMMON + dtypes.SMALL_FLOATS


class Parameter(NamedTuple):
    name: str
    # As it stands in the signature: `axis=-1`, `*args`, `x: R.Tensor`.
    label: str
    description: str = ""


class Signature(NamedTuple):
    name: str
    parameters: list[Parameter]
    summary: str = ""
    returns: str = ""
    takes_keywords: bool = True

    @property
    def label(self) -> str:
        arrow = f" -> {self.returns}" if self.returns else ""
        return f"{self.name}({', '.join(parameter.label for parameter in self.parameters)}){arrow}"


@cache
def builtins() -> dict[str, Any]:
    """Each op and builtin, by today's name."""
    named = {f"R.{name}": record for name, record in ops.declared().items()}
    return (
        {f"T.{dtype}": dtype_builtin(f"T.{dtype}") for dtype in DTYPES} | BUILTINS | KERNEL_BUILTINS | named
    )


def builtin(written: str) -> Any:
    root, dot, rest = written.partition(".")
    name = spellings.NAMESPACES.get(root, root) + dot + rest
    name = spellings.NAMES.get(name, name)
    return builtins().get(spellings.KERNEL_NAMES.get(name, name))


def type_text(value: Any) -> str | None:
    """The type of a variable, as an annotation would give it."""
    if isinstance(value, Buffer):
        shape = ", ".join(Names().scalar(size, size.dtype) for size in value.shape) + "," * (
            len(value.shape) == 1
        )
        scope = "" if value.scope == "global" else f", scope={quote(value.scope)}"
        return f'T.Buffer(({shape}), "{value.dtype}"{scope})'
    if isinstance(value, Pointer):
        return f'T.handle("{value.element}", {quote(value.scope)})' if value.element else "T.handle"
    return str(value.ty) if isinstance(value, Var) else None


def signature(callee: Any, module: Module) -> Signature | None:
    if isinstance(callee, Op | Helper):
        return Signature(repr(callee), _op_parameters(callee), reference.meaning(callee))
    if isinstance(callee, Builtin):
        summary = glossary.SUMMARIES.get(callee.name, "")
        named = callee.name[2:] not in INTRINSICS
        return Signature(callee.name, [*map(_parameter, _labels(callee))], summary, takes_keywords=named)
    if isinstance(callee, GlobalVar) and isinstance(
        function := module.functions.get(callee.name), Function | PrimFunc
    ):
        typed = [Parameter(p.name, f"{p.name}: {type_text(p)}") for p in function.params]
        returns = (
            str(function.ret) if isinstance(function, Function) else function.ret and f"T.{function.ret}"
        )
        return Signature(callee.name, typed, returns=returns or "", takes_keywords=False)
    if (
        isinstance(callee, GlobalVar | Var)
        and isinstance(ty := callee.ty, FuncType)
        and ty.params is not None
    ):
        typed = [Parameter("", str(param)) for param in ty.params]
        return Signature(callee.name, typed, returns=str(ty.ret), takes_keywords=False)
    return None


def _op_parameters(record: Op | Helper) -> list[Parameter]:
    takes = {param.name: param.kind.description for param in record.params} if isinstance(record, Op) else {}
    labels = reference.parameter_labels(record)
    return [p._replace(description=takes.get(p.name, "")) for p in map(_parameter, labels)]


def _labels(builtin: Builtin) -> list[str]:
    if builtin.name in glossary.PARAMETERS:
        return glossary.PARAMETERS[builtin.name].split()
    _, *taken = inspect.signature(builtin.function).parameters.values()
    if taken and taken[0].kind is taken[0].VAR_POSITIONAL and taken[-1].kind is taken[-1].VAR_KEYWORD:
        # The function only forwards its arguments, so at most their number is known.
        count = INTRINSICS[name].arguments if (name := builtin.name[2:]) in INTRINSICS else None
        return ["*args"] if count is None else [f"x{index + 1}" for index in range(count)]
    return [str(parameter.replace(annotation=parameter.empty)).replace("'", '"') for parameter in taken]


def _parameter(label: str) -> Parameter:
    return Parameter(label.lstrip("*").partition("=")[0], label)
