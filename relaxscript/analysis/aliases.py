"""The alias graph of one function: whose memory each variable may use, and what writes to it.

The graph ignores the order of statements and the offsets of views, so all of its answers are "may".
"""

from collections.abc import Iterable, Sequence
from enum import Flag, auto
from typing import NamedTuple

from relaxscript.analysis.call_graph import reachable
from relaxscript.ir.node import Variable


class Writer(Flag):
    """What may write to some memory."""

    NONE = 0
    # An in-place op, by which a program asks for its operand to change.
    IN_PLACE = auto()
    # A statement of a kernel, or a kernel that a Relax function calls directly.
    KERNEL = auto()
    # A host function that is called as having effects.
    HOST = auto()
    # A host function that is called as pure. It writes only if it breaks that promise.
    PURE_HOST = auto()

    DECLARED = IN_PLACE | KERNEL | HOST
    ANY = DECLARED | PURE_HOST


class Summary(NamedTuple):
    """What a caller needs to know of a function. Parameters are named by their positions."""

    # The parameters that it may write to, and by what.
    writes: dict[int, Writer]
    # The parameters whose memory its result may use.
    returns: frozenset[int]
    # All that may write while it runs, to its own memory too.
    writers: Writer


NO_EFFECTS = Summary({}, frozenset(), Writer.NONE)


class Aliases:
    """Variables are Relax's `Var`s, or a kernel's buffers and pointers."""

    def __init__(self) -> None:
        # For each variable, those whose memory it may use. One without any is a parameter or new memory.
        self.sources: dict[Variable, list[Variable]] = {}
        # For each kind of writer, the variables that it is given.
        self.targets: dict[Writer, list[Variable]] = {}

    def link(self, variable: Variable, sources: Sequence[Variable]) -> None:
        if sources:
            self.sources.setdefault(variable, []).extend(sources)

    def write(self, variables: Iterable[Variable], writer: Writer) -> None:
        self.targets.setdefault(writer, []).extend(variables)

    def origins(self, *variables: Variable) -> set[Variable]:
        """These variables, and all whose memory they may use."""
        return reachable(variables, self.sources)

    def sharers(self, origins: Iterable[Variable]) -> set[Variable]:
        """These variables, and all that may use their memory."""
        users: dict[Variable, list[Variable]] = {}
        for variable, sources in self.sources.items():
            for source in sources:
                users.setdefault(source, []).append(variable)
        return reachable(origins, users)

    def may_alias(self, a: Variable, b: Variable) -> bool:
        """Whether they may share memory, given that the function's arguments do not."""
        return not self.origins(a).isdisjoint(self.origins(b))

    def written(self, by: Writer = Writer.DECLARED) -> set[Variable]:
        """The variables that are written to, and their origins."""
        return self.origins(*(var for writer, group in self.targets.items() if writer & by for var in group))

    def summary(self, params: Sequence[Variable], results: Sequence[Variable] = ()) -> Summary:
        writes: dict[int, Writer] = {}
        writers = Writer.NONE
        for writer, variables in self.targets.items():
            writers |= writer
            written = self.origins(*variables)
            for position, param in enumerate(params):
                if param in written:
                    writes[position] = writes.get(position, Writer.NONE) | writer
        returned = self.origins(*results)
        return Summary(writes, frozenset(i for i, param in enumerate(params) if param in returned), writers)
