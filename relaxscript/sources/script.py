"""One script among other code, and how it is read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from relaxscript import parser
from relaxscript.diagnostics import Source, Span
from relaxscript.ir import Module
from relaxscript.parser.context import Context
from relaxscript.parser.mentions import Index
from relaxscript.sources.aliases import Aliases
from relaxscript.sources.outline import Statement
from relaxscript.sources.scopes import place_of
from relaxscript.sources.values import checked_values

_UNCHECKED = re.compile(r"\bcheck_well_formed\s*=\s*False\b")
_EXPECTS_ERROR = re.compile(r"with\b.*\b(?:raises|assertRaises\w*)\s*\(", re.DOTALL)
_EXPECTED_FAILURE = re.compile(r"@[\w.]*\b(?:xfail|expectedFailure)\b")


@dataclass(eq=False, repr=False)
class Script:
    """A module or a function in a file."""

    # What follows `FILE::`, such as "test_simple::Expected". Scripts of one name end in `#1`, `#2` and so on.
    name: str
    # The script's lines, within the text of its file or cell.
    source: Source
    # Its definition in the file's outline, whose ancestors are the Python scopes around it.
    statement: Statement
    aliases: Aliases

    def __repr__(self) -> str:
        return f"<script {self.source.path}::{self.name}>"

    @property
    def span(self) -> Span:
        return Span(self.source, self.statement.start, self.statement.end)

    @property
    def meant_to_fail(self) -> bool:
        """Whether it stands under `pytest.raises` or the like, or is marked `check_well_formed=False`."""
        definitions = (self.statement, *self.statement.body)
        return any(_UNCHECKED.search(d.code) for one in definitions for d in one.decorators) or any(
            _EXPECTS_ERROR.match(outer.code) or any(_EXPECTED_FAILURE.match(d.code) for d in outer.decorators)
            for outer in self.statement.ancestors()
        )

    def context(self, values: Mapping[str, Any] | None = None) -> Context:
        """The state with which reading starts. `values` are for names of the Python around the script."""
        return Context(self.source, self.aliases.namespaces, place_of(self.statement), values)

    def analyse(self, index: Index | None = None, values: Mapping[str, Any] | None = None) -> parser.Analysis:
        """Read as much of the script as its errors and unknown values allow."""
        return parser.read(self.context(values), index)

    def load(self, values: Mapping[str, Any] | None = None) -> Module:
        """The script's module. A function gives a module that holds it alone."""
        return self.analyse(values=checked_values(values)).require_whole().module
