"""Finds the layers that a function repeats: runs of boxes that do the same, and are wired alike."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from relaxscript.drawing.flow import Box

# A repeat is folded only if that saves this many boxes.
_LEAST_SAVED = 16
_PERIODS_TRIED = 24


class Repeat(NamedTuple):
    start: int
    period: int
    times: int

    @property
    def end(self) -> int:
        return self.start + self.period * self.times

    @property
    def saved(self) -> int:
        return self.period * (self.times - 1)


def find_repeats(boxes: Sequence[Box]) -> list[Repeat]:
    """Repeats that do not overlap, in order. Those that save the most boxes win."""
    numbers: dict[Hashable, int] = {}
    keys = [numbers.setdefault(box.signature or box, len(numbers)) for box in boxes]
    positions = {box: i for i, box in enumerate(boxes)}
    found = [
        repeat
        for period in _likely_periods(keys)
        for start, end in _periodic_stretches(keys, period)
        for repeat in _wired_alike(boxes, positions, start, end, period)
    ]
    chosen: list[Repeat] = []
    for repeat in sorted(found, key=lambda repeat: (-repeat.saved, repeat.period)):
        if all(repeat.end <= other.start or other.end <= repeat.start for other in chosen):
            chosen.append(repeat)
    return sorted(chosen)


def _likely_periods(keys: list[int]) -> list[int]:
    """Candidate lengths of a layer: the commonest distances between equal boxes or sequences of boxes."""
    distances: Counter[int] = Counter()
    for length in 1, 2, 4, 8, 16, 32, 64:
        last: dict[int, int] = {}
        for position, key in enumerate(keys):
            if key in last:
                distances[position - last[key]] += 1
            last[key] = position
        keys = list(map(hash, zip(keys, keys[length:], strict=False)))
    return [distance for distance, _ in distances.most_common(_PERIODS_TRIED)]


def _periodic_stretches(keys: list[int], period: int) -> Iterator[tuple[int, int]]:
    start = 0
    for same, run in groupby(map(int.__eq__, keys, keys[period:])):
        length = len(list(run))
        if same and length >= max(period, _LEAST_SAVED):
            yield start, start + length + period
        start += length


def _wired_alike(
    boxes: Sequence[Box], positions: dict[Box, int], start: int, end: int, period: int
) -> Iterator[Repeat]:
    """The repeats within a stretch whose boxes do the same."""

    def follows(position: int) -> bool:
        """Whether a box is wired as the one a period before it."""
        before, box = boxes[position - period], boxes[position]
        if len(before.sources) != len(box.sources):
            return False
        for (old, _), (new, _) in zip(before.sources, box.sources, strict=True):
            there, here = positions.get(old, -1), positions.get(new, -1)
            if there >= start:
                alike = here == there + period
            elif here >= start:
                # The first layer takes from outside what each later layer takes from the one before it.
                alike = position < start + 2 * period and here < start + period
            else:
                alike = old is new or old.signature == new.signature
            if not alike:
                return False
        return True

    while start + 2 * period <= end:
        stop = next((i for i in range(start + period, end) if not follows(i)), end)
        repeat = Repeat(start, period, (stop - start) // period)
        if repeat.saved >= _LEAST_SAVED:
            yield repeat
        start = repeat.end if repeat.times > 1 else stop - period + 1
