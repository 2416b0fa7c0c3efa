"""What `relaxscript check` and the pytest plugin do with a file."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from relaxscript.analysis import proofs
from relaxscript.bug_reports import unexpected
from relaxscript.diagnostics import Diagnostic, Error
from relaxscript.parser import Analysis
from relaxscript.sources import Script, SourceFile
from relaxscript.testing.round_trip import proven_abridged_text


class Checked(NamedTuple):
    diagnostics: list[Diagnostic]
    # How many scripts were "checked", how many of those only "in part", and how many were "meant to fail".
    scripts: Counter[str]


def check_file(file: SourceFile, name: str | None = None, **options: Any) -> Checked:
    """Check each script of a file but those that are meant to fail, or else the one that is named.

    The options are those of `rx.check`.
    """
    if name is not None:
        return check_script(file.pick(name), file.values, **options)
    may_skip = file.kind == "python" and any(script.meant_to_fail for script in file.scripts)
    if not may_skip and file.whole:
        return Checked(_check(file.whole, options, round_trip=True), Counter(checked=1))
    found, counts = list(file.diagnostics), Counter[str]()
    for script in file.scripts:
        if script.meant_to_fail:
            counts["meant to fail"] += 1
        else:
            checked = check_script(script, file.values, **options)
            found += checked.diagnostics
            counts += checked.scripts
    return Checked(found, counts)


def in_passing(diagnostic: Diagnostic) -> Diagnostic:
    """Downgrade a diagnostic for a file that was only found in a folder, and may be in another language."""
    return diagnostic._replace(severity="warning") if diagnostic.code == "other-language" else diagnostic


def check_script(script: Script, values: Mapping[str, Any] | None = None, **options: Any) -> Checked:
    try:
        analysis = script.analyse(values=values)
        counts = Counter({"checked": 1, "in part": int(bool(analysis.missing))})
        return Checked(_check(analysis, options, round_trip=False), counts)
    except Exception as error:  # Our own bug must not hide the script's neighbours.
        return Checked([unexpected(error)._replace(span=script.span)], Counter(checked=1))


def _check(analysis: Analysis, options: dict[str, Any], round_trip: bool) -> list[Diagnostic]:
    """Check one script. The round trip is tested only if its canonical text could replace the file."""
    if analysis.diagnostics:
        from relaxscript.parser.compat.rules import Surroundings, with_todays_spelling

        return with_todays_spelling(analysis.diagnostics, analysis.source, Surroundings())
    explains = analysis.missing and options.get("verbose")
    notes = [analysis.known_in_part()._replace(severity="note")] if explains else []
    try:
        if round_trip:
            proven_abridged_text(analysis.module, analysis.source)
    except Error as error:
        return error.diagnostics
    return notes + proofs.check(analysis.provable, **options)
