"""Judging one stage against an earlier one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

from relaxscript.debug.bisection.constants import NEVER_FOLD, SHOW_META, MadeUpConstants, keeps_constants
from relaxscript.debug.bisection.replay import Recording
from relaxscript.debug.bisection.stages import Stage
from relaxscript.debug.pairing import Arguments, called_kernels, public_functions
from relaxscript.debug.program import Observation, Program
from relaxscript.debug.search import NOT_JUDGED, Search, on_trial
from relaxscript.debug.trials import Trial
from relaxscript.debug.verdicts import Reference, Verdict
from relaxscript.diagnostics import Diagnostic, Error
from relaxscript.interpreter import undefined
from relaxscript.interpreter.inputs.signature import main_function
from relaxscript.interpreter.inputs.states import cache_kernels, makers, state_parameters
from relaxscript.ir import Module, dtypes, tir

# The options of `Reference` that name the inputs of the first stage.
_SOURCES = ("files", "named", "given", "dims")
_NOT_BY_CONSTANTS = (*undefined.CODES, "use-after-kill")


class Judgement(NamedTuple):
    """The verdict on a stage.

    `suspect` and `likely` are the provisional failure and success of a quick test.
    """

    outcome: Literal["agree", "differ", "unproved", "suspect", "likely"]
    diagnostics: Sequence[Diagnostic] = ()
    verdict: Verdict | None = None
    # The stage that it was compared with.
    reference: Stage | None = None
    # The kernel that was found wrong. `cleared` has those that were found right.
    kernel: str | None = None
    cleared: frozenset[str] = frozenset()


def unproved(diagnostics: Sequence[Diagnostic]) -> Judgement:
    return Judgement("unproved", [found._replace(severity="warning") for found in diagnostics[:1]])


class Baseline:
    """The program that later stages must agree with. It is first run alone, to find what can be compared."""

    def __init__(
        self, stage: Stage, module: Module, function: str | None, options: Mapping[str, Any]
    ) -> None:
        self.stage, self.function, self.options = stage, function, options
        self.reference = Reference(module, locate=False, **options)
        # The functions that ran. `gaps` is what they leave untested, and `faults` the stage's own errors.
        self.entries: list[str] = []
        self.gaps: list[Diagnostic] = []
        self.faults: list[Diagnostic] = []
        self.notes: list[Diagnostic] = []
        self.is_cheap = True
        called = called_kernels(module)
        names = [function] if function else [n for n in public_functions(module) if n not in called]
        if function and function in module:
            # The function's results depend on the kernels of its cache, which it does not call itself.
            needed = state_parameters(module, module[function]).values()
            names += [name for name, builtin in makers(module).items() if builtin in needed]
        for name in names:
            self._run(name)
        self.runs_in_full = self.entries == names

    @classmethod
    def of_later(cls, stage: Stage, module: Module, function: str | None, options: Any) -> "Baseline":
        """A baseline for a later stage. If a pass has changed its parameters, the inputs are made up."""
        try:
            return cls(stage, module, function, options)
        except Error:
            return cls(stage, module, function, _without_sources(options))

    def _run(self, name: str) -> None:
        try:
            trials = self.reference.trials(name)
        except Error as error:
            if name == (self.function or main_function(self.reference.module)):
                raise
            self.gaps += unproved(error.diagnostics).diagnostics
            return
        search = Search(trials, None, lambda trial: None)
        try:
            search.run()
        except Error as error:
            self.faults += error.diagnostics
            return
        found = [*search.diagnostics(), *trials.inputs.notes()]
        self.gaps += [each for each in found if each.severity == "warning"]
        self.notes += [each for each in found if each.severity == "note"]
        if search.kept:
            self.entries.append(name)
            self.is_cheap &= all(trials.is_cheap(trial.sizes) for trial in search.kept)
        elif not any(dtypes.is_integer(dtype) for dtype, _ in trials.inputs.free_values):
            # No input is a random integer, so an access out of bounds is the program's own fault.
            failed = [(trial.error, trial) for trial in search.refused.values() if trial.error]
            self.faults += [on_trial(e, trial) for e, trial in failed[:1] if e.code == "out-of-bounds"]

    def compare(self, module: Module) -> Judgement:
        """Judge a module against the baseline. The baseline's own gaps are not reported again."""
        known = {found.message for found in self.gaps}
        gaps: list[Diagnostic] = []
        for name in self.entries:
            # If the function was renamed, judge the whole module, which pairs the two main functions.
            verdict = self.reference.judge(module, name if name in module else None)
            if verdict.outcome == "differ":
                errors = [found for found in verdict.diagnostics if found.severity == "error"]
                return Judgement("differ", errors, verdict, self.stage)
            gaps += [d for d in verdict.diagnostics if d.severity == "warning" and d.message not in known]
        return unproved(gaps) if gaps else Judgement("agree", reference=self.stage)


