"""Gives each variable of a function a distinct, legal name, as close to its own as can be."""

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
        # Names that a variable which needs declaring may not have.
        self.undeclarable: Container[str] = ()
        self.taken = set(RESERVED)
        # Scalar variables that were met before any definition, and so need declaring.
        self.undeclared: list[SymVar] = []
        # The last suffix tried for each name, and what it was before the innermost block.
        self._suffixes: dict[tuple[str, bool], int] = {}
        self._earlier: dict[tuple[str, bool], int] = {}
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
            name = self.names[var] = self._unused(var.name, everywhere=True)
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
        earlier, self._earlier = self._earlier, {}
        yield
        self.taken.difference_update(self._in_block)
        self._released.update(self._in_block)
        self._suffixes |= self._earlier
        self._in_block, self._earlier = outer, earlier

    def _unused(self, wanted: str, everywhere: bool = False) -> str:
        name = base = wanted if wanted.isidentifier() and wanted.isascii() else legal_name(wanted)
        while (
            name in self.taken
            or name in self.reserved
            or (everywhere and (name in self._released or name in self.undeclarable))
        ):
            suffix = self._suffixes.get((base, everywhere), 0)
            if not everywhere:
                self._earlier.setdefault((base, everywhere), suffix)
            self._suffixes[base, everywhere] = suffix + 1
            name = f"{base}_{suffix + 1}"
        self.taken.add(name)
        return name
