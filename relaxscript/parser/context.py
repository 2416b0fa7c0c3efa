"""The state that all the readers of one file share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from relaxscript.diagnostics import Diagnostic, Source
from relaxscript.parser.compat import spellings
from relaxscript.parser.compat.tir_vars import Reorderings
from relaxscript.parser.mentions import Mention
from relaxscript.parser.python.origins import Place
from relaxscript.parser.python.unknowns import Missing
from relaxscript.parser.scope import CONSTANTS, ModuleReference
from relaxscript.parser.syntax import tree as s


class Context:
    def __init__(
        self,
        source: Source,
        namespaces: Mapping[str, str] = spellings.NAMESPACES,
        python: Place | None = None,
        values: Mapping[str, Any] | None = None,
    ) -> None:
        self.source = source
        # The Python around the script, if it has any, and the values that the user gives to its names.
        self.python = python
        self.values = values or {}
        # What the script needs and nothing gives. If there is any, the script is known only in part.
        self.missing: dict[str, Missing] = {}
        # Each tainted value by its `id`: its level of taint, and the value itself to keep the id in use.
        self.tainted: dict[int, tuple[int, Any]] = {}
        # Whether a macro, a helper function or an unknown value has come up. Until then, none is looked for.
        self.leans_on_python = False
        # The characters that macros, helper functions and comprehensions have expanded to.
        self.expanded = 0
        self.errors: list[Diagnostic] = []
        # Maps the name under which a namespace or a builtin was imported to its usual one, such as `R`.
        self.namespaces = dict(namespaces)
        # The names defined at the top of the file. A function copies each into its scope on first use.
        self.names: dict[str, Any] = {**({} if python else self.values), **CONSTANTS}
        self.module = ModuleReference()
        self.definitions: dict[str, s.Definition] = {}
        self.reorderings = Reorderings()
        self.global_infos: dict[str, tuple[Any, ...]] = {}
        # Caches the values of builtin names and of phrases without variables. Relax and TIR give one text
        # different meanings, so each class of evaluator has a cache of its own.
        self.known: dict[type, dict[str, Any]] = {}
        # Editors set this to a list, which collects each mention of a variable, function or builtin.
        self.mentions: list[Mention] | None = None
        # Whether the syntax tree is needed after it has been read, or is read more than once.
        self.keeps_syntax = False

    def consume(self, block: list[s.Statement]) -> Iterator[s.Statement]:
        """Iterate over a block and free each statement but the last, which still gives the block's end.

        Python's collector runs when objects are made faster than they are freed. Freeing syntax at the rate
        at which IR is made keeps it from scanning a large file again and again.
        """
        for index, statement in enumerate(block):
            if not self.keeps_syntax:
                block[index] = block[-1]
            yield statement

    def release(self, block: list[s.Statement]) -> None:
        """Free a whole block that has been read, for the same reason."""
        if not self.keeps_syntax:
            block.clear()
