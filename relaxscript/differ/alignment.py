"""Pairs the lines of two functions, and with them their variables."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from typing import Any

from relaxscript.differ.lcs import common, gaps
from relaxscript.differ.listing import Callee, Line
from relaxscript.ir import Var, tir

Key = Callable[[Line], Hashable]
# How many lines with one text and the same operands are tried as a line's partner.
_CANDIDATES = 8
_type_text = lru_cache(maxsize=256)(repr)


class Alignment:
    """Lines are first paired by their order, and the pairs are then confirmed or corrected by dataflow."""

    def __init__(self, old: list[Line], new: list[Line], renamed: Mapping[str, str]) -> None:
        self.old, self.new = old, new
        # `partner` pairs lines, in both directions. `forward` maps old slots to new, and `backward` the
        # reverse: one table would not do, since a callee's slot is the same object on both sides.
        self.partner: dict[Line, Line] = {}
        self.forward: dict[Any, Any] = {Callee(a): Callee(b) for a, b in renamed.items()}
        self.backward: dict[Any, Any] = {b: a for a, b in self.forward.items()}
        self._old_definer = {slot: line for line in old for slot in line.defines}
        self._new_definer = {slot: line for line in new for slot in line.defines}
        # For a removed or added line, the variable of the other side that is used in place of its own.
        self.substitute: dict[Line, Any] = {}
        self.substitute_uses: Counter[Line] = Counter()
        # The lines whose pairing is confirmed by matching uses of their results.
        self._confirmed: set[Line] = set()

        self._pair_parameters()
        keys = self._keys()
        self._follow_data(self._suggestions(keys))
        self._pair_leftovers(keys)
        # Go backwards, so that each use can pair the definitions of its operands before they are visited.
        for line in reversed(old):
            if line in self.partner:
                self._reconcile(line, self.partner[line])

    def old_key(self, slot: Any) -> Hashable:
        """A key that equals the `new_key` of the corresponding slot. Unpaired slots compare by name."""
        if slot in self.forward:
            return self.forward[slot]  # type: ignore[no-any-return]
        line = self._old_definer.get(slot)
        return self.substitute[line] if line in self.substitute and slot == line.defines[0] else slot.name  # type: ignore[no-any-return]

    def new_key(self, slot: Any) -> Hashable:
        if slot in self.backward:
            return slot  # type: ignore[no-any-return]
        line = self._new_definer.get(slot)
        if line in self.substitute and slot == line.defines[0]:
            return self.forward[self.substitute[line]]  # type: ignore[no-any-return]
        return slot.name  # type: ignore[no-any-return]

    def is_same(self, a: Line, b: Line) -> bool:
        return a.template == b.template and list(map(self.old_key, a.slots)) == list(
            map(self.new_key, b.slots)
        )

    def moved(self) -> set[Line]:
        """The old lines whose partners stand in another order, or in another loop, branch or block."""
        paired = [line for line in self.old if line in self.partner]
        partners = [self.partner[line] for line in self.new if line in self.partner]
        moved = set(paired).difference(paired[i] for i, _ in common(paired, partners))
        for line in paired:
            outer = self._paired_ancestor(line)
            if (outer and self.partner[outer]) is not self._paired_ancestor(self.partner[line]):
                moved.add(line)
        return moved

    def _paired_ancestor(self, line: Line) -> Line | None:
        outer = line.parent
        while outer and outer not in self.partner:
            outer = outer.parent
        return outer

    def _pair_parameters(self) -> None:
        old, new = ([line for line in side if line.label == "parameter"] for side in (self.old, self.new))
        same_types = [line.template for line in old] == [line.template for line in new]
        if len(old) == len(new) and (same_types or not _are_permuted(map(_name, old), map(_name, new))):
            pairs = dict(zip(old, new, strict=True))
        else:
            first_use = {
                slot: (line.label, position)
                for line in reversed(self.old + self.new)
                for position, slot in enumerate(line.uses)
            }
            keys: list[Key] = [
                lambda line: (line.template, first_use.get(line.slots[0]), _name(line)),
                lambda line: (line.template, first_use.get(line.slots[0])),
                _name,
                lambda line: first_use.get(line.slots[0]),
                lambda line: line.template,
            ]
            pairs = _namesakes(old, new) if len(old) == len(new) else _in_order(old, new, keys)
        for a, b in pairs.items():
            self._pair(a, b)

    def _keys(self) -> list[Key]:
        """The keys by which lines are matched, from the strictest to the loosest."""
        old, new = _statements(self.old), _statements(self.new)
        # Equal lines in different layers of a model are told apart by the definitions of their operands.
        exact: dict[Line, Hashable] = {}
        loose: dict[Line, Hashable] = {}
        newest: dict[Line, Hashable] = {}
        for lines, definer, known in (
            (old, self._old_definer, self.forward),
            (new, self._new_definer, {slot: slot for slot in self.backward}),
        ):
            newest |= _newest_parameters(lines, known)
            last_inside: dict[Line | None, str] = {}
            for line in reversed(lines):
                last_inside.setdefault(line.parent, last_inside.get(line, line.template))
                origins = [known.get(slot) or definer.get(slot, slot) for slot in line.uses]
                block = line.node.name if type(line.node) is tir.Block else None
                templates = [each.template if type(each) is Line else each for each in origins]
                exact[line] = line.template, block, last_inside.get(line), *templates
                loose[line] = (
                    line.label,
                    block,
                    *[each.label if type(each) is Line else each for each in origins],
                )
        return [
            exact.__getitem__,
            lambda line: (loose[line], line.template, _name(line)) if not line.is_binding else line,
            lambda line: (loose[line], line.template),
            lambda line: (line.label, _name(line)) if line.defines and not line.is_binding else line,
            lambda line: loose[line] if line.uses else line,
            lambda line: line.template,
            lambda line: (line.label, *line.callees) if line.is_binding else line,
            lambda line: (line.label, line.slots[0].name) if line.slots and not line.is_binding else line,
            # The remaining bindings were lowered or fused, so they can be matched only by type.
            lambda line: (_type(line), newest[line]) if line.is_binding else line,
            lambda line: _type(line) if line.is_binding else line,
        ]

    def _suggestions(self, keys: list[Key]) -> dict[Line, Line]:
        old, new = _statements(self.old), _statements(self.new)
        pairs = _in_order(old, new, keys)
        # An allocation that has moved can be recognised only by its buffer's name.
        kept = {a: b for a, b in pairs.items() if _name(a) == _name(b) or not _is_declaration(a)}
        taken = set(kept.values())
        moved = _namesakes(
            [line for line in old if _is_declaration(line) and line not in kept],
            [line for line in new if _is_declaration(line) and line not in taken],
        )
        taken = set(moved.values())
        return {a: b for a, b in pairs.items() if b not in taken} | moved

    def _follow_data(self, suggested: dict[Line, Line]) -> None:
        """Pair each line with one that has the same text and operands, or else with its suggested partner."""
        alike: dict[Hashable, deque[Line]] = defaultdict(deque)
        for line in self.new:
            if line.uses and not line.implied:
                alike[line.template, *line.uses].append(line)
        suitor = {b: a for a, b in suggested.items()}
        for a in self.old:
            if a in self.partner:
                continue
            b = suggested.get(a)
            b = None if b in self.partner else b
            operands = [self.forward.get(slot) for slot in a.uses]
            if not (b and b.template == a.template and b.uses == operands):
                candidates = alike.get((a.template, *operands), deque())
                while candidates and candidates[0] in self.partner:
                    candidates.popleft()
                for other in islice(candidates, _CANDIDATES):
                    rival = suitor.get(other)
                    if other not in self.partner and not (
                        rival
                        and rival.index > a.index
                        and (rival.template, rival.uses) == (a.template, a.uses)
                    ):
                        b = other
                        break
            if b:
                self._pair(a, b)

    def _pair_leftovers(self, keys: list[Key]) -> None:
        """Try again with the lines whose suggested partners went to others."""
        old, new = _statements(self.old), _statements(self.new)
        anchors = common([self.partner.get(line, line) for line in old], new)
        for left, right in gaps(anchors, len(old), len(new)):
            a, b = ([line for line in side if line not in self.partner] for side in (old[left], new[right]))
            for pair in _in_order(a, b, keys).items():
                self._pair(*pair)

    def _pair(self, a: Line, b: Line) -> None:
        self.partner[a], self.partner[b] = b, a
        old, new = a.defines, b.defines
        if old and new and (a.is_binding or a.label == "parameter") and old[0] == a.slots[0]:
            self._pair_slots(old[0], new[0])
            old, new = old[1:], new[1:]
        if len(old) != len(new):
            named = {slot.name: slot for slot in new}
            for slot in old:
                if slot.name in named:
                    self._pair_slots(slot, named[slot.name])
        # Reordered loops look just like variables with swapped names, so leave those for their uses to
        # decide.
        elif not _are_permuted((slot.name for slot in old), (slot.name for slot in new)):
            for x, y in zip(old, new, strict=True):
                self._pair_slots(x, y)

    def _pair_slots(self, x: Any, y: Any) -> None:
        if x not in self.forward and y not in self.backward and type(x) is type(y):
            self.forward[x], self.backward[y] = y, x

    def _reconcile(self, a: Line, b: Line) -> None:
        """Explain the operands that differ by the removal or the addition of the lines that define them."""
        xs, ys = ([slot for slot in line.uses if type(slot) is not Callee] for line in (a, b))
        if len(xs) != len(ys) or not (a.template == b.template or a.is_binding):
            return
        for x, y in zip(xs, ys, strict=True):
            old, new = self._old_definer.get(x), self._new_definer.get(y)
            if not old or not new or type(x) is not type(y):
                continue
            if self.forward.get(x) == y:
                self._confirmed |= {old, new}
                continue
            removed, added = old not in self.partner, new not in self.partner
            if x not in self.forward and y not in self.backward:
                if old in self.substitute or new in self.substitute:
                    continue
                self._pair_slots(x, y)
                if removed and added and (old.label == new.label or (old.is_binding and new.is_binding)):
                    self.partner[old], self.partner[new] = new, old
            elif removed and _is_value(old, x) and y in self.backward:
                if not self._takes_over(old, self.partner.get(new)):
                    self.substitute_uses[old] += self.substitute.setdefault(old, y) == y
            elif added and _is_value(new, y) and x in self.forward:  # noqa: SIM102
                if not self._takes_over(new, self.partner.get(old)):
                    self.substitute_uses[new] += self.substitute.setdefault(new, x) == x

    def _takes_over(self, line: Line, earlier: Line | None) -> bool:
        """If one binding replaces a chain, pair it with the link whose value is used.

        Returns whether it did.
        """
        if not (earlier and earlier.index < line.index and line.is_binding and self.is_replaced(earlier)):
            return False
        if (
            line in self.substitute
            or earlier in self._confirmed
            or not (earlier.defines and self.partner[earlier].defines)
        ):
            return False
        other = self.partner.pop(earlier)
        is_old = self._old_definer.get(line.defines[0]) is line
        x, y = (earlier.defines[0], other.defines[0])[:: 1 if is_old else -1]
        self.forward.pop(x, None)
        self.backward.pop(y, None)
        self._pair(*(line, other)[:: 1 if is_old else -1])
        self._confirmed |= {line, other}
        return True

    def is_replaced(self, line: Line) -> bool:
        """Whether a binding's partner gives its value by another op or another function."""
        a, b = line, self.partner[line]
        a, b = (a, b) if a.index < len(self.old) and self.old[a.index] is a else (b, a)
        callees = [self.forward.get(callee) for callee in a.callees]
        return a.is_binding and b.is_binding and (a.label != b.label or callees != b.callees)


