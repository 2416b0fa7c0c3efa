"""Gives each variable of a function a distinct, legal name, changing its own name only if it must."""

import keyword
import re
import unicodedata
from collections.abc import Container, Iterator
from contextlib import contextmanager

from relaxscript.ir import SymVar, Type, Variable
from relaxscript.ir.text import Names

RESERVED = frozenset((*keyword.kwlist, "R", "T", "I", "cls", "metadata", "tvm", "TypeVar", "float", "range"))


def legal_name(name: str) -> str:
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name)
    if not name.isidentifier() or not name.isascii():
        name = "".join(c if re.match(r"\w", c) and f"_{c}".isidentifier() else "_" for c in name)
    return name if name.isidentifier() else f"_{name}"


class Namer(Names):
    def __init__(self, reserved: Container[str] = ()) -> None:
        self.names: dict[Variable, str] = {}
        self.reserved = reserved
        # Names that a declaration such as `n = T.int64()` must avoid.
        self.undeclarable: Container[str] = ()
        self.taken = set(RESERVED)
        # Scalar variables that are used without a definition, and so need such a declaration.
        self.undeclared: list[SymVar] = []
        # The last numeric suffix tried for each name, and the values to restore when the block ends.
        self._suffixes: dict[tuple[str, bool], int] = {}
        self._saved_suffixes: dict[tuple[str, bool], int] = {}
        self._in_block: list[str] = []
        self._released: set[str] = set()
        self._types: dict[Type, str] = {}

    def define(self, var: Variable) -> str:
        """The name of a variable where it is defined; it is free again once the block ends."""
        name = self.names[var] = self._unused(var.name)
        self._in_block.append(name)
        return name

    def name(self, var: Variable) -> str:
        name = self.names.get(var)
        if name is None:
            name = self.names[var] = self._unused(var.name, function_wide=True)
            if isinstance(var, SymVar):
                self.undeclared.append(var)
        return name

    def type(self, ty: Type) -> str:
        text = self._types.get(ty)
        if text is None:
            text = self._types[ty] = super().type(ty)
        return text

    @contextmanager
    def block(self) -> Iterator[None]:
        outer, self._in_block = self._in_block, []
        saved, self._saved_suffixes = self._saved_suffixes, {}
        yield
        self.taken.difference_update(self._in_block)
        self._released.update(self._in_block)
        self._suffixes |= self._saved_suffixes
        self._in_block, self._saved_suffixes = outer, saved

    def _unused(self, wanted: str, function_wide: bool = False) -> str:
        """A free name like `wanted`. A function-wide one also avoids the names of blocks that have ended."""
        name = base = wanted if wanted.isidentifier() and wanted.isascii() else legal_name(wanted)
        while (
            name in self.taken
            or name in self.reserved
            or (function_wide and (name in self._released or name in self.undeclarable))
        ):
            suffix = self._suffixes.get((base, function_wide), 0)
            if not function_wide:
                self._saved_suffixes.setdefault((base, function_wide), suffix)
            self._suffixes[base, function_wide] = suffix + 1
            name = f"{base}_{suffix + 1}"
        self.taken.add(name)
        return name
