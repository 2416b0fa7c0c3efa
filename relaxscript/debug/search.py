"""The search for inputs that can tell two programs apart."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice

from relaxscript.debug import rounding
from relaxscript.debug.coverage import Coverage, proves_nothing
from relaxscript.debug.program import Observation, Program
from relaxscript.debug.sizes import ORDERINGS, Landmarks, SizePlan, Sizes, allowed_range
from relaxscript.debug.trials import Trial, Trials
from relaxscript.diagnostics import Diagnostic, Error
from relaxscript.interpreter.inputs.sampling import Style
from relaxscript.ir import Call, Constant, FloatImm, IntImm, PrimOp, dtypes
from relaxscript.ir.traversal import walk

# These errors mean that a program rejects its inputs. Any other error is its own fault, or is in NOT_JUDGED.
_BAD_SIZES = {"shape-mismatch", "type-mismatch", "rank-mismatch", "bad-axis", "out-of-memory"}
_BAD_VALUES = {"assertion-failed", "index-out-of-range", "out-of-bounds", "division-by-zero", "bad-shift"}
_BAD_VALUES |= {"bad-argument", "bad-literal", "limit", "extern-failed"}
# These say that a program cannot be run here, and nothing about whether it is right.
NOT_JUDGED = {"cannot-run", "unsupported-dtype", "missing-extern", "omitted-constant", "missing-input"}
NOT_JUDGED |= {"out-of-memory", "unbound-dimension"}

# The number of extra runs spent on reaching an untested branch or making an output vary.
_SEARCH_RUNS, _COSTLY_SEARCH_RUNS = 120, 8
_REFUSALS = 150

_WHOLE = Style("whole")
_POSITIVE, _NEGATIVE = Style("small", sign=1), Style("small", sign=-1)
# Large values trigger clipping, and small ones keep a function such as tanh out of saturation.
_LARGE, _SMALL = Style("small", scale=8), Style("small", scale=1 / 64)
_BITS = Style("bits")


class Search:
    """Chooses the trials for one function, by the reference and by the candidate if there is one.

    visit: is given each trial that the reference accepts. It returns the candidate's run, if there is a
        candidate, and raises to end the search.
    """

    def __init__(
        self, trials: Trials, candidate: Program | None, visit: Callable[[Trial], Observation | None]
    ) -> None:
        self._trials, self._visit = trials, visit
        self._programs = [trials.program, *filter(None, [candidate])]
        self._free = trials.inputs.free_values
        dimensions = trials.inputs.free_sizes
        ranges = [allowed_range(key, trials.program, self._programs) for key in dimensions]
        self._plan = SizePlan(ranges, Landmarks(self._programs if dimensions else ()), self._is_affordable)
        self.coverage = Coverage(self._programs, must_vary=bool(trials.inputs.missing))
        # The trials that were planned, or that showed something new.
        self.kept: list[Trial] = []
        # For each set of sizes that the reference refused whatever the values, the first such trial.
        self.refused: dict[Sizes, Trial] = {}
        self._skipped: list[Trial] = []
        self._seen: dict[tuple[Sizes, Style], Trial] = {}

    @cached_property
    def _is_narrow(self) -> bool:
        return any(map(rounding.computes_narrow, self._programs))

    @cached_property
    def _slowdown(self) -> int:
        """A kernel that sums in float16 rounds after each term, so it cannot use a matrix product."""
        return 16 if rounding.longest_narrow_sum(self._programs, largest_size=64) > 1 else 1

    def _is_affordable(self, sizes: Sizes) -> bool:
        return not sizes or self._trials.is_affordable(sizes, self._slowdown)

    def run(self) -> None:
        """Raises the reference's error, if that shows a fault of its own."""
        for sizes in self._plan.planned():
            if self._hopeless:
                break
            if not self._accepts(sizes):
                self._skipped.append(self.refused[sizes])
                self._try_until_accepted(self._plan.repairs(sizes))
        if not self.kept:
            self._try_until_accepted(self._plan.last_resorts())
        if not self.kept:
            return
        filled = (t for t in self.kept if t.result and all(a.size for a in t.result.outputs.values()))
        sizes = next(filled, self.kept[0]).sizes
        cheap = self._trials.is_cheap(sizes)
        for style in self._further_styles(sizes, cheap):
            self._attempt(sizes, style)
        if cheap and any(dtypes.is_integer(dtype) for dtype, _ in self._free):
            # Try the integers that the programs compare with, such as a padding token, which random draws
            # would miss.
            for number in filter(lambda number: type(number) is int, self._thresholds):
                self._attempt(sizes, Style("small", integer_centre=int(number)))
        for setup in islice(self._guesses(sizes), _SEARCH_RUNS if cheap else _COSTLY_SEARCH_RUNS):
            if not self.coverage.gaps():
                break
            self._attempt(*setup, keep=False)

    @property
    def _hopeless(self) -> bool:
        """Whether further sizes would only be refused too."""
        errors = [trial.error.code for trial in self._seen.values() if trial.error]
        return len(errors) > _REFUSALS or (not self.kept and not NOT_JUDGED.isdisjoint(errors))

    def _try_until_accepted(self, choices: Iterable[Sizes]) -> None:
        for sizes in choices:
            if self._hopeless or self._accepts(sizes):
                return

    def _accepts(self, sizes: Sizes) -> bool:
        """Whether the reference accepts these sizes, with values of one style or another."""
        first = self._attempt(sizes, _WHOLE)
        integers = any(dtypes.is_integer(dtype) for dtype, _ in self._free)
        # An integer input may be used as a size without its domain saying so, so other values may be
        # accepted.
        retry = (
            first.error
            and self._free
            and (first.error.code in _BAD_VALUES or integers)
            and not self._hopeless
        )
        others = (Style(), _POSITIVE, _BITS, _NEGATIVE, _SMALL) if retry else ()
        if first.result or any(self._attempt(sizes, style).result for style in others):
            return True
        self.refused[sizes] = first
        return False

    def _attempt(self, sizes: Sizes, style: Style, keep: bool = True) -> Trial:
        if (sizes, style) in self._seen:
            return self._seen[sizes, style]
        trial = self._seen[sizes, style] = self._trials.run(sizes, style)
        if trial.error and trial.error.code not in _BAD_SIZES | _BAD_VALUES | NOT_JUDGED:
            raise Error([on_trial(trial.error, trial)])
        if trial.result:
            before = self.coverage.progress
            runs = [trial.result, *filter(None, [self._visit(trial)])]
            self.coverage.add(runs, trial.inputs, sizes, costly=not self._trials.is_cheap(sizes))
            if keep or self.coverage.progress > before:
                self.kept.append(trial)
        return trial

    def _further_styles(self, sizes: Sizes, cheap: bool) -> Iterator[Style]:
        """The kinds of values that are always tried.

        A costly program gets only those for its flags and masks.
        """
        exact = [count for dtype, count in self._free if not dtypes.is_float(dtype)]
        if any(dtypes.is_integer(dtype) and (cheap or count < 2**16) for dtype, count in self._free):
            # Huge integers hide errors in the floats that they are combined with, and a mask needs 0 and 1.
            yield _BITS
        if 1 in exact or (cheap and any(count == 1 for _, count in self._free)):
            yield from (_POSITIVE, _NEGATIVE)
        if cheap and self._free:
            yield _SMALL
            # Keep the scale low: a long float16 sum overflows in a kernel, but not in the op, which sums in
            # float32.
            if self._is_narrow and any(count > 256 for _, count in self._free):
                yield _LARGE._replace(scale=2.5)
            else:
                yield _LARGE
                yield from (_LARGE._replace(scale=limit) for limit in self._unshared_limits())
            if any(count < 16 for count in exact):
                yield from (_WHOLE._replace(draw=draw) for draw in range(1, 8))

    def _guesses(self, sizes: Sizes) -> Iterator[tuple[Sizes, Style]]:
        """Inputs that may take an untested branch, or make a constant output vary."""
        if self._free:
            for style in _POSITIVE, _NEGATIVE, Style("small", draw=1), _SMALL, _LARGE:
                yield sizes, style
            yield from ((sizes, Style("small", scale=64, sign=sign)) for sign in (1, -1))
        for number in self._thresholds:
            for near in number, number + 1, number - 1:
                if self._free:
                    yield sizes, Style("small", float_centre=near, integer_centre=int(near))
                if near >= 0 and near == int(near):
                    yield from ((other, _WHOLE) for other in self._plan.each_at(int(near)))
        if self._free:
            yield sizes, Style("bits", floats="rounded")
            yield sizes, Style("small", scale=0, float_centre=0, integer_centre=0)
            # Correct programs propagate NaN differently, so it is tried only for flags such as `isnan`.
            if self.coverage.has_constant_flags:
                yield sizes, Style("small", floats="special")
        accepted = list(dict.fromkeys(trial.sizes for trial in self.kept))
        for draw in range(2, 34) if self._trials.inputs.missing else ():
            yield accepted[draw // 2 % len(accepted)] if draw % 2 else sizes, Style("small", draw=draw)

    @cached_property
    def _thresholds(self) -> list[float]:
        """The first few numbers in the programs that an input may be compared with."""
        found = dict.fromkeys(number for program in self._programs for number in _compared_numbers(program))
        return [number for number in found if abs(number) < 2**31][:12]

    def _unshared_limits(self) -> list[float]:
        """The largest clipping bound that only one of the programs has, if ordinary inputs would not reach
        it.
        """
        a, *others = (set(map(abs, _compared_numbers(p, floats_only=True))) for p in self._programs)
        unshared = {number for b in others for number in a ^ b if 16 < number <= 1e4}
        literals = [
            {abs(n.value) for n in walk(p.functions) if isinstance(n, FloatImm)}
            for p in self._programs
            if unshared
        ]
        return sorted(number for number in unshared if number not in literals[number in a])[-1:]

    def diagnostics(self) -> Iterator[Diagnostic]:
        """What could not be judged, and then notes on what was tried."""
        name, span = self._trials.program.name, self._trials.program.function.span
        errors = [(trial.error, trial) for trial in self._seen.values() if trial.error]
        blocked = [
            error
            for error, _ in errors
            if error.code in NOT_JUDGED and (error.code != "out-of-memory" or not self.kept)
        ]
        if blocked:
            yield blocked[0]._replace(severity="warning")
        elif not self.kept:
            error, trial = errors[0]
            yield on_trial(error, trial)._replace(severity="warning")
            yield proves_nothing(f"`{name}` refused all the inputs that were tried", span)
        if not self.kept:
            return
        yield from self.coverage.gaps()
        tried = f"`{name}` ran on: {_joined(trial.description for trial in self.kept)}"
        yield Diagnostic("inputs-tried", tried, span, severity="note")
        if self._skipped and (refusal := self._skipped[0].error):
            sizes = _joined(self._trials.describe_sizes(trial.sizes) for trial in self._skipped)
            message = f"`{name}` refuses these sizes, which were skipped: {sizes} ({refusal.message})"
            yield Diagnostic("sizes-skipped", message, refusal.span or span, severity="note")
        if far := sorted(set(self._plan.out_of_reach)):
            message = f"sizes past {', '.join(map(str, far))} cost too much to try on `{name}`"
            yield Diagnostic("sizes-skipped", message, span, help="choose one with --dim", severity="note")


def _compared_numbers(program: Program, floats_only: bool = False) -> Iterator[float]:
    """The numbers that a program may compare an input with: scalar constants, and literal operands."""
    for node in walk(program.functions):
        if isinstance(node, Constant) and not node.ty.ndim:
            if isinstance(number := node.numpy().item(), float) or not floats_only:
                yield number
        elif isinstance(node, Call) or (isinstance(node, PrimOp) and node.op in ORDERINGS):
            kinds = FloatImm if floats_only and isinstance(node, PrimOp) else IntImm | FloatImm
            yield from (arg.value for arg in node.args if isinstance(arg, kinds))


def _joined(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(texts))


def on_trial(found: Diagnostic, trial: Trial) -> Diagnostic:
    """A diagnostic that also says which inputs showed it."""
    return found._replace(message=f"{found.message} (on {trial.description})")
