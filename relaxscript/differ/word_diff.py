"""A word diff: the smallest whole expressions in which two lines differ."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from keyword import iskeyword
from typing import Any, NamedTuple

from relaxscript.differ.lcs import common, gaps
from relaxscript.differ.listing import SLOT, Line
from relaxscript.ir import dtypes
from relaxscript.ir.text import PRECEDENCE
from relaxscript.parser.syntax.scanner import CLOSERS, OPENERS, lex
from relaxscript.parser.syntax.tree import Token

# If a term was added to or removed from an expression of up to this many tokens, it is shown whole.
_SHORT = 14
# What separates the parts of a line, from the loosest to the tightest. Lists come before arithmetic.
_SEPARATORS = {"=": -3, "in": -3, "as": -3, ",": -2, ":": -1} | PRECEDENCE
_LISTS = -1


@lru_cache(maxsize=1024)
def _tokens(template: str) -> tuple[list[Token], list[int]]:
    """The tokens, and the position after each one's end. An opening bracket ends with its closing one."""
    tokens = list(lex(template))
    ends, opened = list(range(1, len(tokens) + 1)), []
    for index, token in enumerate(tokens):
        if token.type in OPENERS:
            opened.append(index)
        elif token.type in CLOSERS and opened:
            ends[opened.pop()] = index + 1
    return tokens, ends


class Words:
    """A line's tokens. Two that have equal `keys` mean the same."""

    def __init__(self, line: Line, key: Callable[[Any], Hashable] = id) -> None:
        self.line = line
        self.tokens, self.ends = _tokens(line.template)
        slots = iter(line.slots)
        items: list[Any] = [next(slots) if token.text == SLOT else token.text for token in self.tokens]
        self.texts: list[str] = [getattr(item, "name", item) for item in items]
        self.keys = [item if type(item) is str else (key(item),) for item in items]

    def units(self, part: range) -> list[range]:
        """The tokens and the bracketed groups that make up a part."""
        units, index = [], part.start
        while index < part.stop:
            units.append(range(index, self.ends[index]))
            index = self.ends[index]
        return units

    def separators(self, part: range) -> dict[int, int]:
        """The position and the level of each separator in a part, outside brackets."""
        found, tokens = {}, self.tokens
        for unit in self.units(part)[1:]:
            token, before = tokens[unit.start], tokens[unit.start - 1]
            if token.text == "=" and token.start == before.end:
                found[unit.start] = _LISTS  # A keyword argument.
            elif token.text in _SEPARATORS and token.type != "NAME" and before.text not in _SEPARATORS:
                found[unit.start] = _SEPARATORS[token.text]
        return found

    def split(self, part: range, at: list[int]) -> list[range]:
        pieces = map(range, [part.start, *(index + 1 for index in at)], [*at, part.stop])
        return [piece for piece in pieces if piece]

    def key(self, part: range) -> tuple[Any, ...]:
        return tuple(self.keys[part.start : part.stop])

    def keyword(self, item: range) -> str | None:
        """The name of a keyword argument, or the key of a dict's entry."""
        first = self.tokens[item.start]
        expected = {"NAME": "=", "STRING": ":"}.get(first.type)
        return first.text if len(item) > 2 and self.texts[item.start + 1] == expected else None

    def text(self, part: range) -> str:
        tokens = self.tokens
        return "".join(
            " " * (i > part.start and tokens[i].start > tokens[i - 1].end) + self.texts[i] for i in part
        )

    @property
    def value(self) -> range:
        """All but the `name =` of a binding."""
        is_named = self.line.is_binding and self.texts[1:2] == ["="]
        return range(2 * is_named, len(self.tokens))


class Edit(NamedTuple):
    old: range
    new: range


def edits(old: Words, new: Words) -> list[Edit]:
    """The parts that differ. Each is a whole expression, a name, or some items of a list."""
    whole = (range(len(words.tokens) - (words.texts[-1] == ":")) for words in (old, new))
    left, right = whole
    # A loop's variables and its extents belong together.
    if old.line.label == "for" and len(old.line.defines) != len(new.line.defines):
        return [Edit(left, right)]
    return list(_edits(old, new, left, right))


def covering(parts: Sequence[Edit]) -> Edit:
    first, last = parts[0], parts[-1]
    return Edit(range(first.old.start, last.old.stop), range(first.new.start, last.new.stop))


