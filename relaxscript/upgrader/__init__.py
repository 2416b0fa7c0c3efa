"""Upgrades the scripts of a file to TVM 0.27, with the smallest edits, and proves that they mean the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from relaxscript.diagnostics import Diagnostic, Error, fault, whole_file
from relaxscript.ir import abridging
from relaxscript.parser.compat.rules.survey import DROPPED
from relaxscript.sources import SourceFile
from relaxscript.upgrader.findings import Findings
from relaxscript.upgrader.proof import Proof
from relaxscript.upgrader.source_map import moved_back

__all__ = ["Upgrade", "upgrade", "upgrade_file"]


class Upgrade(NamedTuple):
    # The upgraded file. It is the very file that was given if nothing had to change.
    file: SourceFile
    # What changed, each with its place in the old file and its edits as `fix`.
    changes: list[Diagnostic]
    # What is left for a person to mend, with its place in the new file.
    left: list[Diagnostic]
    # How many changed scripts were proved to be the same program, and how many could not be read whole.
    proved: int = 0
    unproved: int = 0
    # A warning for each thing that was removed with nothing in its place, located in the old file.
    dropped: Sequence[Diagnostic] = ()

    @property
    def text(self) -> str:
        return abridging.whole(self.file.text)

    @property
    def left_in_old_file(self) -> list[Diagnostic]:
        """`left`, located in the old file, for use when the new one is not written."""
        return moved_back(self.left, [edit for change in self.changes for edit in change.fix])


def upgrade(text: str | bytes, filename: str = "script.rx") -> Upgrade:
    """Upgrade the content of a file. Its name says whether it is a script, Python, a notebook or Markdown."""
    return upgrade_file(SourceFile(text, filename))


def upgrade_file(file: SourceFile) -> Upgrade:
    """Raises `Error` if the file cannot be searched, or if a script that can be read fails its proof."""
    if errors := [found for found in file.diagnostics if found.severity == "error"]:
        raise Error(errors)
    if file.is_log and file.scripts:
        raise fault(
            "unwritable-file", "this is the output of a program, which is never edited", whole_file(file.path)
        )
    findings = Findings(file)
    proof = Proof(findings)
    new, changes = proof.upgraded()
    left = [each for each in (findings if new is file else Findings(new)).diagnostics if each.code != DROPPED]
    # The rules and the parser may report the same fault at different columns, so compare by line.
    listed = {(found.cell, found.line) for found in left}
    for found in proof.problems():
        lines = range(found.line, found.end_line + 1)
        if found.code == "round-trip" or listed.isdisjoint((found.cell, line) for line in lines):
            left.append(found)
    left += file.diagnostics
    return Upgrade(new, changes, sorted(left, key=_place), *proof.counts(), findings.dropped_by(changes))


def _place(found: Diagnostic) -> tuple[int, int, int]:
    return found.cell.number if found.cell else 0, found.line, found.column
