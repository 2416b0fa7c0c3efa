"""Evaluates f-strings and comprehensions."""

from __future__ import annotations

import re
from string import Formatter
from typing import TYPE_CHECKING, Any

from relaxscript import limits
from relaxscript.diagnostics import Span, fault
from relaxscript.ir.text import describe
from relaxscript.parser.list_limits import require_bounded
from relaxscript.parser.python import macros
from relaxscript.parser.python.unknowns import PLAIN, Unknown, leaves
from relaxscript.parser.syntax import literals
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.lalr import parse_items

if TYPE_CHECKING:
    from relaxscript.parser.evaluator import Evaluator

_WIDE = re.compile(r"\d{4}")


def joined(reader: Evaluator, node: s.String) -> str | Unknown:
    """The value of adjacent strings, of which some are f-strings."""
    parts: list[Any] = []
    for piece in node.pieces:
        prefix, inside = literals.string_parts(piece.text)
        if "f" not in prefix:
            parts.append(literals.string(piece.text))
            continue
        try:
            fields = list(Formatter().parse(inside))
        except ValueError as error:
            raise fault("syntax", f"in this f-string: {error}", reader.span(piece)) from None
        position = piece.start
        for literal, field, spec, conversion in fields:
            parts.append(literals.unescaped(literal, prefix))
            if field is not None:
                start = reader.source.text.index("{" + field, position) + 1
                position = start + len(field)
                parts.append(_field(reader, Span(reader.source, start, position), spec or "", conversion))
    if any(type(part) is Unknown for part in parts):
        return reader.unknown()
    require_bounded(parts, written=node.end - node.start)
    return "".join(parts)


def _field(reader: Evaluator, text: Span, spec: str, conversion: str | None) -> str | Unknown:
    items = parse_items(text)
    if len(items) != 1:
        raise fault("syntax", "expected one expression between the braces", text)
    value = reader.value(items[0])
    if type(value) is Unknown:
        return value
    if "{" in spec or not all(isinstance(leaf, PLAIN) for leaf in leaves(value)):
        if reader.python:
            return reader.lack(f"{{{text.text}}}", text, "is formatted by Python that would have to be run")
        raise fault("unsupported", f"an f-string formats only constants, found {describe(value)}", text)
    if _WIDE.search(spec):
        raise limits.exceeded("the width of this field", 999, text)
    try:
        return format(Formatter().convert_field(value, conversion), spec)
    except (ValueError, TypeError, OverflowError) as error:
        raise fault("bad-argument", f"in this f-string: {error}", text) from None


def comprehension(reader: Evaluator, node: s.Comprehension) -> list[Any]:
    values = macros.iterated(reader, node.values, node.end - node.start)
    results = []
    with reader.scope.nested():
        for value in values:
            macros.assign(reader, node.target, value)
            if node.condition is None or macros.truth(reader.value(node.condition)):
                results.append(reader.value(node.element))
    require_bounded(results)
    return results
