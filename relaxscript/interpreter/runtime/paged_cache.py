"""TVM's paged key-value cache: its sequences, and the steps that extend them.

It keeps the page tables and the memory. The module's own kernels do all the computing, in `attention`.
"""

from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter import undefined, values
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.runtime import checks, page_table
from relaxscript.interpreter.runtime.cache_config import Attention, Config, Rotary, read_config
from relaxscript.interpreter.runtime.checks import misuse
from relaxscript.interpreter.runtime.page_table import Pages, Sequence, indptr, int32
from relaxscript.interpreter.runtime.states import HOW_TO_BEGIN, NO_STEP, State, is_chain, split_parents

_LARGEST_TREE = 256
# The mask is padded by this much, since TVM's GPU kernels also read it for the unused rows of a tile.
_LARGEST_TILE = 256
_COMMIT = "call vm.builtin.attention_kv_cache_commit_accepted_token_tree_nodes first"


class Step:
    """What the kernels need to know of the tokens between `begin_forward` and `end_forward`."""

    def __init__(self, config: Config, before: dict[int, Sequence], after: dict[int, Sequence]) -> None:
        size, pairs = config.page_size, list(zip(before.values(), after.values(), strict=True))
        self.before, self.tokens = before, sum(new.added for _, new in pairs)
        self.decodes = self.tokens == len(pairs)
        # Whether the new tokens are stored first, so that one paged kernel attends to old and new alike.
        self.stores_first = (self.decodes and not config.slides) or any(old.tree for old, _ in pairs)
        self.indptr = indptr(new.added for _, new in pairs)
        self.first_positions = int32([old.length - len(old.tree) for old, _ in pairs])
        self.positions = int32([position for old, new in pairs for position in _positions(old, new)])
        self.slots = int32([slot for old, new in pairs for slot in page_table.new_slots(old, new, size)])
        seen = list((after if self.stores_first else before).values())
        self.table = self.layer_table = page_table.table(seen, size, config.slides)
        if Attention.SLIDING in config.layers.values():
            self.layer_table = page_table.table(seen, size, True, config.layer_window)
        # The mask of the token trees, if a causal mask will not do.
        self.tree: tuple[Array, Array] | None = None
        if not all(is_chain(new.tree) for _, new in pairs) or (self.stores_first and not self.decodes):
            ranges = [each for _, new in pairs for each in new.subtrees()]
            self.tree = indptr(len(new.tree) for _, new in pairs), int32(ranges + [(0, 0)] * _LARGEST_TILE)
        self.incomplete = {layer: seq_id for seq_id, old in before.items() for layer in old.unwritten}
        self.stored: set[int] = set()


def _positions(old: Sequence, new: Sequence) -> list[int]:
    offsets = new.depths()[len(old.tree) :] if new.tree else range(new.added)
    return [old.length - len(old.tree) + offset for offset in offsets]


