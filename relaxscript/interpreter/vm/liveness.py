"""Liveness within a plan: which values die after each step, and whose memory a step may reuse."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from enum import Enum, auto
from operator import itemgetter
from typing import Any

from relaxscript.interpreter.vm.code import NOTHING, Instruction


class Memory(Enum):
    """How a step's result relates to the memory of its operands."""

    NEW = auto()
    # The elements of its first operand, each once: a reshape, or an item of a tuple.
    SAME = auto()
    VIEW = auto()
    # The host, or a closure, may keep the operands.
    KEPT = auto()


@dataclass(slots=True)
class Step:
    function: Callable[..., Any]
    sources: tuple[int, ...]
    target: int
    memory: Memory
    # It can neither fail nor have an effect, so it is left out when nothing reads its result.
    optional: bool = False
    # The operands that have the result's type, if the function takes `out=`.
    outs: tuple[int, ...] = ()
    # Its instruction, if the function is the op's kernel and nothing more.
    origin: Instruction | None = None


def _action(step: Step, out: int, dead: tuple[int, ...]) -> tuple[Any, ...]:
    """A step as the machine runs it: a plain tuple, which unpacks fastest.

    One or two operands are named by their registers, and any others are given by a function. `out` is the
    register of the array to pass as `out=`, or NOTHING.
    """
    sources = step.sources
    if NOTHING not in sources and (len(sources) == 2 or (len(sources) == 1 and not out)):
        return step.function, None, *(*sources, NOTHING)[:2], step.target, out, dead
    return step.function, fetcher(sources), NOTHING, NOTHING, step.target, out, dead


def fetcher(registers: tuple[int, ...]) -> Callable[[list[Any]], Any]:
    if len(registers) > 1:
        return itemgetter(*registers)
    return itemgetter(slice(registers[0], registers[0] + 1) if registers else slice(0))


def live_steps(
    steps: list[Step], outlives: Callable[[int], bool], literals: Container[int] = ()
) -> list[tuple[Step, int, tuple[int, ...]]]:
    """Each step that is needed, the operand that it may overwrite, and the registers that die after it."""
    read: set[int] = set()
    kept = []
    for step in reversed(steps):
        unused = step.target not in read and not outlives(step.target)
        if unused and step.optional:
            continue
        dead = [step.target] if unused else []
        for source in step.sources:
            if source not in read:
                read.add(source)
                if source not in literals and not outlives(source):
                    dead.append(source)
        kept.append((step, tuple(dead)))
    buffers = _Buffers()
    return [(step, buffers.advance(step, dead), dead) for step, dead in reversed(kept)]


def schedule(
    steps: list[Step], outlives: Callable[[int], bool], literals: Container[int]
) -> tuple[list[tuple[Any, ...]], set[int], set[int]]:
    """Give the actions, the registers that they read, and the registers that hold only new memory."""
    live = live_steps(steps, outlives, literals)
    read: set[int] = set()
    own: set[int] = set()
    for step, _, _ in live:
        read.update(step.sources)
        if step.memory is Memory.NEW or (step.memory is not Memory.KEPT and own.issuperset(step.sources)):
            own.add(step.target)
    return [_action(*each) for each in live], read, own


class _Buffers:
    """Tracks the memory that the plan itself allocates, which is the only memory that it may reuse."""

    def __init__(self) -> None:
        # For each live register, the registers that share its buffer; NOTHING stands for unknown others.
        self.sharers: dict[int, set[int]] = {}
        # The registers in which no element of the buffer appears twice.
        self.writable: set[int] = set()

    def advance(self, step: Step, dead: tuple[int, ...]) -> int:
        """Account for a step, and give the operand that it may overwrite."""
        sharers, out = self.sharers, NOTHING
        for source in step.outs:
            if source in dead and source in self.writable and len(sharers[source]) == 1:
                out = source
                break
        if step.memory is Memory.NEW:
            sharers[step.target] = {step.target}
            self.writable.add(step.target)
        else:
            shared = [sharers[source] for source in step.sources if source in sharers]
            if len(shared) == 1 and step.memory is not Memory.KEPT:
                sharers[step.target] = shared[0]
                shared[0].add(step.target)
                if step.memory is Memory.SAME and step.sources[0] in self.writable:
                    self.writable.add(step.target)
            else:
                for group in shared:
                    group.add(NOTHING)
        for register in dead:
            if register in sharers:
                sharers.pop(register).discard(register)
                self.writable.discard(register)
        return out
