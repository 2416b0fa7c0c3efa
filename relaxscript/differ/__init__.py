"""What changed from one module to another, in the script's own words.

`modules` pairs the functions. `listing` prints each as lines, and `alignment` pairs those by order and by
dataflow. `functions` turns the pairs into changes, for which `word_diff` finds the part of a line that
differs, and `source_spans` its place. If the lines show nothing, the first difference of `compare` is given.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from relaxscript.compare.equality import named_by_symbol
from relaxscript.diagnostics import Diagnostic, Label, fault, suggest
from relaxscript.differ.functions import Found, Kind, Occurrence
from relaxscript.differ.modules import Comparison
from relaxscript.ir import Function, Module, OmittedConstant
from relaxscript.ir.tir import PrimFunc
from relaxscript.ir.traversal import walk
from relaxscript.messages import series

__all__ = ["Change", "Occurrence", "diff", "omissions"]

_SUBJECTS_NAMED = 3


class Change(NamedTuple):
    """One change, with every place where it was made."""

    # For a change within functions, this is "changed", and the summary says what happened to their lines.
    kind: Kind
    # Such as "function `main`", "functions `f` and `g`" or "module attribute `k`".
    subject: str
    # Such as "6 times: `R.exp` → `R.tanh`". It is empty if the whole subject was added or removed.
    summary: str
    occurrences: tuple[Occurrence, ...]

    def __str__(self) -> str:
        verb = "were" if self.subject.startswith("functions") else "was"
        return f"{self.subject} {verb} {self.kind}" + f": {self.summary}" * bool(self.summary)

    def diagnostic(self) -> Diagnostic:
        """The change at its first place, with labels at the old text and at its other places."""
        first, *others = self.occurrences
        labels = [Label(first.old_span, "before")] if first.old_span and first.new_span else []
        labels += [Label(span, "also here") for each in others if (span := each.new_span or each.old_span)]
        return Diagnostic("structure-differs", str(self), first.new_span or first.old_span, tuple(labels))


def diff(
    old: Module | Function | PrimFunc, new: Module | Function | PrimFunc, function: str | None = None
) -> list[Change]:
    """Every change, with equal ones counted together. There is none exactly when structural equality holds.

    With `function`, only the changes to the function that has this name in `new`, or else in `old`.
    """
    if not (isinstance(old, Module) and isinstance(new, Module)):
        if not (isinstance(old, Function | PrimFunc) and isinstance(new, Function | PrimFunc)):
            found = f"{type(old).__name__} and {type(new).__name__}"
            raise TypeError(f"expected two modules or two functions, found {found}")
        # The name of a function by itself does not count.
        comparison = Comparison(Module({new.name: old}), Module({new.name: new}))
    else:
        comparison = Comparison(named_by_symbol(old), named_by_symbol(new))
        if function is not None and function not in comparison.old and function not in comparison.new:
            if function not in old and function not in new:
                message = f"neither module has a function `{function}`"
                raise fault("unknown-function", message, help=suggest(function, {*old, *new}))
            function = next(iter(comparison.new if function in new else comparison.old))
    groups: dict[Hashable, list[tuple[str, Found]]] = {}
    for subject, each in comparison.changes(function):
        groups.setdefault(each.key, []).append((subject, each))
    return list(map(_counted, groups.values()))


def _counted(group: list[tuple[str, Found]]) -> Change:
    subject, first = group[0]
    names = list(dict.fromkeys(subject.removeprefix("function ") for subject, _ in group))
    if len(names) > _SUBJECTS_NAMED:
        names[_SUBJECTS_NAMED - 1 :] = [f"{len(names) - _SUBJECTS_NAMED + 1:,} more"]
    if len(names) > 1:
        subject = f"functions {series(names)}"
    summary = first.summary
    if len(group) > 1:
        alike = any(each.summary != summary for _, each in group)
        summary = f"{len(group):,} times{', such as' * alike}: {summary}"
    kind = first.kind if first.kind == "renamed" or not first.summary else "changed"
    return Change(kind, subject, summary, tuple(each.occurrence for _, each in group))


def omissions(*modules: Module) -> list[Diagnostic]:
    """A warning if a dump was printed without its metadata, whose items compare only by their index."""
    for node in walk(modules):
        if isinstance(node, OmittedConstant):
            message = "constants were omitted when this file was printed, so they were not compared"
            hint = "dump the module again with `mod.script(show_meta=True)`"
            return [Diagnostic("omitted-constant", message, node.span, help=hint, severity="warning")]
    return []
