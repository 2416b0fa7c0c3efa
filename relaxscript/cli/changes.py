"""What differs between two scripts, function by function."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from relaxscript.compare import Difference, difference
from relaxscript.compare.equality import ABSENT, lone_private_name, named_by_symbol
from relaxscript.diagnostics import Diagnostic, Source, Span
from relaxscript.ir import Module, OmittedConstant
from relaxscript.ir.traversal import walk
from relaxscript.parser import Analysis


class Change(NamedTuple):
    kind: str  # added, removed or changed
    subject: str
    found: Difference


def changes(left: Analysis, right: Analysis) -> Iterator[Change]:
    """The differences. There are none exactly when the two modules are structurally equal."""
    a, b = named_by_symbol(left.module), named_by_symbol(right.module)
    if lone_private_name(a) and lone_private_name(b):
        if found := difference(Module(a.functions), Module(b.functions)):
            yield Change("changed", f"function `{lone_private_name(a)}`", found)
    else:
        yield from _entries("function", a.functions, b.functions, left.source, right.source)
    yield from _entries("module attribute", a.attrs, b.attrs, left.source, right.source)
    yield from _entries("global info", a.global_infos, b.global_infos, left.source, right.source)


def omissions(*sides: Analysis) -> list[Diagnostic]:
    """A warning if a dump was printed without its metadata, whose items compare only by their index."""
    for module, _, source, _ in sides:
        if "metadata" in source.text:
            for node in walk(module):
                if isinstance(node, OmittedConstant):
                    message = "constants were omitted when this file was printed, so they were not compared"
                    hint = "dump the module again with `mod.script(show_meta=True)`"
                    return [Diagnostic("omitted-constant", message, node.span, help=hint, severity="warning")]
    return []


def _entries(what: str, a: Any, b: Any, left: Source, right: Source) -> Iterator[Change]:
    for name in {**a, **b}:
        x, y = a.get(name, ABSENT), b.get(name, ABSENT)
        if found := difference(x, y):
            placed = found._replace(
                left_span=None if x is ABSENT else found.left_span or _definition(what, name, left),
                right_span=None if y is ABSENT else found.right_span or _definition(what, name, right),
            )
            kind = "added" if x is ABSENT else "removed" if y is ABSENT else "changed"
            yield Change(kind, f"{what} `{name}`", placed)


def _definition(what: str, name: str, source: Source) -> Span:
    """Find an extern function or a module attribute in the text, since the IR has no span for them."""
    word = re.escape(name)
    pattern = {
        "function": rf"(?m)^[ \t]*({word})[ \t]*=",
        "module attribute": rf"""(?s)\bmodule_attrs\b(?:.*?(["']{word}["'])\s*:)?""",
        "global info": rf"""(?s)\bmodule_global_infos\b(?:.*?(["']{word}["'])\s*:)?""",
    }[what]
    found = re.compile(pattern).search(source.text, source.start, source.end)
    return Span(source, *(found.span(found.lastindex or 0) if found else (source.start, source.start)))
