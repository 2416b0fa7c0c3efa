"""What `relaxscript check` and the pytest plugin do with a file."""

from collections import Counter
from typing import Any, NamedTuple

from relaxscript.analysis import proofs
from relaxscript.bug_reports import unexpected
from relaxscript.diagnostics import Diagnostic, Error
from relaxscript.parser import Analysis
from relaxscript.sources import Script, SourceFile
from relaxscript.testing.round_trip import proven_text


class Checked(NamedTuple):
    diagnostics: list[Diagnostic]
    # How many scripts were "checked", and how many were left alone as "meant to fail".
    scripts: Counter[str]


def check_file(file: SourceFile, name: str | None = None, **options: Any) -> Checked:
    """Check each script of a file but those that are meant to fail, or else the one that is named.

    The options are those of `rx.check`.
    """
    if name is not None:
        return Checked(check_script(file.pick(name), **options), Counter(checked=1))
    may_skip = file.kind == "python" and any(script.meant_to_fail for script in file.scripts)
    if not may_skip and file.whole:
        return Checked(_check(file.whole, options), Counter(checked=1))
    found, counts = list(file.diagnostics), Counter[str]()
    for script in file.scripts:
        counts["meant to fail" if script.meant_to_fail else "checked"] += 1
        if not script.meant_to_fail:
            found += check_script(script, **options)
    return Checked(found, counts)


def in_passing(diagnostic: Diagnostic) -> Diagnostic:
    """A diagnostic of a file that the user did not name. Such a file may well be in another language."""
    return diagnostic._replace(severity="warning") if diagnostic.code == "other-language" else diagnostic


def check_script(script: Script, **options: Any) -> list[Diagnostic]:
    try:
        return _check(script.analyse(), options)
    except Exception as error:  # Our own bug must not hide the script's neighbours.
        return [unexpected(error)._replace(span=script.span)]


def _check(analysis: Analysis, options: dict[str, Any]) -> list[Diagnostic]:
    if analysis.diagnostics:
        return analysis.diagnostics
    try:
        proven_text(analysis.module, analysis.source)
    except Error as error:
        return error.diagnostics
    return proofs.check(analysis.module, **options)