def _statements(lines: Sequence[Line]) -> list[Line]:
    return [line for line in lines if line.label != "parameter"]


def _newest_parameters(lines: Sequence[Line], known: Mapping[Any, Any]) -> dict[Line, Hashable]:
    """For each line, the most recently introduced parameter that it depends on, to tell layers apart."""
    newest: dict[Any, tuple[int, Any]] = {}
    found: dict[Line, Hashable] = {}
    for line in lines:
        for slot in line.uses:
            if slot in known and type(slot) is Var:
                newest.setdefault(slot, (len(newest), known[slot]))
        entry = max(
            (newest[slot] for slot in line.uses if slot in newest), default=(-1, None), key=itemgetter(0)
        )
        newest |= dict.fromkeys(line.defines, entry)
        found[line] = entry[1]
    return found


def _type(line: Line) -> str:
    return _type_text(line.node.var.ty)


def _kind(line: Line) -> Hashable:
    return bool(line.defines) if line.is_binding else line.label


def _is_value(line: Line, slot: Any) -> bool:
    return (line.is_binding or _is_declaration(line)) and slot == line.defines[0]


def _is_declaration(line: Line) -> bool:
    return bool(line.defines) and isinstance(line.node, tir.Allocate | tir.Declare | tir.Match | tir.Let)


def _name(line: Line) -> str | None:
    slots = line.slots if line.label == "parameter" else line.defines
    return slots[0].name if slots else None


def _are_permuted(old: Any, new: Any) -> bool:
    a, b = list(old), list(new)
    return a != b and sorted(a) == sorted(b)


def _namesakes(old: Sequence[Line], new: Sequence[Line]) -> dict[Line, Line]:
    named = {_name(line): line for line in reversed(new)}
    return {line: named.pop(_name(line)) for line in old if _name(line) in named}


def _in_order(old: Sequence[Line], new: Sequence[Line], keys: Sequence[Key]) -> dict[Line, Line]:
    """Pair the lines by the first key, and those in between by the others, keeping their order."""
    if not old or not new:
        return {}
    if not keys:
        # As a last resort, pair the lines in order if their kinds match one to one.
        alike = len(old) == len(new) and list(map(_kind, old)) == list(map(_kind, new))
        return dict(zip(old, new, strict=True)) if alike else {}
    found = common(list(map(keys[0], old)), list(map(keys[0], new)))
    pairs = {old[i]: new[j] for i, j in found}
    for left, right in gaps(found, len(old), len(new)):
        pairs |= _in_order(old[left], new[right], keys[1:])
    return pairs
