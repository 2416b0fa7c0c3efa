"""Applies the edits, and checks that each script that can be read whole is still the same program.

Where a form has no edit, or the edits change a function's meaning, that function is printed again.
"""

from __future__ import annotations

from collections.abc import Iterator

from relaxscript import parser
from relaxscript.compare import difference
from relaxscript.diagnostics import Diagnostic, Edit, Error, fault
from relaxscript.ir import Module
from relaxscript.parser import Analysis
from relaxscript.parser.compat.retired import inexpressible
from relaxscript.parser.compat.rules import metadata
from relaxscript.parser.compat.rules.survey import OBSOLETE, OUTDATED, Survey
from relaxscript.parser.context import Context
from relaxscript.printer import function_in_place
from relaxscript.sources import SourceFile
from relaxscript.testing.round_trip import lost_comment
from relaxscript.upgrader import host
from relaxscript.upgrader.findings import Findings, editable_scripts


class Proof:
    """A *unit* is what is read at once: a whole dump or `.rx` file, or else one script of a file."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        # What the readers refuse has no other meaning than its edit, so the comparison starts after those.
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
                return new, []
            self.after = self._units(new)
            if len(self.after) != len(self.before):
                raise _unproved("it has another number of scripts", changes[0])
            failed = [unit for unit in range(len(self.before)) if not self._holds(unit, changes[0])]
            if not failed:
                return new, changes

    def _changes(self) -> list[Diagnostic]:
        changes = [found for found in self.findings.in_host if found.fix]
        for survey in self.findings.surveys:
            changes += (
                [self.reprints[survey]] if survey in self.reprints else [f for f in survey.found if f.fix]
            )
        if self.findings.file.kind != "script":
            changes += host.missing_imports(changes, self.findings.imports)
        return changes

    def _holds(self, unit: int, change: Diagnostic) -> bool:
        """Whether a unit is proved, or cannot be. If it is not, more of it is printed again."""
        old, new = self.before[unit], self.after[unit]
        if lost := lost_comment(old.source, new.source):
            raise _unproved("it lacks this comment", Diagnostic("", "", lost))
        if old.diagnostics or not (found := new.diagnostics or difference(old.module, new.module)):
            return True
        suspects = [survey for survey in self.surveys[unit] if _differs(survey, old.module, new.module)]
        reason = "printed again, since smaller edits would change its meaning"
        # Kernels go first, since a caller differs whenever its kernel's parameters do.
        for dialect in ("kernel", "relax"):
            group = [survey for survey in suspects if survey.dialect == dialect]
            if sum(self._reprint(unit, s, Diagnostic(OUTDATED, reason, s.span(s.decorator))) for s in group):
                return False
        problem = (
            found[0].message if isinstance(found, list) else f"it has {found.right} in place of {found.left}"
        )
        raise _unproved(problem, next((f for s in suspects for f in s.found), change))

    def _reprint(self, unit: int, survey: Survey, reason: Diagnostic) -> bool:
        """Replace a function with its canonical text, if that is new and loses nothing."""
        if survey in self.reprints or survey.dialect == "module" or not self._stands_alone(unit):
            return False
        module, name = self.before[unit].module, survey.definition.name.text
        if name not in module.functions:
            return False
        # `tir_vars=` can call for a private copy of a kernel, which goes below the function that calls it.
        written = {each.definition.name.text for each in self.surveys[unit] if each.dialect != "module"}
        printed = "".join(edit.text for change in self.reprints.values() for edit in change.fix)
        margin, block = survey.margin(survey.extent), metadata.constants(self.findings.surveys)
        text = function_in_place(module, name, margin, block)
        for copy in [each for each in module.functions if each not in written]:
            if f"cls.{copy}," in text and f"def {copy}(" not in printed:
                text += f"\n\n{margin}{function_in_place(module, copy, margin, block)}"
        self.reprints[survey] = reason._replace(fix=(Edit(survey.extent, text),))
        return True

    def _stands_alone(self, unit: int) -> bool:
        """Printing a script that uses the Python around it would put today's values in place of its names."""
        if self.is_whole or self.before[unit].diagnostics:
            return not self.before[unit].diagnostics
        script = editable_scripts(self.baseline)[unit]
        return not parser.read(Context(script.source, script.aliases.namespaces)).diagnostics

    def problems(self) -> Iterator[Diagnostic]:
        """The errors of the new scripts, and what TVM 0.27 has no way to say."""
        for unit, analysis in enumerate(self.after):
            if not analysis.diagnostics:
                yield from (found._replace(help=None) for found in inexpressible(analysis.module))
            elif self.is_whole or not self.findings.scripts[unit].meant_to_fail:
                yield from (found for found in analysis.diagnostics if found.severity == "error")

    def counts(self) -> tuple[int, int]:
        """The numbers of changed units that were proved, and that were not."""
        pairs = zip(self.before, self.surveys, strict=True)
        read = [
            not old.diagnostics
            for old, surveys in pairs
            if any(s.edits or s in self.reprints for s in surveys)
        ]
        return sum(read), len(read) - sum(read)


def _differs(survey: Survey, old: Module, new: Module) -> bool:
    if survey.dialect == "module" or (name := survey.definition.name.text) not in old.functions:
        return False
    return name not in new.functions or difference(old.functions[name], new.functions[name]) is not None


def _unproved(problem: str, near: Diagnostic) -> Error:
    message = f"the upgraded text is not the same program, so the file was left alone: {problem}"
    return fault(
        "round-trip", message, near.span, help="upgrade this function by hand, and run `upgrade` again"
    )
