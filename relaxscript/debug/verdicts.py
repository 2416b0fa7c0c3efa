"""Whether a candidate module does what a reference module does."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from relaxscript.debug.causes import Cause
from relaxscript.debug.coverage import proves_nothing
from relaxscript.debug.differences import DROWNED, differences
from relaxscript.debug.locating import find_cause
from relaxscript.debug.pairing import Arguments, Pair, pair_functions, public_functions
from relaxscript.debug.program import Arrange, Observation, Program
from relaxscript.debug.search import NOT_JUDGED, Search, on_trial
from relaxscript.debug.tolerance import Comparison, Tolerance
from relaxscript.debug.trials import Trial, Trials
from relaxscript.diagnostics import Diagnostic, Error, Label, Span, by_severity
from relaxscript.interpreter import Interpreter, undefined
from relaxscript.interpreter.inputs import Inputs
from relaxscript.interpreter.inputs.array_files import PathLike
from relaxscript.interpreter.inputs.signature import (
    identifier,
    leaves_of,
    main_function,
    runnable,
    scalar_variables,
)
from relaxscript.ir import Function, Module

# How many other random draws are tried when rounding noise hides an output.
_REDRAWS = 3


class Mismatch(NamedTuple):
    """A trial on which a candidate went wrong. `candidate.observe(trial.inputs, arrange)` repeats it."""

    reference: Program
    candidate: Program
    trial: Trial
    arrange: Arrange
    tolerance: Tolerance
    # Where its values first go wrong. None if the run itself failed, or for a kernel that ran alone.
    cause: Cause | None = None

    def locate(self) -> Cause | None:
        """Find the cause, which `Reference(locate=False)` leaves out."""
        return self._search()[0]

    def _search(self) -> tuple[Cause | None, str]:
        """The cause, or else why there is none."""
        try:
            found = find_cause(
                self.reference, self.candidate, self.trial.inputs, self.arrange, self.tolerance
            )
        except Error as error:
            return None, error.diagnostics[0].message
        return found, "no tensor that B computes accounts for the difference"


class Verdict(NamedTuple):
    # In this order: errors, which are findings; warnings, for what could not be judged; and notes.
    diagnostics: list[Diagnostic]
    # The first for each function that has one.
    mismatches: list[Mismatch]

    @property
    def outcome(self) -> Literal["agree", "differ", "unproved"]:
        found = {diagnostic.severity for diagnostic in self.diagnostics}
        return "differ" if "error" in found else "unproved" if "warning" in found else "agree"

    @property
    def cause(self) -> Cause | None:
        """The first value that goes wrong, if one was found."""
        return next((mismatch.cause for mismatch in self.mismatches if mismatch.cause), None)

    def __bool__(self) -> bool:
        return self.outcome == "agree"


def judge(reference: Module, candidate: Module, function: str | None = None, **options: Any) -> Verdict:
    """Run two modules on the same inputs. The options are those of `Reference`."""
    return Reference(reference, **options).judge(candidate, function)


class Reference:
    """A module that is taken to be right. It keeps its inputs and results, to judge many candidates.

    files, named, given, dims, random, seed: as for `gather`, but what is missing is made up by default.
    locate: whether to look for the first wrong value when results differ, which takes a few more runs.
    running: further arguments of `Interpreter`, such as `externs`.
    """

    def __init__(
        self,
        module: Module,
        *,
        files: Iterable[PathLike] = (),
        named: Mapping[str, PathLike] | None = None,
        given: Mapping[str, Any] | None = None,
        dims: Mapping[str, int] | None = None,
        random: bool = True,
        seed: int = 0,
        rtol: float | None = None,
        atol: float | None = None,
        locate: bool = True,
        **running: Any,
    ) -> None:
        self.module, self.tolerance, self.locate = module, Tolerance(rtol, atol), locate
        self._files, self._named, self._given, self._dims = tuple(files), named or {}, given or {}, dims or {}
        self._random, self._seed, self._running = random, seed, running
        self._interpreter = self.interpreter(module)
        self._trials: dict[str, Trials] = {}

    def interpreter(self, module: Module, **running: Any) -> Interpreter:
        """Runs a module as the reference is run."""
        return Interpreter(module, protect_inputs=False, **(self._running | running))

    def arguments(self, name: str, candidate: Program) -> Arguments:
        """Makes a candidate's arguments from the inputs of one function."""
        return Arguments(self.trials(name).program, candidate, self._completed, self._seed)

    def program(self, name: str) -> Program:
        return Program(self._interpreter, name)

    def trials(self, name: str, called: bool = False) -> Trials:
        """The runs of one function. A kernel that another function calls has inputs of its own."""
        if name not in self._trials:
            program = self.program(name)
            # An input option may be meant for another function. It is an error only if no function takes it.
            public = (runnable(self.module, other) for other in public_functions(self.module))
            every, own = [leaf for f in public for leaf in leaves_of(f)], leaves_of(program.function)
            inputs = {leaf.name for leaf in every} - {leaf.name for leaf in own}
            dims = {var.name for var in scalar_variables(every)} - {var.name for var in scalar_variables(own)}
            sources: dict[str, Any] = {"dims": {k: size for k, size in self._dims.items() if k not in dims}}
            if not called:
                named = {key: file for key, file in self._named.items() if identifier(key) not in inputs}
                sources |= {"files": self._files, "named": named, "given": self._given}
            found = Inputs(self.module, name, random=self._random, **sources)
            self._trials[name] = Trials(program, found, self._seed)
        return self._trials[name]

    def judge(self, candidate: Module, function: str | None = None, **running: Any) -> Verdict:
        """Compare one function, or else all the public ones. `running` overrides the reference's.

        Raises `Error` if the inputs that were given do not fit the first function.
        """
        interpreter = self.interpreter(candidate, **running)
        pairs = [Pair(function, function)] if function else pair_functions(self.module, candidate)
        diagnostics: list[Diagnostic] = []
        mismatches: list[Mismatch] = []
        for pair in pairs:
            if not (pair.reference and pair.candidate):
                diagnostics += self._unpaired(pair, candidate)
                continue
            try:
                trials = self.trials(pair.reference, pair.called)
            except Error as error:
                if pair.reference == (function or main_function(self.module)):
                    raise
                hint = "pass --random, or choose one function with --function"
                message = f"`{pair.reference}` never ran: {error.diagnostics[0].message}"
                found = [proves_nothing(message, error.diagnostics[0].span, hint)]
            else:
                test = _FunctionTest(self, trials, Program(interpreter, pair.candidate))
                found = test.run()
                mismatches += filter(None, [test.mismatch])
            diagnostics += [_of_called_kernel(each) for each in found] if pair.called else found
        if not any(pair.reference and pair.candidate for pair in pairs):
            diagnostics.append(proves_nothing("the two modules have no public function in common", None))
        diagnostics = by_severity(diagnostics)
        if diagnostics[0].severity != "note":
            diagnostics = [found for found in diagnostics if found.code != "same-result"]
        return Verdict(diagnostics, mismatches)

    def _unpaired(self, pair: Pair, candidate: Module) -> Iterator[Diagnostic]:
        if pair.candidate:
            message = f"only B has the public function `{pair.candidate}`, so it never ran"
            yield Diagnostic("not-compared", message, _span(candidate, pair.candidate), severity="note")
        elif pair.reference and not pair.called:
            message = f"only A has the public function `{pair.reference}`, so it never ran"
            hint = "choose one function with --function"
            yield proves_nothing(message, _span(self.module, pair.reference), hint)

    def _completed(self, program: Program, given: Mapping[str, Any]) -> Inputs:
        """The inputs of a candidate whose parameters are not those of the reference."""
        given = {**self._given, **given}
        return Inputs(program.module, program.name, files=self._files, given=given, random=self._random)


