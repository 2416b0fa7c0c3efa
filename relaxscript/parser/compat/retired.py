"""Old forms that relaxscript reads and keeps, although TVM 0.27 has no equivalent."""

from collections.abc import Iterator
from typing import Any

from relaxscript.builder.tir.intrinsics import family
from relaxscript.diagnostics import Diagnostic, Span
from relaxscript.ir import (
    Binding,
    Constant,
    Function,
    IntImm,
    Module,
    Opaque,
    PrimOp,
    SymVar,
    Variable,
    dtypes,
    tir,
)
from relaxscript.ir.buffers import owner_of
from relaxscript.ir.constants import INLINE_FLOAT4_ELEMENTS
from relaxscript.ir.traversal import walk

# These have no successor, or one that takes other arguments, so they keep their names.
INTRINSICS = {
    **family("ptx_mma_sp ptx_ldg32 ptx_cp_async ptx_cp_async_bulk", 0, None, True),
    **family("commit_group wait_group cp_async_barrier init_barrier_thread_count", "void", prefix="ptx_"),
    **family("arrive_barrier arrive_barrier_expect_tx wait_barrier", "void", prefix="ptx_"),
    **family("create_barriers tvm_check_return tvm_thread_context mem_copy prefetch", "void"),
}


def inexpressible(module: Module) -> list[Diagnostic]:
    """A warning for each thing in the module that TVM 0.27 would refuse or read otherwise.

    Each is reported once in a function, where it first stands.
    """
    warnings = []
    for function in module.functions.values():
        if isinstance(function, tir.PrimFunc | Function):
            places: dict[str, Span | None] = {}
            found = _relax_findings(function) if isinstance(function, Function) else _findings(function)
            for what, span in found:
                places.setdefault(what, span)
            warnings += [
                Diagnostic(
                    "inexpressible",
                    f"TVM 0.27 has no way to say {what}",
                    span,
                    help="it is printed as it was read, which only relaxscript reads back",
                    severity="warning",
                )
                for what, span in places.items()
            ]
    return warnings


def _relax_findings(function: Function) -> Iterator[tuple[str, Span | None]]:
    place = function.span
    for item in walk(function):
        if isinstance(item, Binding):
            place = item.var.span or place
        elif isinstance(item, Function):
            mentioned: set[Variable] = set()
            for param in item.params:
                if isinstance(param, SymVar) and param in mentioned:
                    yield f"a type that mentions `{param.name}` before that scalar parameter", param.span
                mentioned.update(param.ty.variables)
        elif isinstance(item, Constant) and dtypes.info(dtype := str(item.ty.dtype)).bits < 8:
            if dtype != "float4_e2m1fn":
                yield f"a constant of {dtype}", place
            elif len(item.data) > INLINE_FLOAT4_ELEMENTS:
                yield f"a constant of {dtype} with more than {INLINE_FLOAT4_ELEMENTS:,} elements", place


def _findings(kernel: tir.PrimFunc) -> Iterator[tuple[str, Span | None]]:
    described: set[tir.Buffer] = set()
    seen: set[Variable] = set()
    place = kernel.span
    for item in walk(kernel):
        if isinstance(item, tir.Stmt):
            place = item.span or place
        if isinstance(item, tir.Describe):
            described.add(item.buffer)
        elif isinstance(item, tir.Load | tir.Store | tir.Region) and item.buffer in described:
            yield f"an access to `{item.buffer.name}`, which has no memory here", place
        elif isinstance(item, tir.Declare):
            if any(isinstance(var, SymVar) and var not in seen for var in walk(item.buffer.shape)):
                yield "a view whose size is a variable that nothing defines", place
        elif isinstance(item, tir.Attr):
            subject = item.subject.args[:1] if isinstance(item.subject, Opaque) else [item.subject]
            if any(isinstance(var, SymVar) and var not in seen for var in subject):
                yield "an attribute of a variable that is not defined yet", place
        elif (owner := owner_of(item)) in described and owner:
            yield f"an access to `{owner.name}`, which has no memory here", place
        elif isinstance(item, PrimOp) and (what := _retired_call(item)):
            yield what, place
        elif isinstance(item, Variable) and item not in seen:
            seen.add(item)
            if isinstance(item, tir.Buffer) and item.storage and "buffer_type" in item.storage.hints:
                yield 'a buffer that broadcasts, as `buffer_type="auto"` did', item.span


def _retired_call(call: PrimOp) -> str | None:
    args: Any = call.args
    if call.op in INTRINSICS:
        return f"this `T.{call.op}`"
    if call.op.startswith("call_llvm") and len(args) > 1 and isinstance(args[1], IntImm):
        return "an LLVM intrinsic by the number that another version of LLVM gave it"
    if call.op == "if_then_else" and call.dtype == "handle":
        return "a choice between two pointers"
    return None
