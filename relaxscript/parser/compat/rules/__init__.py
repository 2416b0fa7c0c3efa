"""Finds the forms that TVM 0.27 no longer reads, each as a diagnostic that carries its edit.

The rules stand on the syntax tree alone, so they also serve templates and macros, which cannot be evaluated.
They take the old spellings from the tables that the readers use.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from relaxscript.diagnostics import Diagnostic, Source
from relaxscript.parser.compat import spellings
from relaxscript.parser.compat.rules import kernels, metadata, names, relax, scalar_arguments, year_2022
from relaxscript.parser.compat.rules.survey import OBSOLETE, Dialect, Surroundings, Survey
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.lalr import parse_file

__all__ = ["DIALECTS", "Surroundings", "surveyed", "with_todays_spelling"]

DIALECTS: dict[str, Dialect] = {
    "R.function": "relax", "R.macro": "relax",
    "T.prim_func": "kernel", "T.macro": "kernel", "T.inline": "kernel",
}  # fmt: skip


def surveyed(pieces: Iterable[tuple[Source, Surroundings]]) -> list[Survey]:
    """The findings in the scripts, macros and statements of one file, by function."""
    groups = []
    for source, around in pieces:
        statements, _ = parse_file(source, [], with_phrases=False)
        groups.append((statements, list(_split(source, around, statements))))
    surveys = [survey for _, group in groups for survey in group]
    for survey in surveys:
        names.check(survey)
        if survey.dialect == "relax":
            relax.check(survey)
            year_2022.check(survey)
    kernels.check([survey for survey in surveys if survey.dialect == "kernel"])
    for statements, group in groups:
        functions = {each.definition.name.text: each for each in group if each.dialect != "module"}
        relax.check_purity(functions)
        scalar_arguments.check(functions)
        for node in statements:
            if isinstance(node, s.Class):
                year_2022.check_function_names(node.name.text, functions)
    metadata.check(surveys)
    return surveys


def with_todays_spelling(errors: list[Diagnostic], source: Source, around: Surroundings) -> list[Diagnostic]:
    """The readers' errors. One that is due to an obsolete form says how that is written today."""
    if errors[0].code in ("encoding", "limit", "merge-conflict"):
        return errors
    obsolete: dict[int, list[Diagnostic]] = defaultdict(list)
    for survey in surveyed([(source, around)]):
        for found in survey.found:
            if found.code == OBSOLETE:
                obsolete[found.line].append(found)

    def explained(error: Diagnostic) -> Diagnostic:
        lines = range(error.line, error.end_line + 1)
        causes = [found for line in lines for found in obsolete.get(line, ()) if _overlap(found, error)]
        if not causes:
            return error
        advice = [*dict.fromkeys(found.message for found in causes)]
        advice += ["`relaxscript upgrade` mends this"] * all(found.fix for found in causes)
        return error._replace(help="; ".join(advice))

    return list(map(explained, errors))


def _overlap(a: Diagnostic, b: Diagnostic) -> bool:
    return bool(a.span and b.span and a.span.start < b.span.end and b.span.start < a.span.end)


def _split(source: Source, around: Surroundings, statements: list[s.Statement]) -> Iterator[Survey]:
    others: list[s.Statement] = []
    for node in statements:
        if isinstance(node, s.Class):
            others += node.decorators
            yield from _split(source, around, node.body)
        elif not isinstance(node, s.Definition):
            others.append(node)
        elif node.decorators:
            value = node.decorators[0].value
            name = s.dotted_name(value.callee if type(value) is s.Call else value) or ""
            if dialect := DIALECTS.get(spellings.qualified(name, around.namespaces) or ""):
                yield Survey(source, around, dialect, [node])
    if others:
        yield Survey(source, around, "module", others)