def _edits(old: Words, new: Words, left: range, right: range) -> Iterator[Edit]:
    if old.key(left) == new.key(right):
        return
    separators = old.separators(left), new.separators(right)
    level = min((level for side in separators for level in side.values()), default=None)
    if level is None:
        yield from _operand_edits(old, new, left, right)
        return
    at_a, at_b = ([index for index, own in side.items() if own == level] for side in separators)
    a, b = old.split(left, at_a), new.split(right, at_b)
    is_short = max(len(left), len(right)) <= _SHORT
    if level == _LISTS and is_short and old.keyword(left) and old.keyword(left) == new.keyword(right):
        # Show `axis=1` and not just `1`. A dtype is shown alone, so that it is counted together under any
        # keyword.
        is_dtype = any(old.texts[i].strip('"') in dtypes.COMMON for i in left)
        if not is_dtype:
            yield Edit(left, right)
            return
    same_separators = [old.texts[i] for i in at_a] == [new.texts[i] for i in at_b]
    same_keywords = level != _SEPARATORS[","] or list(map(old.keyword, a)) == list(map(new.keyword, b))
    if len(a) == len(b) and same_separators and same_keywords:
        found = [edit for x, y in zip(a, b, strict=True) for edit in _edits(old, new, x, y)]
        # Operands that have changed places are one edit.
        is_swap = Counter(old.key(e.old) for e in found) == Counter(new.key(e.new) for e in found)
        yield from (
            [covering(found)] if found and is_swap and set(a).issuperset(e.old for e in found) else found
        )
        return
    if level > _LISTS and (is_short or not (at_a and at_b)) and len(a) + len(b) < _SHORT:
        yield Edit(left, right)
    elif level > _LISTS:
        # Include the operator before each term.
        a, b = ([range(p.start - (p is not side[0]), p.stop) for p in side] for side in (a, b))
        yield from _item_edits(old, new, a, b, left, right)
    else:
        yield from _item_edits(old, new, a, b, left, right) or [Edit(left, right)]


def _item_edits(
    old: Words, new: Words, a: list[range], b: list[range], left: range, right: range
) -> list[Edit]:
    """The edits between two lists of different items. Equal items are paired, and so are equal keywords."""
    pairs = common(
        *([words.keyword(x) or words.key(x) for x in side] for words, side in ((old, a), (new, b)))
    )
    found = [edit for i, j in pairs for edit in _edits(old, new, a[i], b[j])]
    for i, j in gaps(pairs, len(a), len(b)):
        if len(a[i]) == len(b[j]) and not any([*map(old.keyword, a[i]), *map(new.keyword, b[j])]):
            found += [edit for x, y in zip(a[i], b[j], strict=True) for edit in _edits(old, new, x, y)]
        else:
            found.append(Edit(_joined(a, i, left), _joined(b, j, right)))
    return sorted(found, key=lambda edit: (edit.old.start, edit.new.start))


def _joined(items: list[range], chosen: slice, whole: range) -> range:
    start = items[chosen.start].start if chosen.start < len(items) else whole.stop
    return range(start, items[chosen.stop - 1].stop if items[chosen] else start)


def _operand_edits(old: Words, new: Words, left: range, right: range) -> list[Edit]:
    """The edits between two operands, such as calls (`T.max(a, b)`) or subscripts (`A[i]`)."""
    a, b = old.units(left), new.units(right)
    outlines = ([len(x) > 1 and words.texts[x.start] for x in side] for words, side in ((old, a), (new, b)))
    if next(outlines) != next(outlines):
        # A word such as `return` or `if` is no part of the expression that follows it.
        if left and right and old.key(a[0]) == new.key(b[0]) and iskeyword(old.texts[left.start]):
            return list(_edits(old, new, left[1:], right[1:]))
        return [Edit(left, right)]
    found: list[Edit] = []
    is_renamed = False
    for x, y in zip(a, b, strict=True):
        if len(x) > 1:
            found += _edits(old, new, x[1:-1], y[1:-1])
        elif old.key(x) != new.key(y):
            found.append(Edit(x, y))
            is_renamed |= old.tokens[x.start].text != SLOT
    # If both the function and its arguments changed, show the whole call as one edit.
    return (
        [Edit(left, right)]
        if is_renamed and len(found) > 1 and max(len(left), len(right)) <= _SHORT
        else found
    )
