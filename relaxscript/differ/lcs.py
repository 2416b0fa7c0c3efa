"""Longest common subsequences.

`difflib` takes the longest run first, which pairs the wrong layers of a model that repeats itself.
"""

from collections.abc import Hashable, Iterator, Sequence

# The table takes a bit for each pair of items, so longer sequences are matched a window at a time.
_WINDOW = 16_000

Pairs = list[tuple[int, int]]


def common(a: Sequence[Hashable], b: Sequence[Hashable]) -> Pairs:
    """The index pairs of a longest common subsequence."""
    start, end_a, end_b = 0, len(a), len(b)
    while start < min(end_a, end_b) and a[start] == b[start]:
        start += 1
    while start < min(end_a, end_b) and a[end_a - 1] == b[end_b - 1]:
        end_a, end_b = end_a - 1, end_b - 1
    pairs = [(index, index) for index in range(start)]
    i = j = start
    while i < end_a and j < end_b:
        found = _common(a[i : min(i + _WINDOW, end_a)], b[j : min(j + _WINDOW, end_b)])
        is_last = max(end_a - i, end_b - j) <= _WINDOW
        # Near a window's end, an item's best partner may lie beyond it.
        found = found if is_last else found[: len(found) // 2 + 1]
        pairs += [(i + x, j + y) for x, y in found]
        if is_last:
            break
        i, j = (pairs[-1][0] + 1, pairs[-1][1] + 1) if found else (i + _WINDOW, j + _WINDOW)
    return pairs + list(zip(range(end_a, len(a)), range(end_b, len(b)), strict=True))


def _common(a: Sequence[Hashable], b: Sequence[Hashable]) -> Pairs:
    """The bit-parallel algorithm: a row's bit `j` is clear if `b[j]` makes the subsequence longer."""
    masks: dict[Hashable, int] = {}
    for index, item in enumerate(b):
        masks[item] = masks.get(item, 0) | 1 << index
    rows = [full := (1 << len(b)) - 1]
    for item in a:
        hits = rows[-1] & masks.get(item, 0)
        rows.append((rows[-1] + hits | rows[-1] - hits) & full if hits else rows[-1])
    pairs, i, j = [], len(a), len(b)
    while i and j:
        if a[i - 1] == b[j - 1]:
            i, j = i - 1, j - 1
            pairs.append((i, j))
        elif rows[i] >> (j - 1) & 1:
            j -= 1
        else:
            i -= 1
    return pairs[::-1]


def gaps(pairs: Pairs, length_a: int, length_b: int) -> Iterator[tuple[slice, slice]]:
    """The stretches between the pairs, of which at least one side is not empty."""
    i = j = 0
    for x, y in (*pairs, (length_a, length_b)):
        if x > i or y > j:
            yield slice(i, x), slice(j, y)
        i, j = x + 1, y + 1
