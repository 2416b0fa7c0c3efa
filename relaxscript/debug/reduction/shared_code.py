"""Cuts that remove the same code from the kernels of both programs.

They apply when the two texts differ in one small place, which must then be the fault. A cut is kept only if
the texts still differ in exactly that way.
"""

import re
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from functools import partial
from typing import Any

from relaxscript.debug.reduction import statements
from relaxscript.debug.reduction.disagreement import Disagreement, Draft, tells
from relaxscript.debug.reduction.shrinking import Cut, text_of
from relaxscript.ir import Module, tir
from relaxscript.ir.traversal import variables_in

# A larger difference may be a rewrite that is correct only with the statements around it.
_MOST_LINES = 3
_TOKEN = re.compile(r"[\w.]+|[^ ]")
# Comments, and regions that are derived from the statements, do not count as differences.
_IMPLIED = re.compile(r"^ *(?:#|T\.reads\(|T\.writes\().*\n", re.MULTILINE)


def _difference(pair: Disagreement) -> list[list[str]]:
    """The tokens of each text, without those at the start and the end that are the same."""
    a, b = (_TOKEN.findall(_IMPLIED.sub("", text_of(module))) for module in (pair.a, pair.b))
    for _ in "start", "end":
        while a and b and a[-1] == b[-1]:
            del a[-1], b[-1]
        a, b = a[::-1], b[::-1]
    return [a, b]


def _outline(site: Any) -> tuple[Any, ...]:
    """A key by which a site is matched with the same site in the other program."""
    if isinstance(site, tuple):
        return site[0].op, site[0].args.index(site[1])
    variable = getattr(site, "buffer", None) or getattr(site, "var", site)
    return type(site), getattr(variable, "name", None)


def _sites(cut: Cut[Module], module: Module) -> list[Any]:
    """A cut's sites, except loops of symbolic extent.

    Without such a loop, A is right only at the current size.
    """
    return [
        s
        for s in cut.sites(module)
        if not (isinstance(s, tir.For) and variables_in(s.extent) and cut is statements.WRAPPERS)
    ]


def _is_faithful(large: Disagreement, small: Disagreement) -> bool:
    """Whether the texts still differ in the same way, and the results still depend on the inputs."""
    before, after = (all(map(tells, pair.expected.values())) for pair in (large, small))
    return after >= before and _difference(small) == _difference(large)


def _on_both_sides(cut: Cut[Module]) -> Cut[Any]:
    def sites(pair: Disagreement) -> Sequence[tuple[Any, Any]]:
        if any(tokens.count("\n") > _MOST_LINES for tokens in _difference(pair)):
            return []
        ours, theirs = _sites(cut, pair.a), _sites(cut, pair.b)
        matcher = SequenceMatcher(
            None, list(map(_outline, ours)), list(map(_outline, theirs)), autojunk=False
        )
        return [
            (ours[i + k], theirs[j + k])
            for i, j, count in matcher.get_matching_blocks()
            for k in range(count)
        ]

    def apply(pair: Disagreement, chosen: Collection[tuple[Any, Any]]) -> Draft:
        a, b = (cut.apply(m, {site[side] for site in chosen}) for side, m in enumerate((pair.a, pair.b)))
        arguments = list(pair.inputs.values())
        return Draft(a, b, arguments, partial(_is_faithful, pair))

    return Cut(cut.name, sites, apply)


CUTS = tuple(map(_on_both_sides, statements.CUTS))
