"""The Python around the scripts. Its `tvm.script` imports are edited, and other old names are only listed."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from relaxscript.diagnostics import Diagnostic, Edit, Span
from relaxscript.parser.compat import python_api, spellings
from relaxscript.parser.compat.rules.survey import OUTDATED, UNREAD
from relaxscript.sources.aliases import Aliases
from relaxscript.sources.outline import Statement

_IMPORT = re.compile(r"(?:import|from)\s")
_IMPORT_CLAUSE = re.compile(r"(?:^|[;:])\s*+((?:import|from)\s[^;]*)")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+){1,20}|\.struct_info\b|(?<=[(,\s])(\w+)(?==[^=])")
_SCRIPT_MODULE = re.compile(r"tvm\.script\.(?:\w+\.)?tir\b")
_IMPORTED_TIR = re.compile(r"(?<=[\s,(])(?P<alias>as\s++)?tir(?![\w.])(?P<renamed>\s+as\s)?")
_DIALECT_IMPORTS = {"R": "relax", "T": "tirx", "I": "ir"}


def is_import(statement: Statement) -> bool:
    return bool(_IMPORT.match(statement.code))


def in_imports(statement: Statement) -> Iterator[Diagnostic]:
    """The old names in a line's imports, which may follow a `;`, or a header such as `try:`."""
    for clause in _IMPORT_CLAUSE.finditer(statement.code) if "tvm" in statement.code else ():
        if "tvm" in clause[1]:
            yield from _in_import(clause[1], _span(statement, *clause.span(1)))


def _in_import(code: str, place: Span) -> Iterator[Diagnostic]:
    def part(start: int, end: int) -> Span:
        return Span(place.source, place.start + start, place.start + end)

    try:
        tree = ast.parse(code).body[0]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = None
    if not isinstance(tree, ast.Import | ast.ImportFrom):
        message = "this import is not valid Python, so old names in it may be left"
        yield Diagnostic(UNREAD, message, place, severity="warning")
        return
    package = f"{tree.module}." if isinstance(tree, ast.ImportFrom) else ""
    for found in _SCRIPT_MODULE.finditer(code):
        yield _respelled(part(*found.span()), spellings.module_path(found[0]))
    for name in dict.fromkeys(each.name for each in tree.names):
        if name == "tir" and _SCRIPT_MODULE.fullmatch(package + name):
            for found in _IMPORTED_TIR.finditer(code):
                if not found["alias"]:
                    span = part(found.start(), found.start() + len("tir"))
                    yield _respelled(span, "tirx" if found["renamed"] else "tirx as tir")
        elif advice := python_api.advice(package + name):
            yield Diagnostic(OUTDATED, advice, place)


def in_code(statement: Statement, aliases: Aliases) -> Iterator[Diagnostic]:
    for line in (*statement.decorators, statement):
        code = _IMPORT_CLAUSE.sub(lambda clause: " " * len(clause[0]), line.code)
        for found in _NAME.finditer(code):
            if advice := _keyword_advice(found[1]) if found[1] else _name_advice(found[0], aliases):
                yield Diagnostic(OUTDATED, advice, _span(line, *found.span()))


def _keyword_advice(word: str) -> str | None:
    if word in spellings.DROPPED_KEYWORDS:
        return f"`{word}=` is gone"
    return (
        f"`{word}=` is now `{spellings.KEYWORDS[word]}=`"
        if "sinfo" in word and word in spellings.KEYWORDS
        else None
    )


def _name_advice(text: str, aliases: Aliases) -> str | None:
    root, _, members = text.partition(".")
    path = f"{aliases.paths.get(root, root)}.{members}"
    if path.startswith("tvm.script."):
        name = spellings.qualified(text, aliases.namespaces)
        if name in spellings.RENAMED:
            return f"`{name}` is now `{spellings.RENAMED[name]}`"
        if name == "T.alloc_buffer" and path.startswith("tvm.script.tir."):
            return "in a kernel with blocks, `T.alloc_buffer` is now `T.sblock_alloc_buffer`"
        return f"`{text}` is now `{new}`" if (new := spellings.module_path(text)) != text else None
    old = next((member for member in members.split(".") if member in spellings.MEMBERS), None)
    return python_api.advice(path) or (old and f"`.{old}` is now `.{spellings.MEMBERS[old]}`")


def missing_imports(
    changes: list[Diagnostic], imports: list[Statement], used: set[str]
) -> Iterator[Diagnostic]:
    """Add the import of a dialect that only the edits use.

    A fragment without any of TVM's imports gets none.
    """
    first = next(
        (each for each in imports if "tvm" in each.code and each.parent and not each.parent.parent), None
    )
    if first is None:
        return
    bound = used | {word for each in imports for word in re.findall(r"\w+|\*", each.code)}
    written = {root for c in changes for edit in c.fix for root in re.findall(r"\b([RTI])\.\w", edit.text)}
    for root in sorted(written - bound if "*" not in bound else ()):
        line = f"from tvm.script import {_DIALECT_IMPORTS[root]} as {root}"
        end = first.source.text.index("\n", first.end)
        edit = Edit(Span(first.source, end, end), f"\n{' ' * first.indent}{line}")
        yield Diagnostic(OUTDATED, f"the upgraded scripts need `{line}`", edit.span, fix=(edit,))


def _span(statement: Statement, start: int, end: int) -> Span:
    return Span(statement.source, statement.start + start, statement.start + end)


def _respelled(span: Span, text: str) -> Diagnostic:
    return Diagnostic(OUTDATED, f"`{span.text}` is now `{text}`", span, fix=(Edit(span, text),))
