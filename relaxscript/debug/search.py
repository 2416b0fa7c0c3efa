"""The search for inputs that can tell two programs apart."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from relaxscript.debug import rounding
from relaxscript.debug.coverage import Coverage, proves_nothing
from relaxscript.debug.program import Observation, Program
from relaxscript.debug.sizes import Landmarks, SizePlan, Sizes, allowed_range
from relaxscript.debug.trials import Trial, Trials
from relaxscript.diagnostics import Diagnostic, Error
from relaxscript.interpreter.inputs.sampling import Style
from relaxscript.ir import Constant, FloatImm, IntImm, PrimOp, dtypes, scalar
from relaxscript.ir.traversal import walk

# With these errors a program refuses its inputs. Any other is a fault of the program, or is in NOT_JUDGED.
_BAD_SIZES = {"shape-mismatch", "type-mismatch", "rank-mismatch", "bad-axis", "out-of-memory"}
_BAD_VALUES = {"assertion-failed", "index-out-of-range", "out-of-bounds", "division-by-zero", "bad-shift"}
_BAD_VALUES |= {"bad-argument", "bad-literal", "limit", "extern-failed"}
# These say that a program cannot be run here, and nothing about whether it is right.
NOT_JUDGED = {"cannot-run", "unsupported-dtype", "missing-extern", "omitted-constant", "missing-input"}
NOT_JUDGED |= {"out-of-memory", "unbound-dimension"}

# How many more runs may look for a branch or a telling output.
_SEARCH_RUNS, _COSTLY_SEARCH_RUNS = 120, 8
_REFUSALS = 150

_WHOLE = Style("whole")
_POSITIVE, _NEGATIVE = Style("small", sign=1), Style("small", sign=-1)
# Large values reach a clip, and small ones leave a saturated function.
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
        self._plan = SizePlan(ranges, Landmarks(self._programs if dimensions else ()), trials.is_affordable)
        self.coverage = Coverage(self._programs, must_vary=bool(trials.inputs.missing))
        # The trials that were planned, or that showed something new.
        self.kept: list[Trial] = []
        # For each set of sizes that the reference refused whatever the values, the first such trial.
        self.refused: dict[Sizes, Trial] = {}
        self._skipped: list[Trial] = []
        self._seen: dict[tuple[Sizes, Style], Trial] = {}

    def run(self) -> None:
        """Raises the reference's error, if that shows a fault of its own."""
        for sizes in self._plan.planned():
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
        # Integers may be sizes, in a way that their domains did not show.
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
        """Values that are always tried. A costly program gets only those that its flags and masks need."""
        exact = [count for dtype, count in self._free if not dtypes.is_float(dtype)]
        if any(dtypes.is_integer(dtype) and (cheap or count < 2**16) for dtype, count in self._free):
            # Huge integers drown the floats that they meet, and a mask holds only 0 and 1.
            yield _BITS
        if 1 in exact or (cheap and any(count == 1 for _, count in self._free)):
            yield from (_POSITIVE, _NEGATIVE)
        if cheap and self._free:
            yield _SMALL
            # A long sum in float16 would overflow, where the op that it was made from sums in float32.
            if rounding.longest_narrow_sum(self._programs, max(sizes, default=1)) == 1:
                yield _LARGE
            if any(count < 16 for count in exact):
                yield from (_WHOLE._replace(draw=draw) for draw in range(1, 8))

    def _guesses(self, sizes: Sizes) -> Iterator[tuple[Sizes, Style]]:
        """Inputs that may take another branch, or make an output tell something."""
        if self._free:
            for style in _POSITIVE, _NEGATIVE, Style("small", draw=1), _SMALL, _LARGE:
                yield sizes, style
            yield from ((sizes, Style("small", scale=64, sign=sign)) for sign in (1, -1))
        for number in self._thresholds:
            for near in number, number + 1, number - 1:
                if self._free:
                    yield sizes, Style("small", centre=near)
                if near >= 0 and near == int(near):
                    yield from ((other, _WHOLE) for other in self._plan.each_at(int(near)))
        if self._free:
            yield sizes, Style("small", scale=0, centre=0)
        accepted = list(dict.fromkeys(trial.sizes for trial in self.kept))
        for draw in range(2, 34) if self._trials.inputs.missing else ():
            yield accepted[draw // 2 % len(accepted)] if draw % 2 else sizes, Style("small", draw=draw)

    @cached_property
    def _thresholds(self) -> list[float]:
        """The lone numbers in the programs, any of which a condition may compare an input with."""
        found: list[Any] = []
        for node in walk([program.functions for program in self._programs]):
            if isinstance(node, Constant) and not node.ty.ndim:
                found.append(node.numpy().item())
            elif isinstance(node, PrimOp) and node.op in scalar.COMPARISONS:
                found += [arg.value for arg in node.args if isinstance(arg, IntImm | FloatImm)]
        return [number for number in dict.fromkeys(found) if abs(number) < 2**31][:12]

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


def _joined(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(texts))


def on_trial(found: Diagnostic, trial: Trial) -> Diagnostic:
    """A diagnostic that also says which inputs showed it."""
    return found._replace(message=f"{found.message} (on {trial.description})")
