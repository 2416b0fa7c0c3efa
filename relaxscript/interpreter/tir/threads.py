"""The threads of a GPU block: plain loops, unless they meet at barriers or keep state between loops."""

from collections.abc import Iterable
from dataclasses import replace

from relaxscript.interpreter.tir.algebra import ZERO, variable
from relaxscript.interpreter.tir.statements import Allocate, Statement, Store
from relaxscript.interpreter.tir.terms import Linear, Loop, Memory


class Threads:
    def __init__(self) -> None:
        self.scopes: dict[Memory, str] = {}
        # Memories of which the threads along some loops have one copy between them.
        self.common: dict[Memory, frozenset[Loop]] = {}
        self._tags: dict[Loop, str] = {}
        self._in_step: set[Loop] = set()

    def launch(self, loop: Loop, tag: str | None) -> None:
        if tag and tag.startswith("threadIdx"):
            self._tags[loop] = tag

    def synchronise(self, loops: Iterable[Loop]) -> None:
        self._in_step.update(loop for loop in loops if loop in self._tags)

    def numbering(self, loops: Iterable[Loop]) -> tuple[Linear, int]:
        """The number of a thread in its block, along x first, and how many there are."""
        factors, count = {}, 1
        for loop in sorted(self._tags.keys() & set(loops), key=self._tags.__getitem__):
            factors[loop] = count
            count *= loop.extent
        return Linear(factors), count

    def arrange(self, statements: list[Statement]) -> list[Statement]:
        """Give each thread its own memory, and make threads that meet take each statement together."""
        tags = dict.fromkeys(self._tags.values())
        for tag in tags:
            self._find_exchanges(statements, tag)
        for tag in tags:
            statements = self._with_own_memory(statements, tag)
        return list(map(self._together, statements)) if self._in_step else statements

    def _thread(self, statement: Statement, tag: str) -> Loop | None:
        return next((loop for loop in statement.loops[::-1] if self._tags.get(loop) == tag), None)

    def _is_shared(self, memory: Memory) -> bool:
        return self.scopes.get(memory, "").startswith("shared")

    def _find_exchanges(self, statements: list[Statement], tag: str) -> None:
        """TVM adds barriers late. Before that, one is implied wherever threads pass on shared memory."""
        written: set[tuple[Memory, Loop]] = set()
        for statement in statements:
            if (thread := self._thread(statement, tag)) is not None:
                if any((load.memory, thread) in written for load in statement.reads):
                    self.synchronise(statement.loops)
                if isinstance(statement.action, Store):
                    written.update((memory, thread) for memory in filter(self._is_shared, statement.written))

    def _with_own_memory(self, statements: list[Statement], tag: str) -> list[Statement]:
        threads = [self._thread(statement, tag) for statement in statements]
        users: dict[Memory, set[Loop]] = {}
        divided: set[Memory] = set()
        for statement, thread in zip(statements, threads, strict=True):
            if thread is not None:
                for memory in statement.memories:
                    users.setdefault(memory, set()).add(thread)
                if isinstance(statement.action, Store) and thread in statement.action.target.loops:
                    divided |= statement.written
        sizes = {}
        for statement, thread in zip(statements, threads, strict=True):
            if isinstance(statement.action, Allocate) and (memory := statement.action.memory) in users:
                scope, loops = self.scopes.get(memory), users[memory]
                if self._in_step & loops:
                    own = scope == "local" or (thread is not None and not self._is_shared(memory))
                else:
                    own = scope == "local" and thread is None and len(loops) > 1 and memory not in divided
                if own and loops.isdisjoint(self.common.get(memory, ())):
                    sizes[memory] = statement.action.size
        count = max((loop.extent for memory in sizes for loop in users[memory]), default=1)
        return [
            statement.with_copies(sizes, variable(thread) if thread else ZERO, count)
            for statement, thread in zip(statements, threads, strict=True)
        ]

    def _together(self, statement: Statement) -> Statement:
        threads = [loop for loop in statement.loops if loop in self._in_step]
        others = tuple(loop for loop in statement.loops if loop not in threads)
        if isinstance(statement.action, Allocate):
            return replace(statement, loops=others, guards=())
        return replace(statement, loops=(*others, *threads)).apart(threads)
