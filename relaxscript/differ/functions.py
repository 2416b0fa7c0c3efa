"""The changes within one function: edits of single lines, and lines removed, added, replaced or moved."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, starmap
from typing import Any, Literal, NamedTuple

from relaxscript.compare.equality import Matcher
from relaxscript.diagnostics import Span
from relaxscript.differ.alignment import Alignment
from relaxscript.differ.listing import Callee, Line
from relaxscript.differ.source_spans import place
from relaxscript.differ.word_diff import Edit, Words, covering, edits
from relaxscript.ir import Binding, GetItem, Type, Var
from relaxscript.messages import count

Kind = Literal["added", "removed", "changed", "moved", "renamed"]
# A line with more kinds of edit than this was rewritten, and counts as one change.
_EDITS_OF_A_LINE = 2
_QUOTED, _LISTED = 72, 6


class Occurrence(NamedTuple):
    """One place of a change. The side that lacks it has no text and no span."""

    # The function's name in the new module if it is there. None for a module's attribute or global info.
    function: str | None
    old: str
    new: str
    old_span: Span | None
    new_span: Span | None


class Found(NamedTuple):
    kind: Kind
    # Changes with equal keys are counted together.
    key: Hashable
    summary: str
    occurrence: Occurrence

    def or_at(self, old: Span | None, new: Span | None) -> Found:
        """This, with the given places if it has none of its own."""
        if self.occurrence.old_span or self.occurrence.new_span:
            return self
        return self._replace(occurrence=self.occurrence._replace(old_span=old, new_span=new))


def quoted(text: str) -> str:
    return f"`{text if len(text) <= _QUOTED else text[: _QUOTED - 3] + '...'}`"


def replacement(old: str, new: str) -> str:
    if not (old and new):
        return f"removed {quoted(old)}" if old else f"added {quoted(new)}"
    return f"{quoted(old)} → {'another ' * (old == new)}{quoted(new)}"


class FunctionChanges:
    def __init__(self, alignment: Alignment, name: str | None) -> None:
        self.alignment, self.name = alignment, name
        self.partner = alignment.partner
        renamed = {a.function: b.function for a, b in alignment.forward.items() if type(a) is Callee}
        self.matcher = Matcher(renamed)
        self.matcher.forward, self.matcher.backward = dict(alignment.forward), dict(alignment.backward)

    def __iter__(self) -> Iterator[Found]:
        """In the order of the new function."""
        alignment, partner = self.alignment, self.partner
        found: list[tuple[Line, Found]] = []
        in_hunks: set[Line] = set()
        moved = alignment.moved()
        for old, new in self._hunks(moved):
            if len(old) == len(new) == 1 and old[0] in partner and self._is_small_edit(old[0], new[0]):
                continue
            in_hunks.update(old)
            found.append(((new or old)[0], self._hunk(old, new)))
        for a in alignment.old:
            b = partner.get(a)
            if b and a not in in_hunks and not (a.implied and b.implied) and not self._is_same(a, b):
                found += [(b, each) for each in self._edited(a, b)]
        shown = [line for line in alignment.old if line in partner and not line.implied]
        for is_moved, run in groupby(shown, lambda line: line in moved and line not in in_hunks):
            if is_moved:
                lines = list(run)
                found.append((partner[lines[0]], self._hunk(lines, [partner[a] for a in lines], "moved")))
        order = {line: (line.index, 1) for line in alignment.new}
        previous = 0
        for line in alignment.old:
            previous = partner[line].index if line in partner and line not in moved else previous
            order[line] = previous + 1, 0
        return (each for _, each in sorted(found, key=lambda entry: order[entry[0]]))

    def _is_same(self, a: Line, b: Line) -> bool:
        if self.alignment.is_same(a, b):
            return True
        # Dimensions are compared by value, however they are spelled.
        old, new = _typed(a.node), _typed(b.node)
        if not (old and new and old[0].variables):
            return False
        # Compare only if all variables are paired, since the matcher would pair the others arbitrarily.
        paired = all(slot in self.alignment.forward for slot in (*a.slots, *old[0].variables))
        return paired and self.matcher.same(old, new) is None

    def _is_small_edit(self, a: Line, b: Line) -> bool:
        found = edits(Words(a, self.alignment.old_key), Words(b, self.alignment.new_key))
        return len(found) == 1 and len(found[0].old) == len(found[0].new) == 1

    def _hunks(self, moved: set[Line]) -> list[tuple[list[Line], list[Line]]]:
        """Groups of lines that were removed or added together.

        A binding is grouped with the first one that uses it, and any other line with its neighbours.
        """
        alignment, partner = self.alignment, self.partner
        replaced = {a for a in alignment.old if a in partner and alignment.is_replaced(a)}
        hunks: dict[Hashable, tuple[list[Line], list[Line]]] = defaultdict(lambda: ([], []))
        for side, lines in enumerate((alignment.old, alignment.new)):
            first_user = {slot: line for line in reversed(lines) for slot in line.uses}
            keys: dict[Line, Hashable] = {}
            following = None
            for line in reversed(lines):
                if line in partner:
                    old = partner[line] if side else line
                    following = following if old in moved or line.implied else old
                    if old in replaced:
                        keys[line] = old
                elif line.is_binding:
                    user = first_user.get(line.defines[0]) if line.defines else None
                    keys[line] = keys[user] if user in keys and user.is_binding else line
                elif not line.implied:
                    keys[line] = following, line.label == "parameter"
            for line in reversed(keys):
                hunks[keys[line]][side].append(line)
        return list(hunks.values())

    def _hunk(self, old: list[Line], new: list[Line], kind: Kind | None = None) -> Found:
        alignment = self.alignment
        kind = kind or ("changed" if old and new else "removed" if old else "added")
        keys = [tuple(_operation(x) if x.is_binding else x.template for x in lines) for lines in (old, new)]
        sides = [_described(lines) for lines in ((new,) if kind == "moved" else (old, new)) if lines]
        summary = " → ".join(sides) if kind == "changed" else f"{kind} {sides[0]}"
        substituted = [line for line in (*old, *new) if alignment.substitute_uses[line]]
        summary += "".join(self._rewiring(line, line in old) for line in substituted[:_EDITS_OF_A_LINE])
        summary += "; and so on" * (len(substituted) > _EDITS_OF_A_LINE)
        texts = "\n".join(line.text for line in old), "\n".join(line.text for line in new)
        spans = _extent(alignment.old, old), _extent(alignment.new, new)
        return Found(kind, (kind, *keys, len(substituted)), summary, Occurrence(self.name, *texts, *spans))

    def _rewiring(self, line: Line, is_removed: bool) -> str:
        own, other = line.defines[0].name, self.alignment.substitute[line].name
        now, before = (other, own) if is_removed else (own, other)
        uses, earlier = self.alignment.substitute_uses[line], "the earlier " * (now == before)
        return f"; `{now}` replaces {earlier}`{before}` in {count(uses, 'use')}"

    def _edited(self, a: Line, b: Line) -> Iterator[Found]:
        if bool(a.inferred) != bool(b.inferred):
            a, b = a.annotated(), b.annotated()
        old, new = Words(a, self.alignment.old_key), Words(b, self.alignment.new_key)
        # An edit that recurs within a line is counted once.
        distinct: dict[Hashable, Edit] = {}
        for edit in edits(old, new):
            distinct.setdefault(_key(old, new, edit), edit)
        keys = list(distinct)
        for group in [keys] if len(keys) > _EDITS_OF_A_LINE else [[key] for key in keys]:
            parts = [distinct[key] for key in group]
            x, y = covering(parts)
            # The source may spell out a default that the canonical text leaves out.
            keywords = None if x or not y else new.keyword(y), None if y or not x else old.keyword(x)
            spans = place(self.alignment.old, a, x, keywords[0]), place(self.alignment.new, b, y, keywords[1])
            shown = [(old.text(x), new.text(y)) for x, y in parts[:_EDITS_OF_A_LINE]]
            for side, (span, keyword) in enumerate(zip(spans, keywords, strict=True)):
                if span and keyword and span.text.startswith(keyword):
                    shown = [(shown[0][0], span.text) if side else (span.text, shown[0][1])]
            summary = ", ".join(starmap(replacement, shown))
            summary += f" and {len(parts) - len(shown):,} more" * (len(parts) > len(shown))
            texts = shown[0] if len(parts) == 1 else (a.text, b.text)
            yield Found("changed", tuple(group), summary, Occurrence(self.name, *texts, *spans))


def _typed(node: Any) -> tuple[Any, ...]:
    """The type of a result, a parameter or a binding, and then the value of a binding."""
    if isinstance(node, Binding):
        return node.var.ty, node.value
    return (node.ty,) if isinstance(node, Var) else (node,) if isinstance(node, Type) else ()


def _key(old: Words, new: Words, edit: Edit) -> Hashable:
    """A key under which equal edits are counted together. It ignores variables and unchanged numbers."""
    a, b = old.tokens[edit.old.start : edit.old.stop], new.tokens[edit.new.start : edit.new.stop]
    numbers = [[token.text for token in side if token.type == "NUMBER"] for side in (a, b)]
    kept = numbers[0] == numbers[1]
    key = tuple(tuple(None if kept and t.type == "NUMBER" else t.text for t in side) for side in (a, b))
    # Replacing one variable by another is too vague to count as the same change everywhere.
    if key[0] == key[1]:
        return key, old.line.label if old.line.is_binding else (old.text(edit.old), new.text(edit.new))
    return key


def _operation(line: Line) -> str:
    """A binding in a word or two: its op, and the function that it calls."""
    if line.callees:
        return f"{line.label}({line.callees[0].name})" if line.label else line.callees[0].name
    return line.label or ("tuple item" if type(line.node.value) is GetItem else "alias")


def _described(lines: Sequence[Line]) -> str:
    if all(line.is_binding for line in lines) and (len(lines) > 1 or lines[0].callees or lines[0].label):
        more = f" and {len(lines) - _LISTED:,} more" * (len(lines) > _LISTED)
        return ", ".join(map(_operation, lines[:_LISTED])) + more
    what = "parameter " * (lines[0].label == "parameter")
    more = f" and {len(lines) - 1:,} more {what.strip() or 'line'}{'s' * (len(lines) > 2)}"
    return what + quoted(lines[0].text.removesuffix(":")) + more * (len(lines) > 1)


def _extent(listing: Sequence[Line], lines: Sequence[Line]) -> Span | None:
    """From the first of some lines to the last of those that directly follow it."""
    if not lines:
        return None
    run = [line for offset, line in enumerate(lines) if line.index == lines[0].index + offset]
    first, last = place(listing, run[0]), place(listing, run[-1])
    if first and last and first.source is last.source:
        # Of nested calls, the inner one is bound first.
        return Span(first.source, min(first.start, last.start), max(first.end, last.end))
    return first
