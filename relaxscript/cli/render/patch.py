"""Unified diffs in nearly linear time. difflib's own matching is quadratic when every other line changes."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_LONGEST_GAP = 200


def unified(name: str, old: str, new: str) -> Iterator[str]:
    """The lines of a patch, with their line ends."""
    a, b = _LINE.findall(old), _LINE.findall(new)
    yield from (f"--- {name}\n", f"+++ {name}\n")
    for hunk in _PatienceMatcher(a, b).get_grouped_opcodes():
        (_, a_start, _, b_start, _), (_, _, a_end, _, b_end) = hunk[0], hunk[-1]
        yield f"@@ -{a_start + 1},{a_end - a_start} +{b_start + 1},{b_end - b_start} @@\n"
        for tag, i, i_end, j, j_end in hunk:
            sides = [(" ", a[i:i_end])] if tag == "equal" else [("-", a[i:i_end]), ("+", b[j:j_end])]
            for sign, lines in sides:
                for line in lines:
                    yield sign + line.removesuffix("\n") + "\n"
                    if not line.endswith("\n"):
                        yield "\\ No newline at end of file\n"


class _PatienceMatcher(SequenceMatcher[str]):
    """Patience diff: matches the lines that are unique on both sides, and uses difflib between them."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self.old, self.new = old, new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self.old, self.new
        blocks, i, j = [Match(0, 0, 0)], 0, 0
        for i_end, j_end in [*_anchors(old, new), (len(old), len(new))]:
            found = []
            if 0 < (i_end - i) * (j_end - j) <= _LONGEST_GAP**2:
                inner = SequenceMatcher(None, old[i:i_end], new[j:j_end]).get_matching_blocks()[:-1]
                found = [Match(i + x, j + y, size) for x, y, size in inner]
            for match in [*found, Match(i_end, j_end, int(i_end < len(old)))]:
                x, y, size = blocks[-1]
                if (x + size, y + size) == match[:2]:
                    blocks[-1] = Match(x, y, size + match.size)
                else:
                    blocks.append(match)
            i, j = i_end + 1, j_end + 1
        return blocks


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The line numbers of the longest common subsequence of unique lines."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    ends: list[int] = []
    before: dict[int, tuple[int, int]] = {}
    for i, line in enumerate(old):
        if (j := places.get(line)) is not None:
            length = bisect_left(ends, j)
            ends[length : length + 1] = [j]
            before[j] = i, ends[length - 1] if length else -1
    run, last = [], ends[-1] if ends else -1
    while last >= 0:
        run.append((before[last][0], last))
        last = before[last][1]
    return run[::-1]
