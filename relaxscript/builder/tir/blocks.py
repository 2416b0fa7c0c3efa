"""The header of a block while it is being built, and the finished block."""

from __future__ import annotations

from typing import Any

from relaxscript.analysis import regions
from relaxscript.diagnostics import Span
from relaxscript.ir import Comments, tir
from relaxscript.ir.arith.indices import is_constant, same
from relaxscript.ir.arith.normal_form import spelling_key


class Header:
    """The declarations at the top of a block: axes, allocations, matches, regions and so on."""

    def __init__(self) -> None:
        self.axes: list[tir.Axis] = []
        self.allocations: list[tir.Allocate] = []
        self.matches: list[tir.Match] = []
        # Buffers that a dump names with `T.Buffer` so that the header can mention them before they exist.
        self.announced: dict[tir.Buffer, tir.Describe] = {}
        # "where", "reads", "writes", "annotations" and "init".
        self.parts: dict[str, Any] = {}
        self.notes: dict[str, Comments] = {}

    def bound_outside(self) -> tuple[Any, ...]:
        """The parts that are worked out before the block's own buffers exist."""
        return *self.axes, self.parts.get("where"), *self.allocations


def make_block(
    name: str, header: Header, body: tir.Body, place: tuple[Span | None, Comments | None], deduce: bool
) -> tir.Block:
    part = header.parts.get
    reads, writes, init, where = part("reads"), part("writes"), part("init"), part("where")
    if deduce and (reads is None or writes is None):
        read, written = regions.deduce(header.axes, header.allocations, header.matches, init, body)
        reads, writes = read if reads is None else reads, written if writes is None else writes
    if is_constant(where, 1):
        where = None
    return tir.Block(
        name, tuple(header.axes), where, tuple(header.allocations), tuple(header.matches), init, body,
        reads or (), writes or (), part("annotations") or None, *place, header.notes or None,
    )  # fmt: skip


def is_same_declaration(a: tir.Buffer, b: tir.Buffer) -> bool:
    alike = (a.name, a.dtype, a.scope, len(a.shape)) == (b.name, b.dtype, b.scope, len(b.shape))
    return alike and all(map(same, a.shape, b.shape)) and _placement(a) == _placement(b)


def _placement(buffer: tir.Buffer) -> Any:
    storage = buffer.storage or tir.Storage()
    return spelling_key((*storage.strides, storage.elem_offset)), storage.hints
