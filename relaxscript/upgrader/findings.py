"""Runs the rules over a file's scripts, its macros and the Python around them."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from relaxscript.diagnostics import Cell, Diagnostic, Edit, Source, Span
from relaxscript.parser.compat.rules import DIALECTS, surveyed
from relaxscript.parser.compat.rules.survey import DROPPED, Surroundings, disjoint
from relaxscript.sources import Script, SourceFile
from relaxscript.sources.aliases import Aliases
from relaxscript.sources.edits import is_editable, spliced
from relaxscript.sources.outline import Statement
from relaxscript.upgrader import host

_ASSIGNMENT = re.compile(r"[\w\s,()]+=(?!=)")
_METADATA = re.compile(r"metadata\s*=\s*[\w.]*load_json\(")


class Findings:
    """The old forms in a file. Nothing is evaluated to find them."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self.scripts = editable_scripts(file)
        pieces: list[tuple[Source, Surroundings]] = [
            (script.source, _surroundings(script.aliases, script.meant_to_fail)) for script in self.scripts
        ]
        self.in_host: list[Diagnostic] = []
        self.imports: list[Statement] = []
        in_macros: set[Statement] = set()
        for statement, aliases in file.host_statements:
            if statement in in_macros or not is_editable(file, statement.source):
                continue
            if decorator := _macro_decorator(statement, aliases):
                pieces.append((statement.excerpt(decorator), _surroundings(aliases)))
                in_macros.update(statement.walk())
            elif _METADATA.match(statement.code) or (
                file.kind == "script" and _ASSIGNMENT.match(statement.code)
            ):
                pieces.append((statement.excerpt(), _surroundings(aliases)))
            else:
                self.imports += [statement] * host.is_import(statement)
                self.in_host += [*host.in_imports(statement), *host.in_code(statement, aliases)]
        self.surveys = surveyed(pieces)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self.in_host + [found for survey in self.surveys for found in survey.found]

    def dropped_by(self, changes: Iterable[Diagnostic]) -> list[Diagnostic]:
        """The warnings about what these changes remove with nothing in its place."""
        warnings = [found for found in self.diagnostics if found.code == DROPPED]
        edits = defaultdict(list)
        for edit in (edit for change in changes for edit in change.fix) if warnings else ():
            edits[edit.span.source.cell].append(edit)
        by_cell = {cell: disjoint(each) for cell, each in edits.items()}
        return [found for found in warnings if _is_replaced(found.span, by_cell.get(found.cell, []))]

    def edited(self, changes: Iterable[Diagnostic]) -> SourceFile:
        """The file after the edits of these diagnostics."""
        by_cell: dict[Cell | None, list[Edit]] = defaultdict(list)
        for change in changes:
            for edit in change.fix:
                by_cell[edit.span.source.cell].append(edit)
        if not by_cell:
            return self.file
        content = spliced(self.file, [edit for edits in by_cell.values() for edit in disjoint(edits)])
        return SourceFile(content, self.file.path)


def editable_scripts(file: SourceFile) -> list[Script]:
    return [script for script in file.scripts if is_editable(file, script.source)]


def _is_replaced(span: Span | None, edits: list[Edit]) -> bool:
    index = bisect_right(edits, span.start, key=lambda edit: edit.span.start) if span else 0
    return bool(span and index and span.end <= edits[index - 1].span.end)


def _surroundings(aliases: Aliases, meant_to_fail: bool = False) -> Surroundings:
    return Surroundings(aliases.namespaces, aliases.paths, meant_to_fail)


def _macro_decorator(statement: Statement, aliases: Aliases) -> Statement | None:
    for decorator in statement.decorators:
        if aliases.builtin(decorator.code[1:].partition("(")[0].strip()) in DIALECTS:
            return decorator
    return None
