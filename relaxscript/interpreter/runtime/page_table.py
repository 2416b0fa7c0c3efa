"""Where each token of a sequence lies in the pages of a cache. No key or value is touched here.

A *slot* is a place for one token: the number of its page times the page size, plus its row in that page.
Forked sequences share whole pages, which are counted by reference and never written again.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.registry import Array


class Sequence(NamedTuple):
    pages: tuple[int, ...] = ()
    length: int = 0
    # With a sliding window, the first `sink` tokens and the latest are kept: `window` in all.
    window: int | None = None
    sink: int = 0
    # How many slots lie unused between the sink and the rest, once the window has moved.
    gap: int = 0
    # For each of the last tokens, which await a commit, its parent among them or -1.
    tree: tuple[int, ...] = ()
    # How many tokens the last step added.
    added: int = 0
    # For a layer that missed a step, the first token whose keys and values it lacks.
    unwritten: Mapping[int, int] = {}

    def cut(self, length: int, page_size: int) -> "Sequence":
        """Its first tokens."""
        gap, removed = self.gap * (length > self.sink), self.length - length
        return self._replace(
            pages=self.pages[: -(-(length + gap) // page_size)],
            length=length,
            gap=gap,
            tree=self.tree[: max(len(self.tree) - removed, 0)],
            added=max(self.added - removed, 0),
            unwritten={layer: first for layer, first in self.unwritten.items() if first < length},
        )

    def slots(self, tokens: Iterable[int], page_size: int) -> list[int]:
        rows = (divmod(token + self.gap * (token >= self.sink), page_size) for token in tokens)
        return [self.pages[page] * page_size + row for page, row in rows]

    def depths(self) -> list[int]:
        found: list[int] = []
        for parent in self.tree:
            found.append(found[parent] + 1 if parent >= 0 else 0)
        return found

    def subtrees(self) -> list[tuple[int, int]]:
        """For each token of the tree, the range that it and its descendants take in depth-first order."""
        sizes = [1] * len(self.tree)
        for node, parent in reversed(list(enumerate(self.tree))):
            if parent >= 0:
                sizes[parent] += sizes[node]
        # Where the next child of each node starts.
        following, ranges = {-1: 0}, []
        for node, parent in enumerate(self.tree):
            start = following[parent]
            following[parent], following[node] = start + sizes[node], start + 1
            ranges.append((start, start + sizes[node]))
        return ranges


class Pages:
    """Hands out page numbers, the lowest first, so that memory is needed only for `used` pages."""

    def __init__(self, total: int, size: int) -> None:
        self.total, self.size, self.used = total, size, 0
        self._references: Counter[int] = Counter()
        self._returned: list[int] = []
        # The last page of each prefix that a fork has shared. TVM never slides a window over those.
        self.prefix_ends: set[int] = set()

    @property
    def free(self) -> int:
        return self.total - len(self._references)

    def is_shared(self, page: int) -> bool:
        return self._references[page] > 1

    def require(self, count: int) -> None:
        if count > self.free:
            message = f"the cache is full: this needs {count} pages, and {self.free} of {self.total} are free"
            raise fault("limit", message, help="remove a sequence, or create the cache for more tokens")

    def take(self) -> int:
        page = heapq.heappop(self._returned) if self._returned else self.used
        self.used = max(self.used, page + 1)
        self._references[page] = 1
        return page

    def share(self, pages: Iterable[int]) -> None:
        self._references.update(pages)

    def release(self, pages: Iterable[int]) -> None:
        for page in pages:
            self._references[page] -= 1
            if not self._references[page]:
                del self._references[page]
                self.prefix_ends.discard(page)
                heapq.heappush(self._returned, page)


class Growth(NamedTuple):
    """A sequence after a step, before it is given its new pages."""

    sequence: Sequence
    released: tuple[int, ...]
    missing: int


def grown(sequence: Sequence, count: int, page_size: int) -> Growth:
    """With `count` more tokens, and without those that leave its window."""
    length = min(sequence.length + count, sequence.window or sequence.length + count)
    lost = sequence.length + count - length
    sink_pages = -(-sequence.sink // page_size)
    passed = max((sequence.sink + sequence.gap + lost) // page_size - sink_pages, 0)
    gap = sequence.gap + lost - passed * page_size
    pages = sequence.pages[:sink_pages] + sequence.pages[sink_pages + passed :]
    after = sequence._replace(pages=pages, length=length, gap=gap, added=count)
    released = sequence.pages[sink_pages : sink_pages + passed]
    return Growth(after, released, -(-(length + gap) // page_size) - len(pages))


def new_slots(before: Sequence, after: Sequence, page_size: int) -> list[int]:
    """Where a step's tokens go. A token that leaves the window in that same step gets -1."""
    in_sink = range(before.length, min(after.sink, before.length + after.added))
    kept = range(max(after.length - after.added + len(in_sink), after.sink), after.length)
    dropped = [-1] * (after.added - len(in_sink) - len(kept))
    return after.slots(in_sink, page_size) + dropped + after.slots(kept, page_size)


class Table(NamedTuple):
    """The pages of a batch, as TVM's paged attention kernels take them."""

    indptr: Array
    pages: Array
    # The rows used in each last page. For sliding kernels, also where the window starts and the sink's size.
    lengths: Array
    # The rotary position of each first key.
    first_positions: Array


def table(sequences: list[Sequence], page_size: int, sliding: bool, layer_window: int | None = None) -> Table:
    """layer_window: for a layer that sees only so many of the latest tokens."""
    skipped = [max(each.length - (layer_window or each.length), 0) for each in sequences]
    pages = [each.pages[skip // page_size :] for each, skip in zip(sequences, skipped, strict=True)]
    last = [each.length and (each.length + each.gap - 1) % page_size + 1 for each in sequences]
    sinks = [each.sink * bool(each.gap) for each in sequences]
    starts = [
        skip % page_size + sink + each.gap for each, skip, sink in zip(sequences, skipped, sinks, strict=True)
    ]
    flat = [page for own in pages for page in own]
    return Table(
        indptr(map(len, pages)),
        int32(flat),
        int32([last, starts, sinks] if sliding else last),
        int32(skipped),
    )


def int32(numbers: object) -> Array:
    return np.array(numbers, np.int32)


def indptr(counts: Iterable[int]) -> Array:
    """Where each of several runs starts, and where the last ends."""
    return np.cumsum([0, *counts], dtype=np.int32)
