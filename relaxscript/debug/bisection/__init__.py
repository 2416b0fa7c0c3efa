"""Finds the pass that broke a program, from the compiler's dumps.

`dumps` lists the files, and `stages` groups them into the stages of each compile. `search` chooses the order
in which `judges` run the stages. `replay` tests kernels on recorded calls, `constants` makes up the constants
that dumps omit, and `findings` words the result.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from relaxscript.debug.bisection import findings
from relaxscript.debug.bisection.dumps import Dump, list_dumps
from relaxscript.debug.bisection.findings import Blame, StageResult
from relaxscript.debug.bisection.search import StageSearch
from relaxscript.debug.bisection.stages import Stage, compiles
from relaxscript.diagnostics import Diagnostic, fault
from relaxscript.interpreter.inputs.array_files import PathLike

__all__ = ["Bisection", "Blame", "StageResult", "bisect"]


class Bisection(NamedTuple):
    # The first stage that goes wrong. With `every`, also each that adds a fault of its own.
    blames: list[Blame]
    stages: list[StageResult]
    # Each blame with its details, and then warnings for what could not be judged, and notes.
    diagnostics: list[Diagnostic]

    @property
    def blame(self) -> Blame | None:
        return next(iter(self.blames), None)

    @property
    def outcome(self) -> Literal["agree", "differ", "unproved"]:
        """The verdict.

        It covers only the stages before `MakePackedAPI`, since later ones cannot be run in full.
        """
        gaps = [d for d in self.diagnostics if d.severity == "warning" and d.code != "packed-stage"]
        return "differ" if self.blames else "unproved" if gaps else "agree"


def bisect(
    paths: PathLike | Iterable[PathLike],
    function: str | None = None,
    *,
    every: bool = False,
    progress: Callable[[str, int], object] | None = None,
    values: Mapping[str, Any] | None = None,
    explicit_barriers: bool = False,
    **options: Any,
) -> Bisection:
    """Find the first stage whose results differ from those of the stages before it, or are undefined.

    paths: a folder as TVM's `DumpIR` writes it, or files in the order of the passes.
    every: whether to judge every stage, and go on past a fault.
    progress: is called before a stage runs, with its file's name and the number of stages.
    values: what names in the Python around a script stand for.
    options: those of `Reference`, such as `files`, `dims` and `rtol`.
    """
    files, rest = list_dumps([paths] if isinstance(paths, str | os.PathLike) else paths)
    dumps = [Dump(file, values) for file in files]
    if len(files) < 2:
        raise fault("no-files", f"expected at least two stages to compare, found {len(files)}")
    found = compiles(dumps, explicit_barriers)
    total = sum(len(compile.stages) for compile in found)

    def on_stage(stage: Stage) -> None:
        if progress:
            progress(stage.dump.name, total)

    blames: list[Blame] = []
    stages: list[StageResult] = []
    for number, compile in enumerate(found):
        search = StageSearch(compile, function, options, not number, on_stage)
        if every or not blames:
            search.run(every)
            own = list(findings.blames(search, every))
            blames += own
            rest += [*findings.gaps(search), *findings.remarks(search, own)]
            rest += findings.start_of(compile, found[number - 1] if number else None)
        stages += findings.results(search)
    rest.sort(key=lambda each: each.severity == "note")
    return Bisection(blames, stages, [*(each for blame in blames for each in blame.diagnostics), *rest])
