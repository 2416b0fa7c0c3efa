"""Reads `@T.prim_func` functions."""

from relaxscript.ir.tir import PrimFunc
from relaxscript.parser.context import Context
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.comments import CommentQueue
from relaxscript.parser.tir.statements import KernelReader


def read_kernel(definition: s.Definition, context: Context, comments: CommentQueue) -> PrimFunc:
    """The kernel; if errors were added to the context, as much of it as could be read."""
    kernel = KernelReader(context, comments, definition).kernel()
    context.release(definition.body)
    return kernel