def _span(module: Module, name: str) -> Span | None:
    return getattr(module[name], "span", None)


def _of_called_kernel(found: Diagnostic) -> Diagnostic:
    """Downgrade a warning about a kernel that cannot be judged alone, since its caller also tests it."""
    return found._replace(severity="note") if found.severity == "warning" else found


class _FunctionTest:
    """The comparison of one function of a candidate with the same function of the reference."""

    def __init__(self, reference: Reference, trials: Trials, candidate: Program) -> None:
        self._tolerance, self._trials, self._candidate = reference.tolerance, trials, candidate
        self._arguments = reference.arguments(trials.program.name, candidate)
        self._search = Search(trials, candidate, self._visit)
        self._locate = reference.locate
        self._largest: dict[str, float] = {}
        self._drowned: list[Diagnostic] = []
        self.mismatch: Mismatch | None = None

    def run(self) -> list[Diagnostic]:
        program, notes = self._trials.program, self._trials.inputs.notes()
        try:
            self._search.run()
            self._check_refusals()
        except Error as error:
            return error.diagnostics + notes
        for output, largest in self._largest.items():
            message = f"`{program.name}`: {output}: agrees; the largest difference is {largest:.3g}"
            notes.append(Diagnostic("same-result", message, self._candidate.function.span, severity="note"))
        # A write that both sides make is no news, as when they are stages of one compile.
        writes = self._candidate.overwritten_inputs
        writes = writes[:1] if writes and len(writes) > len(program.overwritten_inputs) else []
        return [*writes, *self._drowned[:1], *self._search.diagnostics(), *notes]

    def _check_refusals(self) -> None:
        """Raise if the reference has a fault on inputs that the candidate accepts.

        Refusing a size is allowed, but not by a bad access or an undefined value, nor refusing every size.
        """
        has_kernels = any(not isinstance(function, Function) for function in self._trials.program.functions)
        faults = ("out-of-bounds", *undefined.CODES, *["index-out-of-range"] * has_kernels)
        for trial in self._search.refused.values():
            if not trial.error or trial.error.code in NOT_JUDGED:
                continue
            if trial.error.code in faults or not self._search.kept:
                try:
                    self._candidate.observe(trial.inputs, self._arguments)
                except Error:
                    continue
                raise Error([on_trial(trial.error, trial)._replace(help="only A fails on these inputs")])

    def _visit(self, trial: Trial) -> Observation:
        found, comparisons = self._compare(trial)
        drowned = {comparison.output for comparison in comparisons if comparison.drowned}
        # A sum may be near zero by chance.
        for draw in range(100, 100 + _REDRAWS) if self._trials.inputs.missing else ():
            if drowned and (other := self._trials.run(trial.sizes, trial.style._replace(draw=draw))).result:
                drowned &= {comparison.output for comparison in self._compare(other)[1] if comparison.drowned}
        for output in sorted(drowned) if trial.style.scale == 1 else ():
            message = f"`{self._candidate.name}`: {output}: {DROWNED}"
            hint = "say what is close enough with --rtol or --atol"
            self._drowned.append(
                on_trial(proves_nothing(message, self._result_span(self._candidate), hint), trial)
            )
        return found

    def _compare(self, trial: Trial) -> tuple[Observation, list[Comparison]]:
        assert trial.result
        reference = self._trials.program
        try:
            found = self._candidate.observe(trial.inputs, self._arguments)
        except Error as error:
            raise self._failure(error.diagnostics, trial) from None
        sides = "B has", "A has"
        comparisons = differences(
            trial.inputs, found, trial.result, self._tolerance, sides, self._candidate, reference
        )
        if problems := [comparison for comparison in comparisons if comparison.problem]:
            expected = self._result_span(reference)
            labels = (Label(expected, "A's result"),) if expected else ()
            place = self._result_span(self._candidate)
            texts = (f"`{self._candidate.name}`: {each.output}: {each.problem}" for each in problems)
            raise self._failure([Diagnostic("results-differ", text, place, labels) for text in texts], trial)
        for comparison in comparisons:
            self._largest[comparison.output] = max(
                comparison.largest_error, self._largest.get(comparison.output, 0)
            )
        return found, comparisons

    def _failure(self, diagnostics: list[Diagnostic], trial: Trial) -> Error:
        if diagnostics[0].code in NOT_JUDGED:
            return Error(found._replace(severity="warning") for found in diagnostics[:3])
        if diagnostics[0].code == "results-differ" and (names := self._arguments.made_up):
            message = f"the results differ, but only B has the input `{names[0]}`, which was made up"
            return Error([proves_nothing(message, self._candidate.function.span, "give it with --inputs")])
        self.mismatch = Mismatch(
            self._trials.program, self._candidate, trial, self._arguments, self._tolerance
        )
        if self._locate and diagnostics[0].code == "results-differ" and self._candidate.is_relax:
            cause, reason = self.mismatch._search()
            self.mismatch = self.mismatch._replace(cause=cause)
            message = f"the first wrong value was not found: {reason}"
            note = Diagnostic("not-located", message, diagnostics[0].span, severity="note")
            diagnostics = [cause.diagnostic(), *diagnostics] if cause else [*diagnostics, note]
        return Error(on_trial(found, trial) for found in diagnostics)

    @staticmethod
    def _result_span(program: Program) -> Span | None:
        function = program.function
        return (function.body.span if isinstance(function, Function) else None) or function.span
