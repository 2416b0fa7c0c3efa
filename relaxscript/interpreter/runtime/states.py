"""What the paged cache and the recurrent state share: numbered sequences, which grow in steps."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.runtime import checks
from relaxscript.interpreter.runtime.checks import misuse

_Sequence = TypeVar("_Sequence")
NO_STEP = "no step is open"
HOW_TO_BEGIN = "call vm.builtin.kv_state_begin_forward first"


class State(ABC, Generic[_Sequence]):
    """The object of the `vm.builtin.kv_state_*` builtins. One thread at a time may use it."""

    kind = "a paged cache or a recurrent state"
    sequences: dict[int, _Sequence]

    def sequence(self, seq_id: Any) -> _Sequence:
        if checks.integer(seq_id, "seq_id") not in self.sequences:
            raise misuse(f"there is no sequence {seq_id}", "add it with vm.builtin.kv_state_add_sequence")
        return self.sequences[seq_id]

    def unused(self, seq_id: Any) -> int:
        if checks.integer(seq_id, "seq_id") in self.sequences:
            raise misuse(f"there is already a sequence {seq_id}")
        return int(seq_id)

    def batch(self, seq_ids: Any, numbers: Any, name: str, low: int) -> dict[int, int]:
        """Distinct sequences, each with its number."""
        ids, found = checks.integers(seq_ids, "seq_ids"), checks.integers(numbers, name, low)
        if not ids:
            raise misuse("expected at least one sequence in `seq_ids`")
        if len(ids) != len(found):
            raise misuse(f"`seq_ids` has {len(ids)} items, but `{name}` has {len(found)}")
        if len(set(ids)) != len(ids):
            raise misuse(f"the sequence {max(ids, key=ids.count)} is in `seq_ids` twice")
        for seq_id in ids:
            self.sequence(seq_id)
        return dict(zip(ids, found, strict=True))

    @abstractmethod
    def clear(self) -> None: ...

    @abstractmethod
    def add_sequence(self, seq_id: int) -> None: ...

    @abstractmethod
    def remove_sequence(self, seq_id: int) -> None: ...

    @abstractmethod
    def fork_sequence(self, parent_id: int, child_id: int, position: int = -1) -> None: ...

    @abstractmethod
    def popn(self, seq_id: int, count: int) -> None: ...

    @abstractmethod
    def begin_forward(self, seq_ids: Any, lengths: Any, parents: Any = None) -> None: ...

    @abstractmethod
    def end_forward(self) -> None: ...

    @abstractmethod
    def contents(self) -> dict[str, Array]:
        """What it holds for its sequences, in a form that does not depend on where it is kept."""


def split_parents(parents: Any, lengths: dict[int, int]) -> dict[int, tuple[int, ...]]:
    """Each sequence's part of a step's token tree, which gives the parent of every new token."""
    flat, start, parts = checks.integers(parents, "parents", -1), 0, {}
    if len(flat) != sum(lengths.values()):
        raise misuse(f"the step has {sum(lengths.values())} tokens, but `parents` has {len(flat)}")
    for seq_id, length in lengths.items():
        parts[seq_id] = flat[start : start + length]
        start += length
    return parts


def is_chain(parents: tuple[int, ...]) -> bool:
    return parents == tuple(range(-1, len(parents) - 1))
