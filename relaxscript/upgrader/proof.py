"""Applies the edits, and checks that each script that can be read in full is still the same program.

If an old form has no edit, or the edits would change a function's meaning, that function is replaced by its
canonical text instead.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from relaxscript import parser
from relaxscript.compare import difference
from relaxscript.diagnostics import Diagnostic, Edit, Error, Span, fault
from relaxscript.ir import Constant, Module
from relaxscript.parser import Analysis
from relaxscript.parser.compat.retired import inexpressible
from relaxscript.parser.compat.rules import metadata
from relaxscript.parser.compat.rules.survey import OBSOLETE, OUTDATED, Survey
from relaxscript.parser.context import Context
from relaxscript.printer import function_in_place
from relaxscript.sources import Script, SourceFile
from relaxscript.testing.round_trip import lost_comment
from relaxscript.upgrader import host
from relaxscript.upgrader.findings import Findings, editable_scripts

_UNPROVED = "this was left alone, since its upgrade would have {}"


class Proof:
    """The upgrade of one file.

    A unit is what is parsed at once: a whole dump or `.rx` file, or else one script.
    """

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        # Obsolete forms cannot be parsed, so their edits are trusted, and the comparison starts after them.
        self.baseline = findings.edited(found for found in findings.diagnostics if found.code == OBSOLETE)
        self.is_whole = self.baseline.whole is not None
        self.before = self.after = self._units(self.baseline)
        if self.is_whole and any(
            found.code in ("syntax", "encoding") for found in self.before[0].diagnostics
        ):
            raise Error(
                findings.file.whole.diagnostics if findings.file.whole else self.before[0].diagnostics
            )
        by_source = {script.source: 0 if self.is_whole else i for i, script in enumerate(findings.scripts)}
        self.surveys: list[list[Survey]] = [[] for _ in self.before]
        for survey in findings.surveys:
            if survey.source in by_source:
                self.surveys[by_source[survey.source]].append(survey)
        self.reprints: dict[Survey, Diagnostic] = {}
        # The reason for each unit that failed its proof. Such a unit is left unchanged, and the others are
        # upgraded.
        self.held_back: dict[int, str] = {}
        self._unprinted: dict[int, list[str] | None] = {}

    def _units(self, file: SourceFile) -> list[Analysis]:
        if self.is_whole:
            return [file.whole or parser.read(Context(file.source))]
        return [script.analyse() for script in editable_scripts(file)]

    def upgraded(self) -> tuple[SourceFile, list[Diagnostic]]:
        """The new file, and the changes that made it."""
        for unit, surveys in enumerate(self.surveys):
            for survey in surveys:
                if reason := next((f for f in survey.found if f.code == OUTDATED and not f.fix), None):
                    self._reprint(unit, survey, reason)
        while True:
            changes = self._changes()
            new = self.findings.edited(changes)
            if new is self.findings.file:
                self.after = self.before if self.baseline is new else self._units(new)
                return new, []
            self.after = self._units(new)
            if len(self.after) != len(self.before):
                raise fault("round-trip", _UNPROVED.format("another number of scripts"), changes[0].span)
            failed = [unit for unit in range(len(self.before)) if not self._holds(unit)]
            if not failed:
                return new, changes

    def _changes(self) -> list[Diagnostic]:
        changes = [found for found in self.findings.in_host if found.fix]
        held_back = {survey for unit in self.held_back for survey in self.surveys[unit]}
        for survey in self.findings.surveys:
            if survey not in held_back:
                own = [self.reprints[survey]] if survey in self.reprints else survey.found
                changes += [found for found in own if found.fix]
        if self.findings.file.kind != "script":
            used = {
                token.text.partition(".")[0] for survey in self.findings.surveys for token in survey.names
            }
            changes += host.missing_imports(changes, self.findings.imports, used)
        return changes

    def _holds(self, unit: int) -> bool:
        """Whether a unit needs no further attempt.

        If it does, mark more functions to reprint, or hold the unit back.
        """
        old, new = self.before[unit], self.after[unit]
        if unit in self.held_back or (problem := _problem(old, new)) is None:
            return True
        suspects = [survey for survey in self.surveys[unit] if _differs(survey, old.module, new.module)]
        # Kernels go first, since a caller differs whenever its kernel's parameters do.
        for dialect in ("kernel", "relax"):
            if sum(self._reprint(unit, survey) for survey in suspects if survey.dialect == dialect):
                return False
        if self.is_whole:
            place = suspects[0].span(suspects[0].definition.name) if suspects else None
            raise fault("round-trip", _UNPROVED.format(problem), place)
        self.held_back[unit] = problem
        return False

    def _reprint(self, unit: int, survey: Survey, reason: Diagnostic | None = None) -> bool:
        """Replace a function with its canonical text, if that is new and loses nothing."""
        if survey in self.reprints or survey.dialect == "module" or (copies := self._copies(unit)) is None:
            return False
        module, name = self.before[unit].module, survey.definition.name.text
        if name not in module.functions:
            return False
        margin, block = survey.margin(survey.extent), self._constants
        text = function_in_place(module, name, margin, block)
        # A copy of a kernel goes below the first function that calls it.
        for copy in [each for each in copies if f"cls.{each}," in text]:
            text += f"\n\n{margin}{function_in_place(module, copy, margin, block)}"
            copies.remove(copy)
        if reason is None:
            message = "this function is printed again, since smaller edits would change its meaning"
            reason = Diagnostic(OUTDATED, message, survey.span(survey.definition.name))
        self.reprints[survey] = reason._replace(fix=(Edit(survey.extent, text),))
        return True

    @cached_property
    def _constants(self) -> list[Constant]:
        return metadata.constants(self.findings.surveys)

    @cached_property
    def _baseline_scripts(self) -> list[Script]:
        return editable_scripts(self.baseline)

    def _copies(self, unit: int) -> list[str] | None:
        """The private copies of kernels that `tir_vars=` calls for and that are not printed yet.

        None if the unit cannot be printed again at all.
        """
        if unit not in self._unprinted:
            written = {each.definition.name.text for each in self.surveys[unit] if each.dialect != "module"}
            copies = [name for name in self.before[unit].module.functions if name not in written]
            self._unprinted[unit] = copies if self._stands_alone(unit) else None
        return self._unprinted[unit]

    def _stands_alone(self, unit: int) -> bool:
        """Whether a unit uses no value from the Python around it, which reprinting would replace by a
        literal.
        """
        if self.is_whole or not _is_whole(self.before[unit]):
            return _is_whole(self.before[unit])
        script = self._baseline_scripts[unit]
        return _is_whole(parser.read(Context(script.source, script.aliases.namespaces)))

    def problems(self) -> Iterator[Diagnostic]:
        """The errors of the new scripts, and what TVM 0.27 has no way to say."""
        for unit, analysis in enumerate(self.after):
            if unit in self.held_back:
                yield Diagnostic("round-trip", _UNPROVED.format(self.held_back[unit]), _start(analysis))
            elif _is_whole(analysis):
                yield from (
                    found._replace(help=None, severity="error") for found in inexpressible(analysis.module)
                )
            elif self.is_whole or not self.findings.scripts[unit].meant_to_fail:
                yield from (found for found in analysis.diagnostics if found.severity == "error")
                yield from _template_warnings(self.before[unit], analysis)

    def counts(self) -> tuple[int, int]:
        """The numbers of changed units that were proved, and that were not."""
        read = [
            _is_whole(self.before[unit])
            for unit, surveys in enumerate(self.surveys)
            if unit not in self.held_back and any(each.edits or each in self.reprints for each in surveys)
        ]
        return sum(read), len(read) - sum(read)


def _differs(survey: Survey, old: Module, new: Module) -> bool:
    if survey.dialect == "module" or (name := survey.definition.name.text) not in old.functions:
        return False
    return name not in new.functions or difference(old.functions[name], new.functions[name]) is not None


def _problem(old: Analysis, new: Analysis) -> str | None:
    """What the new text has that makes it another script, as far as the old one can be read."""
    if lost := lost_comment(old.source, new.source):
        return f"no comment `{lost.text}`"
    if not _is_whole(old):
        return None
    if not _is_whole(new):
        return f"an error: {new.diagnostics[0].message}" if new.diagnostics else "a name that is unknown"
    found = difference(old.module, new.module)
    return found and f"{found.right} in place of {found.left}"


def _template_warnings(old: Analysis, new: Analysis) -> Iterator[Diagnostic]:
    """Warn if a template changed meaning. Its unknown values are placeholders, so this is not certain."""
    changed = old.source.script != new.source.script and not (old.diagnostics or new.diagnostics)
    if changed and (found := difference(old.module, new.module)):
        message = "as far as this template can be read, its upgrade changed what this statement means"
        yield Diagnostic("not-proved", message, found.right_span or _start(new), severity="warning")


def _start(analysis: Analysis) -> Span:
    return Span(analysis.source, analysis.source.start, analysis.source.start)


def _is_whole(analysis: Analysis) -> bool:
    return not analysis.diagnostics and not analysis.missing