def _without_sources(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in _SOURCES} | {"random": True}


class WholeJudge:
    """Judges the stages that hold the whole program."""

    def __init__(self, baseline: Baseline, stages: Sequence[Stage], constants: MadeUpConstants) -> None:
        self.baseline, self._stages, self._constants = baseline, stages, constants

    def program(self, stage: Stage) -> Module:
        return self._constants.filled_in(stage)

    def judge(self, stage: Stage, quick: bool = False) -> Judgement:
        base = self.baseline.stage
        try:
            found = self.baseline.compare(self.program(stage))
            if found.outcome == "agree" and not self.baseline.runs_in_full:
                return self._changed_kernels(stage) or found
        except Error as error:
            return unproved(error.diagnostics)
        if found.outcome != "differ" or not (stage.dump.omits_constants or base.dump.omits_constants):
            return found
        if found.diagnostics[0].code in _NOT_BY_CONSTANTS or keeps_constants(base.module, stage.module):
            return found
        return self._however_numbered(stage)

    def _however_numbered(self, stage: Stage) -> Judgement:
        """With one value for all constants of a type, only folding can excuse a difference."""
        base, alike = self.baseline.stage, self._constants.alike
        since = self._stages[self._stages.index(base) + 1 : self._stages.index(stage) + 1]
        with suppress(Error):
            baseline = Baseline.of_later(
                base, alike.filled_in(base), self.baseline.function, self.baseline.options
            )
            if base.dump.omits_constants and stage.dump.omits_constants and baseline.entries:
                found = baseline.compare(alike.filled_in(stage))
                if found.outcome != "differ" or all(each.maker in NEVER_FOLD for each in since):
                    return found
        message = "it differs on made-up constants, but the pass may have folded the real ones"
        return unproved([Diagnostic("omitted-constant", message, stage.dump.span, help=SHOW_META)])

    def _changed_kernels(self, stage: Stage) -> Judgement | None:
        """If a pass changed only kernels, test those directly, since their callers could not all be run."""
        before = self._stages[self._stages.index(stage) - 1]
        old, new = ({name: s.dump.text_of(name) for name in s.dump.names("relax")} for s in (before, stage))
        if not old or old != new:
            return None
        with suppress(Error):
            found = KernelJudge(self.baseline, before, self.program(before)).judge(stage)
            return found if found.outcome == "differ" else None
        return None

    def after(self, stage: Stage) -> "WholeJudge | None":
        """A judge that takes this stage to be right, if it runs."""
        baseline = self.baseline
        baseline = Baseline.of_later(stage, self.program(stage), baseline.function, baseline.options)
        return (
            WholeJudge(baseline, self._stages, self._constants)
            if baseline.entries and not baseline.faults
            else None
        )


