"""Pairs the functions of two modules, and finds what changed in them and around them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from typing import Any

from relaxscript.compare import difference
from relaxscript.compare.equality import ABSENT, first_difference, lone_private_name
from relaxscript.diagnostics import Span
from relaxscript.differ.alignment import Alignment
from relaxscript.differ.functions import Found, FunctionChanges, Kind, Occurrence
from relaxscript.differ.lcs import common
from relaxscript.differ.listing import Line, listing, value_line
from relaxscript.ir import ExternFunc, Function, Module
from relaxscript.ir.arith import dims
from relaxscript.ir.sizes import sizes_of
from relaxscript.ir.tir import PrimFunc

# The share of their lines that two functions of different names must have in common to count as one.
_SIMILAR = 0.6
# Past this many pairs, renamed functions are found only if they are equal.
_PAIRS_TRIED = 10_000
_KINDS = {Function: "a Relax function", PrimFunc: "a kernel", ExternFunc: "an extern function"}


class Comparison:
    def __init__(self, old: Module, new: Module) -> None:
        self.old, self.new = old, new
        self.old_lines = cache(lambda name: listing(self.old, name))
        self.new_lines = cache(lambda name: listing(self.new, name))
        self.names_count = not (lone_private_name(old) and lone_private_name(new))
        # The new name of each function that is in both modules.
        self.partners: dict[str, str] = {}
        self.equal = {
            name
            for name, function in self.old.functions.items()
            if name in self.new and first_difference(function, self.new[name]) is None
        }
        if len(old) == len(new) == 1:
            self.partners = dict(zip(old, new, strict=True))
        else:
            self._pair_functions()
        self.has_renames = any(a != b for a, b in self.partners.items())

    def _pair_functions(self) -> None:
        old, new, partners = self.old.functions, self.new.functions, self.partners
        partners |= {name: name for name in self.equal}
        if len(partners) < min(len(old), len(new)) and (
            old.keys() ^ new.keys() or len(old) - len(partners) > 1
        ):
            # A function that an unchanged function calls keeps its name.
            callers = [name for name in self.equal if isinstance(old[name], Function)]
            called = {c.function for name in callers for line in self.old_lines(name) for c in line.callees}
            partners |= {name: name for name in called if name in old and name in new}
            # Passes number their kernels, so adding one can shift the names of the others. Match those by
            # text.
            by_text: dict[Hashable, list[str]] = defaultdict(list)
            for name in new:
                if name not in partners:
                    by_text[_fingerprint(self.new_lines(name))].append(name)
            for name in old:
                if name not in partners and (twins := by_text[_fingerprint(self.old_lines(name))]):
                    partners[name] = twins.pop(twins.index(name) if name in twins else 0)
        taken = set(partners.values())
        partners |= {name: name for name in old if name not in partners and name in new and name not in taken}
        taken = set(partners.values())
        self._pair_similar([name for name in old if name not in partners], [n for n in new if n not in taken])

    def _pair_similar(self, removed: list[str], added: list[str]) -> None:
        if not 0 < len(removed) * len(added) <= _PAIRS_TRIED:
            return
        old = {name: [line.template for line in self.old_lines(name)] for name in removed}
        new = {name: [line.template for line in self.new_lines(name)] for name in added}
        scores = [
            (2 * len(common(a, b)) / (len(a) + len(b)), x, y)
            for x, a in old.items()
            for y, b in new.items()
            if type(self.old[x]) is type(self.new[y])
            and _is_private(self.old[x])
            and _is_private(self.new[y])
        ]
        for score, x, y in sorted(scores, key=lambda entry: -entry[0]):
            if score >= _SIMILAR and x in old and y in new:
                self.partners[x] = y
                del old[x], new[y]

    def changes(self, only: str | None = None) -> Iterator[tuple[str, Found]]:
        """Each change, with the phrase for what changed. `only` is a function's name in either module."""
        renamed_to = {b: a for a, b in self.partners.items()}
        for name in self.old:
            partner = self.partners.get(name)
            if only is not None and only != (partner if only in self.new else name):
                continue
            if partner is None:
                yield f"function `{name}`", _whole("removed", name, _span(self.old, name), None)
                continue
            subject = f"function `{partner if self.names_count else name}`"
            if name != partner and self.names_count:
                spans = _span(self.old, name), _span(self.new, partner)
                occurrence = Occurrence(partner, name, partner, *spans)
                yield f"function `{name}`", Found("renamed", object(), f"it is now `{partner}`", occurrence)
            yield from ((subject, found) for found in self._in_function(name, partner))
        for name in self.new:
            if name not in renamed_to and only in (None, name):
                yield f"function `{name}`", _whole("added", name, None, _span(self.new, name))
        if only is None:
            yield from self._entries("module attribute", "attrs")
            yield from self._entries("global info", "global_infos")

    def _in_function(self, name: str, partner: str) -> list[Found]:
        a, b = self.old[name], self.new[partner]
        if name == partner and name in self.equal:
            return []
        if self.has_renames and first_difference(a, b, self.partners) is None:
            return []
        spans = _span(self.old, name), _span(self.new, partner)
        if type(a) is not type(b):
            texts = _KINDS[type(a)], _KINDS[type(b)]
            return [Found("changed", texts, " → ".join(texts), Occurrence(partner, *texts, *spans))]
        alignment = Alignment(self.old_lines(name), self.new_lines(partner), self.partners)
        with dims.assuming(sizes_of(b)):
            found = list(FunctionChanges(alignment, partner))
        return [each.or_at(*spans) for each in found or _unprinted(a, b, partner)]

    def _entries(self, what: str, field: str) -> Iterator[tuple[str, Found]]:
        old, new = getattr(self.old, field), getattr(self.new, field)
        for name in {**old, **new}:
            a, b = old.get(name, ABSENT), new.get(name, ABSENT)
            if first_difference(a, b) is None:
                continue
            if a is ABSENT or b is ABSENT:
                text = value_line(*((self.new, b) if a is ABSENT else (self.old, a))).text
                texts = ("", text) if a is ABSENT else (text, "")
                occurrence = Occurrence(None, *texts, None, None)
                found = [Found("added" if a is ABSENT else "removed", object(), "", occurrence)]
            else:
                alignment = Alignment([value_line(self.old, a)], [value_line(self.new, b)], {})
                found = list(FunctionChanges(alignment, None)) or _unprinted(a, b, None)
            spans = [module.layout.places.get((field, name)) for module in (self.old, self.new)]
            for each in found:
                yield f"{what} `{name}`", each.or_at(*spans)._replace(key=object())


def _unprinted(a: Any, b: Any, name: str | None) -> list[Found]:
    """The first difference, for when it is in something that the lines do not show."""
    found = difference(a, b)
    if not found:
        return []
    occurrence = Occurrence(name, found.left, found.right, found.left_span, found.right_span)
    return [Found("changed", (found.left, found.right), f"{found.left} → {found.right}", occurrence)]


def _whole(kind: Kind, name: str, old: Span | None, new: Span | None) -> Found:
    texts = ("", name) if kind == "added" else (name, "")
    return Found(kind, object(), "", Occurrence(name, *texts, old, new))


def _span(module: Module, name: str) -> Span | None:
    return getattr(module[name], "span", None) or module.layout.places.get(("functions", name))


def _is_private(function: Any) -> bool:
    return getattr(function, "private", False)


def _fingerprint(lines: list[Line]) -> Hashable:
    """Equal for functions that differ only in the names of variables and callees."""
    numbers: dict[Any, int] = {}
    slots = [numbers.setdefault(slot, len(numbers)) for line in lines for slot in line.slots]
    return tuple((line.depth, line.template) for line in lines), tuple(slots)
