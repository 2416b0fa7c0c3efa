"""Chooses, among the changes that `upgrade` would make, those that `fmt` may make."""

import re
from contextlib import suppress

from relaxscript.diagnostics import Diagnostic, Edit, Error
from relaxscript.formatter.lines import overlaps, protected
from relaxscript.parser import Analysis
from relaxscript.parser.compat.rules.survey import OUTDATED
from relaxscript.sources import SourceFile
from relaxscript.testing.round_trip import prove
from relaxscript.upgrader.findings import Findings
from relaxscript.upgrader.proof import Proof

_DUMP_HEADER = re.compile(r"^# from tvm\.script import ", re.MULTILINE)
_ASSIGNED = re.compile(r"^[ \t]*(\w+)[ \t]*=", re.MULTILINE)
_WORD = re.compile(r"\w+")


def respelled(file: SourceFile, analysis: Analysis) -> tuple[Analysis, list[Diagnostic]]:
    """The script in today's spelling, and a warning for each old spelling that had to stay."""
    findings = Findings(file)
    proof = Proof(findings)
    new, changes = proof.upgraded()
    text = analysis.source.text
    kept = protected(text) if changes else []
    reasons = {
        id(change): "it was left alone because of a `# fmt:` comment"
        for change in changes
        if any(overlaps(kept, span.start, span.end) for span, _ in change.fix)
    }
    for reprint in proof.reprints.values():
        if _loses_work(reprint.fix[0], text):
            reasons[id(reprint)] = "`relaxscript upgrade` mends it by printing the whole function again"
    reprinted = {id(found) for survey in proof.reprints for found in survey.found}
    by_hand = [
        found._replace(severity="warning")
        for found in findings.diagnostics
        if found.code == OUTDATED and not found.fix and id(found) not in reprinted
    ]
    if not reasons:
        return new.load(), by_hand + findings.dropped_by(changes)
    made = [change for change in changes if id(change) not in reasons]
    allowed = findings.edited(made)
    with suppress(Error):
        analysis = prove(allowed.source.text, "respelled text", analysis.module, analysis.source)
        changes = [change for change in changes if id(change) in reasons]
        by_hand += findings.dropped_by(made)
    # If the proof failed, the other changes depend on those that were held back, and none is made.
    otherwise = "it can change only together with the spellings that were left alone"
    return analysis, by_hand + [
        change._replace(severity="warning", help=reasons.get(id(change), otherwise), fix=())
        for change in changes
    ]


def _loses_work(reprint: Edit, text: str) -> bool:
    """Whether printing a function again would lose something that its author chose, such as a named value."""
    lost = set(_WORD.findall(reprint.span.text)).difference(_WORD.findall(reprint.text), ("_", "cls"))
    return not _DUMP_HEADER.search(text) or not lost.isdisjoint(_ASSIGNED.findall(text))
