"""`relaxscript upgrade`."""

import sys
from functools import partial
from typing import NamedTuple

import click

from relaxscript.cli import batch, files, rewriting
from relaxscript.cli.options import paths_argument
from relaxscript.cli.render import report, terminal
from relaxscript.diagnostics import Diagnostic, fault
from relaxscript.messages import count
from relaxscript.sources.folders import HOST_SUFFIXES
from relaxscript.testing.checking import in_passing
from relaxscript.upgrader import upgrade_file


class _Upgraded(NamedTuple):
    # None if there is nothing to change or to print, in which case the file need not even be text.
    rewritten: rewriting.Rewritten | None
    left: list[Diagnostic]
    proved: int
    unproved: int


@click.command("upgrade")
@paths_argument()
@rewriting.options
def command(paths: tuple[str, ...], write: bool, check: bool, diff: bool) -> int:
    """Make the smallest edits that TVM 0.27 needs, and list what must be mended by hand.

    It edits scripts, their macros and the tvm.script imports, in .rx files, Python, notebooks and Markdown.
    A script that can be read whole is first proved to stay the same program. Without an option, the new
    text is printed. A folder means the .rx, .py and .ipynb files under it, and - is stdin.
    """
    rewriter = rewriting.Rewriter(paths, "upgrade", "upgraded", write, check, diff)
    found, named = files.expand(paths, *HOST_SUFFIXES), set(paths)
    left = proved = unproved = 0
    job = partial(_upgrade, write=write, prints=not rewriter.in_place)
    for path, result, errors in batch.outcomes(job, found, "Upgrading"):
        errors = errors if path in named else [*map(in_passing, errors)]
        if not rewriter.take(path, result.rewritten if result else None, errors) or not result:
            continue
        if result.rewritten and not rewriter.in_place:
            terminal.emit(result.rewritten.new)
        terminal.show(([str(each)] for each in result.left), sys.stderr)
        left += sum(each.severity == "error" for each in result.left)
        proved, unproved = proved + result.proved, unproved + result.unproved
    status = rewriter.finish()
    if rewriter.in_place and proved + unproved:
        others = f"; {unproved:,} could not be read whole, and rest on the rules alone" * bool(unproved)
        terminal.note(f"{count(proved, 'script')} proved to be the same program{others}.")
    if left:
        terminal.note(f"{count(left, 'place')} left to mend by hand.")
    return max(status, report.FINDINGS if left else report.CLEAN)


def _upgrade(path: str, write: bool, prints: bool) -> _Upgraded:
    file, name = files.source_file(path)
    if name is not None:
        hint = f"its scripts share their imports and macros, so pass {file.path}"
        raise fault("unknown-script", "`upgrade` takes whole files", help=hint)
    upgrade = upgrade_file(file)
    rewritten = None
    if upgrade.changes or prints:
        rewritten = rewriting.Rewritten(file.text, upgrade.file.text, file.encoding)
    left = [*upgrade.dropped, *(upgrade.left if write else upgrade.left_in_old_file)]
    return _Upgraded(rewritten, left, upgrade.proved, upgrade.unproved)
