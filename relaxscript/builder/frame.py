"""A function's body or a branch, while it is being built."""

from typing import NamedTuple

from relaxscript.ir import Binding, Block, Comments, Var
from relaxscript.ir.node import merge_comments


class _Draft(NamedTuple):
    dataflow: bool
    bindings: list[Binding]
    outputs: list[Var]
    # The block's own comments come first. Those of blocks that were merged into it go to its R.output.
    comments: list[Comments | None]


class Frame:
    def __init__(self) -> None:
        # The bindings of the block that is open, and each variable that goes out of scope with the frame.
        self.bindings: list[Binding] = []
        self.defined: list[Var] = []
        self._blocks: list[_Draft] = []

    def close_block(self, outputs: list[Var] | None = None, *comments: Comments | None) -> None:
        """End the open block, a dataflow one if it has `outputs`. It joins a neighbour of its kind."""
        if not self.bindings:
            return
        dataflow = outputs is not None
        if not self._blocks or self._blocks[-1].dataflow != dataflow:
            self._blocks.append(_Draft(dataflow, [], [], []))
        block = self._blocks[-1]
        block.bindings.extend(self.bindings)
        block.outputs.extend(outputs or ())
        block.comments.extend(comments or [None])
        self.bindings = []

    def finished(self) -> tuple[Block, ...]:
        self.close_block()
        return tuple(
            Block(dataflow, tuple(bindings), tuple(outputs), comments[0], merge_comments(*comments[1:]))
            for dataflow, bindings, outputs, comments in self._blocks
        )
