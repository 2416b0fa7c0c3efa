"""Unrolls the loops of a kernel, as TVM's `UnrollLoop` does."""

from dataclasses import replace

from relaxscript.ir import IntImm, tir

# The most statements that one loop becomes.
LONGEST = 150


def unrolled(module):
    main = module["main"]
    return replace(module, functions={"main": replace(main, body=_body(main.body))})


def _body(body):
    return tuple(copy for node in body for copy in _copies(node))


def _copies(node):
    if isinstance(node, tir.If):
        return [replace(node, then=_body(node.then), otherwise=_body(node.otherwise))]
    if not hasattr(node, "body"):
        return [node]
    body = _body(node.body)
    is_serial = isinstance(node, tir.For) and node.kind == "serial" and not node.thread and not node.step
    if not (is_serial and isinstance(node.start, IntImm) and isinstance(node.extent, IntImm)):
        return [replace(node, body=body)]
    inner = list(tir.statements(body))
    if len(inner) * node.extent.value > LONGEST or any(isinstance(each, tir.Jump) for each in inner):
        return [replace(node, body=body)]
    values = range(node.start.value, node.start.value + node.extent.value)
    return [copy for i in values for copy in (tir.Let(IntImm(i, node.var.dtype), node.var), *body)]
