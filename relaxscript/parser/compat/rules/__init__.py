"""The upgrade rules: each finds a form that TVM 0.27 no longer reads, and reports it with an edit.

Rules use only the syntax tree, so they also work on templates and macros, which cannot be evaluated. They
share the tables of old spellings with the parser.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from relaxscript.diagnostics import Diagnostic, Source
from relaxscript.parser.compat import spellings
from relaxscript.parser.compat.rules import kernels, metadata, names, relax, scalar_arguments, year_2022
from relaxscript.parser.compat.rules.survey import (
    DROPPED,
    OBSOLETE,
    Dialect,
    NeedsOffsets,
    Surroundings,
    Survey,
)
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.lalr import parse_file

__all__ = ["DIALECTS", "Surroundings", "dropped_in", "surveyed", "with_todays_spelling"]

DIALECTS: dict[str, Dialect] = {
    "R.function": "relax", "R.macro": "relax",
    "T.prim_func": "kernel", "T.macro": "kernel", "T.inline": "kernel",
}  # fmt: skip


def surveyed(pieces: Sequence[tuple[Source, Surroundings]]) -> list[Survey]:
    """The findings in the scripts, macros and statements of one file, by function."""
    # Most files have no old form, which a faster parse with shared phrase nodes can show. Only if one is
    # found is the file parsed again, since edits need the true offset of every node.
    try:
        return _surveyed(pieces, shared=True)
    except NeedsOffsets:
        return _surveyed(pieces, shared=False)


def _surveyed(pieces: Sequence[tuple[Source, Surroundings]], shared: bool) -> list[Survey]:
    groups: list[tuple[list[s.Statement], list[Survey]]] = []
    for source, around in pieces:
        statements, _ = parse_file(source, [], with_phrases=shared, shared=shared)
        groups.append((statements, []))
        for dialect, nodes in _split(around, statements):
            groups[-1][1].append(survey := Survey(source, around, dialect, nodes, shared))
            _check_alone(survey)
    surveys = [survey for _, group in groups for survey in group]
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


def _check_alone(survey: Survey) -> None:
    names.check(survey)
    if survey.dialect == "relax":
        relax.check(survey)
        year_2022.check(survey)


def dropped_in(source: Source) -> list[Diagnostic]:
    """A warning for each thing that the parser ignores, and that the canonical text therefore lacks."""
    if not any(word in source.script for word in spellings.SEPARATOR_KEYWORDS):
        return []
    surveys = surveyed([(source, Surroundings())])
    return [found for survey in surveys for found in survey.found if found.code == DROPPED]


def with_todays_spelling(errors: list[Diagnostic], source: Source, around: Surroundings) -> list[Diagnostic]:
    """The parser's errors, with today's spelling added to each that is due to an obsolete form."""
    if errors[0].code in ("encoding", "limit", "merge-conflict"):
        return errors
    obsolete: dict[int, list[Diagnostic]] = defaultdict(list)
    for survey in surveyed([(source, around)]):
        for found in survey.found:
            for line in range(found.line, found.end_line + 1) if found.code == OBSOLETE else ():
                obsolete[line].append(found)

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


def _split(
    around: Surroundings, statements: list[s.Statement]
) -> Iterator[tuple[Dialect, list[s.Statement]]]:
    others: list[s.Statement] = []
    for node in statements:
        if isinstance(node, s.Class):
            others += node.decorators
            yield from _split(around, node.body)
        elif not isinstance(node, s.Definition):
            others.append(node)
        elif node.decorators:
            name = s.called_name(node.decorators[0].value) or ""
            if dialect := DIALECTS.get(spellings.qualified(name, around.namespaces) or ""):
                yield dialect, [node]
    if others:
        yield "module", others
