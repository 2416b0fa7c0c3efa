"""TVM's state for recurrent models such as RWKV: for each sequence, a ring of its latest states."""

from typing import Any, NamedTuple

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter import undefined, values
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.runtime import checks
from relaxscript.interpreter.runtime.checks import misuse
from relaxscript.interpreter.runtime.page_table import int32
from relaxscript.interpreter.runtime.states import HOW_TO_BEGIN, NO_STEP, State, is_chain, split_parents


class _Sequence(NamedTuple):
    slot: int
    # Where in the ring its state is, and how many earlier states are still there.
    current: int = 0
    history: int = 0


class RecurrentState(State[_Sequence]):
    """The module's kernels get a state from the ring, and set the one after it."""

    kind = "a recurrent state"

    def __init__(
        self, layers: int, slots: int, history: int, getters: Any, setters: Any, initial: Any
    ) -> None:
        self.layers = checks.integer(layers, "num_layers", 1)
        self._slots, self._ring = (
            checks.integer(slots, "max_batch_size", 1),
            checks.integer(history, "max_history", 1),
        )
        self._getters = [checks.function(each, "f_gets") for each in checks.items(getters, "f_gets")]
        self._setters = [checks.function(each, "f_sets") for each in checks.items(setters, "f_sets")]
        self.initial = [
            checks.tensor(each, "init_values").copy() for each in checks.items(initial, "init_values")
        ]
        if not 0 < len(self.initial) == len(self._getters) == len(self._setters):
            raise misuse("expected one getter, one setter and one initial value for each state of a layer")
        values.require_room(layers * slots * history * sum(max(each.nbytes, 128) for each in self.initial))
        self._memory = {
            (layer, index): values.allocate((slots, history, *first.shape), first.dtype.name)
            for layer in range(layers)
            for index, first in enumerate(self.initial)
        }
        self.clear()

    def __repr__(self) -> str:
        return f"<recurrent state: sequences {list(self.sequences)}>"

    def clear(self) -> None:
        self.sequences = {}
        self._step: dict[int, int] = {}

    def _free_slot(self) -> int:
        taken = {sequence.slot for sequence in self.sequences.values()}
        if len(taken) == self._slots:
            raise fault("limit", f"the state is full: it was made for {self._slots} sequences")
        return next(slot for slot in range(self._slots) if slot not in taken)

    def add_sequence(self, seq_id: int) -> None:
        seq_id, slot = self.unused(seq_id), self._free_slot()
        for (_, index), memory in self._memory.items():
            memory[slot, 0] = self.initial[index]
            undefined.mark(memory[slot], None)
        self.sequences[seq_id] = _Sequence(slot)

    def remove_sequence(self, seq_id: int) -> None:
        self._idle(seq_id)
        del self.sequences[seq_id]

    def _idle(self, seq_id: int) -> _Sequence:
        sequence = self.sequence(seq_id)
        if seq_id in self._step:
            raise misuse(f"the sequence {seq_id} is in a step", "call vm.builtin.kv_state_end_forward first")
        return sequence

    def fork_sequence(self, parent_id: int, child_id: int, position: int = -1) -> None:
        """As in TVM, the child starts from the latest state, whatever the position."""
        parent, child_id, slot = self._idle(parent_id), self.unused(child_id), self._free_slot()
        for memory in self._memory.values():
            memory[slot] = memory[parent.slot]
            undefined.mark(memory[slot], undefined.holes_in(memory[parent.slot]))
        self.sequences[child_id] = parent._replace(slot=slot)

    def popn(self, seq_id: int, count: int) -> None:
        slot, current, history = self._idle(seq_id)
        if checks.integer(count, "count", 0) > history:
            raise misuse(f"the sequence {seq_id} can go back {history} tokens, and not {count}")
        self.sequences[seq_id] = _Sequence(slot, (current - count) % self._ring, history - count)

    def begin_forward(self, seq_ids: Any, lengths: Any, parents: Any = None) -> None:
        step = self.batch(seq_ids, lengths, "lengths", 1)
        if parents is not None and not all(map(is_chain, split_parents(parents, step).values())):
            raise misuse("a recurrent state takes no token tree but a chain")
        self._step = step

    def end_forward(self) -> None:
        for seq_id, length in self._step.items():
            slot, current, history = self.sequences[seq_id]
            # The states within a step of several tokens are never stored.
            history = min(history + 1, self._ring - 1) if length == 1 else 0
            self.sequences[seq_id] = _Sequence(slot, (current + 1) % self._ring, history)
        self._step = {}

    def _ring_of(self, layer_id: int, state_id: int) -> Array:
        layer = checks.integer(layer_id, "layer_id", 0, self.layers - 1)
        return self._memory[layer, checks.integer(state_id, "state_id", 0, len(self.initial) - 1)]

    def _arguments(self, layer_id: int, state_id: int, data: Array) -> tuple[Array, ...]:
        memory = self._ring_of(layer_id, state_id)
        if not self._step:
            raise misuse(NO_STEP, HOW_TO_BEGIN)
        checks.tensor(data, "data", (len(self._step), *memory.shape[2:]), memory.dtype)
        batch = [self.sequences[seq_id] for seq_id in self._step]
        return memory, int32([each.slot for each in batch]), int32([each.current for each in batch]), data

    def get(self, layer_id: int, state_id: int, data: Array) -> None:
        arguments = self._arguments(layer_id, state_id, data)
        undefined.to_fill(checks.output(data, "data"))
        self._getters[state_id](*arguments)

    def set(self, layer_id: int, state_id: int, data: Array) -> "RecurrentState":
        arguments = self._arguments(layer_id, state_id, data)
        self._setters[state_id](*arguments)
        return self

    def debug_get(self, layer_id: int, state_id: int, seq_id: int) -> Array:
        slot, current, _ = self.sequence(seq_id)
        return values.copied(self._ring_of(layer_id, state_id)[slot, current, ...])  # type: ignore[no-any-return]

    def contents(self) -> dict[str, Array]:
        """The states as the open step will leave them."""
        places = [
            (s.slot, (s.current + (i in self._step)) % self._ring) for i, s in sorted(self.sequences.items())
        ]
        return {
            f"layer{layer}_state{index}": np.stack([memory[place] for place in places])
            for (layer, index), memory in self._memory.items()
            if places
        }