class PagedCache(State[Sequence]):
    kind = "a paged cache"

    def __init__(self, *args: Any) -> None:
        self.config = read_config(args)
        self.clear()

    def __repr__(self) -> str:
        lengths = {seq_id: sequence.length for seq_id, sequence in self.sequences.items()}
        return f"<paged cache: tokens by sequence {lengths}, {self._pages.free} free pages>"

    def clear(self) -> None:
        config = self.config
        self.sequences = {}
        self._pages = Pages(config.total_pages, config.page_size)
        self._step: Step | None = None
        self.memory = {
            layer: np.zeros((0, *config.page_shape(layer)), config.dtype) for layer in config.layers
        }

    def _reserve(self, count: int) -> None:
        """Make sure that `count` more pages are available.

        The memory doubles as needed. Models ask for far more than a test fills, and TVM's CPU prefill kernel
        loops over all of it.
        """
        self._pages.require(count)
        needed = self._pages.total - self._pages.free + count
        for layer, old in self.memory.items():
            if len(old) < needed:
                size = min(max(2 * len(old), needed, 4), self._pages.total)
                new = values.allocate((size, *old.shape[1:]), old.dtype.name)
                new[: len(old)] = old
                undefined.mark(new[: len(old)], undefined.holes_in(old))
                self.memory[layer] = new

    def add_sequence(self, seq_id: int) -> None:
        self.sequences[self.unused(seq_id)] = Sequence()

    def remove_sequence(self, seq_id: int) -> None:
        self.sequence(seq_id)
        self._leave_step(seq_id)
        self._pages.release(self.sequences.pop(seq_id).pages)

    def fork_sequence(self, parent_id: int, child_id: int, position: int = -1) -> None:
        parent, child_id = self.sequence(parent_id), self.unused(child_id)
        position = checks.integer(position, "position", -1, parent.length)
        position = parent.length if position < 0 else position
        if parent.tree:
            raise misuse(f"the sequence {parent_id} has a token tree that is not committed", _COMMIT)
        if parent.window and position > parent.sink:
            message = f"the sequence {parent_id} has a sliding window, so it forks only within its sink"
            raise misuse(f"{message} of {parent.sink} tokens, and not at {position}")
        self._reserve(bool(position % self._pages.size))
        self._leave_step(parent_id)
        prefix = self.sequences[parent_id].cut(position, self._pages.size)
        self.sequences[child_id] = self._branched(prefix)._replace(window=None, sink=0, added=0)

    def _branched(self, prefix: Sequence) -> Sequence:
        """A new sequence with these tokens.

        It shares the full pages, and gets a copy of a partly filled one.
        """
        count, rows = divmod(prefix.length, self._pages.size)
        pages = shared = prefix.pages[:count]
        if rows:
            pages = (*shared, self._pages.take())
            try:
                for memory in self.memory.values():
                    self.config.kernels.copy_page(memory, prefix.pages[count], pages[count], rows)
            except BaseException:
                self._pages.release(pages[count:])
                raise
        self._pages.share(shared)
        self._pages.prefix_ends.update(shared[-1:])
        return prefix._replace(pages=pages)

    def popn(self, seq_id: int, count: int) -> None:
        sequence, pages = self.sequence(seq_id), self._pages
        if not checks.integer(count, "count", 0, sequence.length):
            return
        kept = sequence.cut(sequence.length - count, pages.size)
        # The next tokens must not be written to a page that another sequence reads.
        splits = not kept.gap and any(map(pages.is_shared, sequence.pages[kept.length // pages.size :][:1]))
        self._reserve(splits and bool(kept.length % pages.size))
        self._leave_step(seq_id)
        kept = self.sequences[seq_id].cut(kept.length, pages.size)
        if splits:
            self.sequences[seq_id] = self._branched(kept)
            pages.release(sequence.pages)
            return
        self.sequences[seq_id] = kept
        pages.release(sequence.pages[len(kept.pages) :])
        if kept.length % pages.size:
            pages.prefix_ends.discard(kept.pages[-1])

    def enable_sliding_window_for_seq(self, seq_id: int, window: int, sink: int) -> None:
        config, sequence = self.config, self.sequence(seq_id)
        sink = checks.integer(sink, "sink", 0, checks.integer(window, "window", 1) - 1)
        if not config.slides:
            # Sliding layers have their window already. TVM accepts this call for them, and ignores it.
            if Attention.SLIDING in config.layers.values():
                return
            raise misuse("the cache was made without support for a sliding window")
        if sequence.window:
            raise misuse(f"the sequence {seq_id} already has a sliding window")
        ends = [count for count, page in enumerate(sequence.pages, 1) if page in self._pages.prefix_ends]
        shared = max(ends, default=0) * config.page_size
        if shared >= window:
            raise misuse(f"a window of {window} has no room after the {shared} tokens that a fork has shared")
        self.sequences[seq_id] = sequence._replace(window=int(window), sink=max(sink, shared))

    def begin_forward(self, seq_ids: Any, lengths: Any, parents: Any = None) -> None:
        config, counts = self.config, self.batch(seq_ids, lengths, "lengths", 1)
        if sum(counts.values()) > config.chunk_size:
            message = (
                f"the step has {sum(counts.values())} tokens, and `prefill_chunk_size` is {config.chunk_size}"
            )
            raise fault("limit", message, help="divide the tokens among several steps")
        trees = self._trees(counts, parents)
        growths = {i: page_table.grown(self.sequences[i], n, config.page_size) for i, n in counts.items()}
        self._reserve(sum(growth.missing - len(growth.released) for growth in growths.values()))
        self.end_forward()
        before = {seq_id: self.sequences[seq_id] for seq_id in counts}
        # A page freed by one sequence may go to another in this step, since attention reads before the step
        # stores.
        for growth in growths.values():
            self._pages.release(growth.released)
        for seq_id, (sequence, _, missing) in growths.items():
            pages = (*sequence.pages, *(self._pages.take() for _ in range(missing)))
            self.sequences[seq_id] = sequence._replace(
                pages=pages, tree=trees[seq_id], unwritten=before[seq_id].unwritten
            )
        self._step = Step(config, before, {seq_id: self.sequences[seq_id] for seq_id in counts})

    def _trees(self, counts: dict[int, int], parents: Any) -> dict[int, tuple[int, ...]]:
        """The token tree of each sequence, with the step's tokens."""
        config = self.config
        if parents is None:
            for seq_id in counts:
                if self.sequences[seq_id].tree:
                    raise misuse(f"the sequence {seq_id} has a token tree that is not committed", _COMMIT)
            return dict.fromkeys(counts, ())
        if (
            config.slides
            or config.rotary is Rotary.IN_ATTENTION
            or Attention.LATENT in config.layers.values()
        ):
            raise misuse("a token tree cannot go with a sliding window, `rope_mode` 2 or latent attention")
        trees = {i: self.sequences[i].tree + part for i, part in split_parents(parents, counts).items()}
        for seq_id, tree in trees.items():
            if len(tree) > _LARGEST_TREE:
                raise fault(
                    "limit", f"a token tree may have {_LARGEST_TREE} tokens, and this has {len(tree)}"
                )
            for node, parent in enumerate(tree):
                if parent >= node:
                    raise misuse(f"token {node} of the sequence {seq_id} comes before its parent {parent}")
        return trees

    @property
    def step(self) -> Step:
        if self._step is None:
            raise misuse(NO_STEP, HOW_TO_BEGIN)
        return self._step

    def _leave_step(self, seq_id: int) -> None:
        """End the open step if it includes this sequence, whose change makes the step's tables stale."""
        if self._step and seq_id in self._step.before:
            self.end_forward()

    def end_forward(self) -> None:
        step, self._step = self._step, None
        if step and (missed := self.memory.keys() - step.stored):
            for seq_id in step.before:
                sequence = self.sequences[seq_id]
                first = max(sequence.length - sequence.added, 0)
                self.sequences[seq_id] = sequence._replace(
                    unwritten={**dict.fromkeys(missed, first), **sequence.unwritten}
                )

    def commit_accepted_token_tree_nodes(self, seq_ids: Any, leaves: Any) -> None:
        """Keep only the path to one token of each tree, or with -1 nothing of the last step."""
        chosen, size = self.batch(seq_ids, leaves, "leaves", -1), self._pages.size
        sources, targets, counts, removed = [], [], [], {}
        for seq_id, node in chosen.items():
            sequence, path = self.sequences[seq_id], list[int]()
            if node >= len(sequence.tree):
                raise misuse(
                    f"the sequence {seq_id} has {len(sequence.tree)} tokens to commit, and no token {node}"
                )
            while node >= 0:
                path.insert(0, node)
                node = sequence.tree[node]
            root = sequence.length - len(sequence.tree)
            moved = [depth for depth, node in enumerate(path) if node != depth]
            sources += sequence.slots((root + path[depth] for depth in moved), size)
            targets += sequence.slots((root + depth for depth in moved), size)
            counts.append(len(moved))
            removed[seq_id] = min((len(sequence.tree) or sequence.added) - len(path), sequence.length)
        for memory in self.memory.values() if sources else ():
            self.config.kernels.compact(memory, indptr(counts), int32([sources, targets]), len(counts))
        for seq_id, count in removed.items():
            self.popn(seq_id, count)
            self.sequences[seq_id] = self.sequences[seq_id]._replace(tree=(), added=0)

    def empty(self) -> bool:
        return not self.sequences

    def get_num_available_pages(self) -> int:
        return self._pages.free

    def get_sequence_length(self, seq_id: int) -> int:
        return self.sequence(seq_id).length

    def get_total_sequence_length(self) -> int:
        return sum(sequence.length for sequence in self.sequences.values())

    def get_query_positions(self) -> Array:
        return self.step.positions.copy()

    def contents(self) -> dict[str, Array]:
        """For each layer: tokens, then keys and values if it has both, then heads and features."""
        size, found = self._pages.size, {}
        slots = [slot for _, s in sorted(self.sequences.items()) for slot in s.slots(range(s.length), size)]
        pages, rows = np.divmod(int32(slots), size)
        for layer, memory in self.memory.items() if slots else ():
            found[f"layer{layer}"] = memory[pages, ..., rows, :]
        return found
