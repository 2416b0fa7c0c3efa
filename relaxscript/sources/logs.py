"""Finds dumps in a program's output: a log, or what a notebook's cell printed."""

import re

from relaxscript.diagnostics import Source, Span
from relaxscript.sources.outline import new_root
from relaxscript.sources.python import Finder

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_DECORATOR = re.compile(r"@[\w.]*\b(?:ir_module|prim_func|function)\b(?:\(.*\))?[ \t]*(?:#.*)?$")
_DEFINITION = re.compile(r"(?:def|class) \w")
# What TVM prints above a definition.
_HEADER = re.compile(r"\s*(?:$|#|\w+ = (?:TypeVar|T\.\w+)\(|(?:from|import) (?:tvm|typing)\b)")
_METADATA = re.compile(r"metadata = [\w.]*load_json\(")


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def search(finder: Finder, log: Source) -> None:
    """A dump may start in the middle of a line, or have a margin, such as a time, before each line."""
    lines, starts = log.lines, log.line_starts
    blanked, dumps = list(lines), []
    index = earliest = 0
    while index < len(lines) - 1:
        decorator = "@" in lines[index] and _DECORATOR.match(lines[index], lines[index].rfind("@"))
        margin = _margin(lines[index + 1], decorator.start()) if decorator else None
        if not decorator or margin is None:
            index += 1
            continue
        first, stop = _header_start(lines, index, earliest, margin), _end(lines, index, margin)
        for number in range(first, stop):
            blanked[number] = lines[number][margin:].rjust(len(lines[number]))
        if margin < decorator.start():
            # Trailing blanks keep the offsets of the later lines, and move the decorator to the margin.
            blanked[index] = decorator[0].ljust(len(lines[index]))
        dumps.append((first, stop, margin))
        index = earliest = stop
    source = Source("\n".join(blanked), log.path, log.cell, log.shown)
    for first, stop, margin in dumps:
        finder.search(new_root(source), source, starts[first], starts[stop])
        if stop + 1 < len(lines) and lines[stop + 1][margin:].startswith(" " * 8):
            finder.report_interruption(Span(source, starts[stop], starts[stop + 1] - 1))


def _margin(next_line: str, column: int) -> int | None:
    """The column at which a decorator's definition starts. None if no definition follows."""
    return next((margin for margin in (column, 0) if _DEFINITION.match(next_line, margin)), None)


def _header_start(lines: list[str], index: int, earliest: int, margin: int) -> int:
    first = index
    while first > earliest and _HEADER.match(lines[first - 1][margin:]):
        first -= 1
    if first > earliest and lines[first - 1].endswith('""")'):
        above = range(first - 1, earliest - 1, -1)
        return next((number for number in above if _METADATA.match(lines[number], margin)), first)
    return first


def _end(lines: list[str], index: int, margin: int) -> int:
    """The index of the line after the definition whose decorator is on the line `index`."""
    shape, stop = _shape(lines[index + 1][:margin]), index + 2
    for number in range(stop, len(lines) - 1):
        before, code = lines[number][:margin], lines[number][margin:]
        if not shape.startswith(_shape(before)) or (code and code[0] not in " \t)"):
            break
        if code.strip():
            stop = number + 1
    return stop


def _shape(margin: str) -> str:
    """A pattern that is equal for the margins of all lines of one dump."""
    return re.sub(r"\d", "0", margin)