class KernelJudge:
    """Judges the stages that hold only kernels, by putting those into the last whole program, the host.

    Only kernels whose text changed are run, and at first only on calls recorded in the host. If one gives
    other results, the whole program is run to decide, since the difference may be rounding.
    """

    def __init__(self, baseline: Baseline, stage: Stage, host: Module) -> None:
        self.baseline, self._host_stage, self._host = baseline, stage, host
        # Whether to run the whole program even if every recorded call gives the same results.
        self.thorough = False
        self._interpreter = baseline.reference.interpreter(host)
        reached = Program(self._interpreter, baseline.function).functions if baseline.function else None
        kernels = [f.name for f in reached or host.functions.values() if isinstance(f, tir.PrimFunc)]
        self._of_caches = cache_kernels(host) if makers(host).keys() & baseline.entries else set()
        kernels += sorted(self._of_caches - {*kernels})
        # The kernel that last failed. A quick test passes as soon as this one does.
        self._suspect: str | None = None
        self._kernels = [name for name in kernels if name in stage.homes]
        self._known = {stage.fingerprint(name): Judgement("agree") for name in self._kernels}

    def program(self, stage: Stage, only: str | None = None) -> Module:
        """The host with the kernels of a stage: all of them, or `only` one and those that it calls."""
        functions = {
            name: stage.module[name] for name in (stage.reached_from(only) if only else stage.module)
        }
        return replace(self._host, functions={**self._host.functions, **functions})

    def judge(self, stage: Stage, quick: bool = False) -> Judgement:
        try:
            return self._judge(stage, quick)
        except Error as error:
            return unproved(error.diagnostics)

    def _judge(self, stage: Stage, quick: bool) -> Judgement:
        if not stage.dump.definitions:
            stage.dump.parse()
        cleared: set[str] = set()
        suspects: list[str] = []
        gaps: list[Diagnostic] = []
        if quick and self._suspect and self._kernel(stage, self._suspect).outcome == "agree":
            return Judgement("likely")
        # Start with the short kernels, which are as likely to be wrong and quicker to judge.
        lengths = {name: len(stage.text_from(name)) for name in self._kernels if name in stage.homes}
        for name in sorted(self._kernels, key=lambda name: (name != self._suspect, lengths.get(name, 0))):
            found = self._kernel(stage, name)
            if found.outcome == "suspect" and not (quick or suspects):
                suspects.append(name)
                whole = self.baseline.compare(self.program(stage, only=name))
                found = whole if whole.outcome == "differ" else found
            if found.outcome == "differ" or (found.outcome == "suspect" and quick):
                self._suspect = name
                return found._replace(kernel=name)
            if found.outcome == "suspect":
                suspects.append(name)
            elif found.outcome == "unproved":
                gaps += found.diagnostics
            else:
                cleared.add(name)
        if gaps := [*gaps, *self._strays(stage)]:
            return unproved(gaps)._replace(cleared=frozenset(cleared))
        if not (suspects or self.thorough) or not self.baseline.entries:
            return Judgement("agree", reference=self._host_stage)
        whole = self.baseline.compare(self.program(stage))
        if whole.outcome == "agree":
            self._suspect = None
            self._known |= dict.fromkeys(map(stage.fingerprint, suspects), whole)
        return whole

    def _strays(self, stage: Stage) -> Iterator[Diagnostic]:
        known = {name for root in stage.homes if root in self._host for name in stage.reached_from(root)}
        for name in sorted(stage.homes.keys() - known):
            message = f"nothing in {self._host_stage.dump.name} calls its kernel `{name}`"
            yield Diagnostic("not-compared", message, stage.dump.span)

    def _kernel(self, stage: Stage, name: str) -> Judgement:
        if name not in stage.homes:
            return unproved([Diagnostic("not-compared", f"it has no kernel `{name}`", stage.dump.span)])
        key = stage.fingerprint(name)
        # A finding has places in its own stage's file, so it cannot be reused for another stage.
        if key not in self._known or self._known[key].outcome == "differ":
            self._known[key] = self._run_kernel(stage.module, name)
        return self._known[key]

    def _run_kernel(self, module: Module, name: str) -> Judgement:
        ours, theirs = self._host[name], module[name]
        if _parameters(ours) != _parameters(theirs):
            message = f"`{name}` takes other parameters than in {self._host_stage.dump.name}, which calls it"
            return unproved([Diagnostic("not-compared", message, getattr(theirs, "span", None))])
        if name not in self._recording.calls:
            # A cache's kernels are all exercised when the function that creates the cache is judged.
            return Judgement("agree") if name in self._of_caches else self._alone(module, name)
        try:
            if self._recording.is_repeated_by(module, name, self.baseline.reference.tolerance):
                return Judgement("agree")
        except Error as error:
            if error.diagnostics[0].code in NOT_JUDGED:
                return unproved(error.diagnostics)
        except MemoryError:
            return unproved([Diagnostic("out-of-memory", f"there is not enough memory to run `{name}`")])
        return Judgement("suspect")

    def _alone(self, module: Module, name: str) -> Judgement:
        """Judge on random inputs a kernel that no run of the host called."""
        try:
            verdict = self._kernel_reference.judge(module, name)
        except Error as error:
            return unproved(error.diagnostics)
        errors = [found for found in verdict.diagnostics if found.severity == "error"]
        # Only a mismatch counts, since on random inputs the host's own kernel may be the one that fails.
        if verdict.mismatches:
            return Judgement("differ", errors, verdict, self._host_stage)
        return Judgement("agree") if verdict else unproved(verdict.diagnostics)

    @cached_property
    def _kernel_reference(self) -> Reference:
        return Reference(self._host, locate=False, **_without_sources(self.baseline.options))

    @cached_property
    def _recording(self) -> Recording:
        recording, reference = Recording(), self.baseline.reference
        for name in filter(self._host.__contains__, self.baseline.entries):
            host = Program(self._interpreter, name)
            visit = partial(_recorded_run, recording, host, reference.arguments(name, host))
            with suppress(Error):
                Search(reference.trials(name), host, visit).run()
        return recording

    def after(self, stage: Stage) -> "KernelJudge | None":
        """A judge that takes this stage to be right, if it runs."""
        host, baseline = self.program(stage), self.baseline
        baseline = Baseline.of_later(stage, host, baseline.function, baseline.options)
        return None if baseline.faults else KernelJudge(baseline, stage, host)


def _recorded_run(recording: Recording, host: Program, arguments: Arguments, trial: Trial) -> Observation:
    with recording.of_run():
        return host.observe(trial.inputs, arguments)


def _parameters(kernel: Any) -> list[Any]:
    """The rank and the dtype of each parameter."""
    return [(getattr(ty, "ndim", None), getattr(ty, "dtype", None)) for ty in kernel.ty.params]
