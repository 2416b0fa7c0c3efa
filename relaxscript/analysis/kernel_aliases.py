"""The alias graph of a kernel: its views and pointers, and the statements and calls that write."""

from collections.abc import Callable, Iterator
from typing import Any

from relaxscript.analysis.aliases import Aliases, Summary, Writer
from relaxscript.ir import GlobalVar, IntImm, PrimOp, SymVar, tir
from relaxscript.ir.node import Variable
from relaxscript.ir.traversal import walk

# The bit of an access pointer's mask that allows writing.
_WRITE_MASK = 2
# Gives the summary of a kernel that is called, or None if the module has no such kernel.
Callees = Callable[[GlobalVar], Summary | None]


def kernel_aliases(kernel: tir.PrimFunc, callees: Callees) -> tuple[Aliases, Summary]:
    aliases = Aliases()
    for node in walk(kernel.body):
        if type(node) is tir.Store:
            aliases.write([node.buffer], Writer.KERNEL)
            if node.value.dtype == "handle":
                aliases.link(node.buffer, list(_pointees(node.value)))
        elif type(node) is tir.Match:
            aliases.link(node.buffer, [node.source.buffer])
        elif type(node) is tir.Declare:
            aliases.link(node.buffer, list(_pointees(node.data)))
        elif type(node) is tir.Let or type(node) is tir.LetIn:
            aliases.link(node.var, list(_pointees(node.value)))
        elif type(node) is PrimOp and tir.has_effect(node):
            aliases.write(_written_by_call(node, callees), Writer.KERNEL)
            if node.op == "tvm_struct_set":
                for holder in _pointees(node.args[0]):
                    aliases.link(holder, list(_pointees(node.args[-1])))
    summary = aliases.summary(kernel.params)
    # A scalar parameter is passed by value, though it may be part of an address.
    writes = {i: writer for i, writer in summary.writes.items() if not isinstance(kernel.params[i], SymVar)}
    return aliases, summary._replace(writes=writes)


def _written_by_call(call: PrimOp, callees: Callees) -> Iterator[Variable]:
    """A function that is not the module's own may write through each pointer that does not forbid it."""
    first = call.args[0] if call.args else None
    if isinstance(first, GlobalVar) and (summary := callees(first)):
        return _pointees([arg for position, arg in enumerate(call.args[1:]) if position in summary.writes])
    if call.op == "tvm_thread_allreduce" and isinstance(first, IntImm):
        # After the count come that many values, a predicate, and the elements that take the results.
        results = call.args[first.value + 2 : 2 * first.value + 2]
        return _pointees([result.buffer if isinstance(result, tir.Load) else result for result in results])
    return _pointees([arg for arg in call.args if not _is_read_only(arg)])


def _is_read_only(pointer: Any) -> bool:
    mask = pointer.args[-1] if isinstance(pointer, PrimOp) and pointer.op == "tvm_access_ptr" else None
    return isinstance(mask, IntImm) and not mask.value & _WRITE_MASK


def _pointees(expr: Any) -> Iterator[Variable]:
    """The buffers and variables that an address is computed from. An integer may carry an address too."""
    if isinstance(expr, Variable):
        yield expr
    elif isinstance(expr, tir.Load) and expr.dtype == "handle":
        yield expr.buffer
    elif isinstance(expr, tir.LetIn):
        yield from _pointees(expr.body)
    elif isinstance(expr, PrimOp):
        element = expr.args[0] if expr.op == "address_of" else None
        yield from _pointees(element.buffer if isinstance(element, tir.Load) else expr.args)
    elif isinstance(expr, tuple | list):
        for item in expr:
            yield from _pointees(item)
