"""Which stages of one compile are judged, in which order, and against what."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from relaxscript.debug.bisection.constants import MadeUpConstants
from relaxscript.debug.bisection.judges import Baseline, Judgement, KernelJudge, WholeJudge, unproved
from relaxscript.debug.bisection.stages import Compile, Stage
from relaxscript.diagnostics import Diagnostic, Error

Judge = WholeJudge | KernelJudge
# A compile with no more text than this, and small tensors, is judged stage by stage.
_LITTLE_TEXT = 1_500_000


class StageSearch:
    """Fills in `judged`. A stage that is not in it was never run.

    is_first: whether the options name the inputs of this compile, so that they must fit its first stage.
    on_stage: is called before a stage is run.
    """

    def __init__(
        self,
        compile: Compile,
        function: str | None,
        options: Mapping[str, Any],
        is_first: bool,
        on_stage: Callable[[Stage], object],
    ) -> None:
        self.compile, self._function, self._options = compile, function, options
        self._is_first, self._on_stage = is_first, on_stage
        self._constants = MadeUpConstants(compile.whole, options.get("seed", 0))
        self.judged: dict[Stage, Judgement] = {}
        # The wrong stages that add no fault to that of the stage before.
        self.inherited: set[Stage] = set()
        self.baselines: list[Baseline] = []
        # If the host is itself wrong, the last right baseline, in case a later pass undoes the fault.
        self._before_host: Baseline | None = None

    def run(self, every: bool) -> None:
        is_short = sum(len(stage.dump.text) for stage in self.compile.stages) <= _LITTLE_TEXT
        groups = []
        for judge, stages in self._groups(every):
            if self._has_finding and not every:
                return
            groups.append((judge, stages))
            if every or (is_short and judge.baseline.is_cheap):
                self._scan(judge, stages, every)
            else:
                self._halve(judge, stages)
            if self._has_finding and not every:
                return
        # A later pass can hide a fault, so only a run of every stage shows that there is none.
        for judge, stages in groups if not every else ():
            if not self._has_finding:
                self._scan(judge, stages, every)
        for judge, stages in groups:
            if isinstance(judge, KernelJudge) and not self._has_finding:
                self._check_in_full(judge, stages)

    @property
    def _has_finding(self) -> bool:
        return any(found.outcome == "differ" for found in self.judged.values())

    def _groups(self, every: bool) -> Iterator[tuple[Judge, Sequence[Stage]]]:
        """Consecutive stages that share a judge. The first stage that runs is the baseline of the rest.

        Made-up constants are valid only until a pass folds or renumbers the real ones, so a stage that omits
        constants is the baseline of the next stage only.
        """
        whole, judge, position = self.compile.whole, None, 0
        while position < len(whole):
            if judge is None and self._has_finding and not every:
                return
            if judge is None:
                judge = self._start(whole[position])
                position += 1
                continue
            rest = whole[position:]
            count = next((i for i, stage in enumerate(rest) if stage.dump.omits_constants), len(rest))
            is_chained = not count or judge.baseline.stage.dump.omits_constants
            stages = rest[: 1 if is_chained else count]
            yield judge, stages
            position += len(stages)
            if is_chained and position < len(whole):
                judge = self._after(judge, stages[0]) or judge
        if self.compile.kernels:
            yield from self._kernel_group(judge)

    def _start(self, stage: Stage) -> WholeJudge | None:
        self._on_stage(stage)
        try:
            module = self._constants.filled_in(stage)
        except Error as error:
            self.judged[stage] = unproved(error.diagnostics)
            return None
        make = Baseline if self._is_first and stage is self.compile.whole[0] else Baseline.of_later
        try:
            baseline = make(stage, module, self._function, self._options)
        except Error as error:
            if make is Baseline:
                raise
            self.judged[stage] = unproved(error.diagnostics)
            return None
        if baseline.faults:
            self.inherited |= {stage} if self._has_finding else set()
            self.judged[stage] = Judgement("differ", baseline.faults)
        elif not baseline.entries:
            nothing = Diagnostic("not-compared", "it has no public function to run", stage.dump.span)
            self.judged[stage] = unproved([*baseline.gaps, nothing])
        else:
            self.judged[stage] = Judgement("agree", reference=stage)
            self.baselines.append(baseline)
            return WholeJudge(baseline, self.compile.whole, self._constants)
        return None

    @staticmethod
    def _after(judge: Any, stage: Stage) -> Any:
        try:
            return judge.after(stage)
        except Error:
            return None

    def _kernel_group(self, judge: WholeJudge | None) -> Iterator[tuple[Judge, Sequence[Stage]]]:
        for stage in reversed(self.compile.whole):
            try:
                host = self._constants.filled_in(stage)
                found = self.judged.get(stage)
                is_right = found and found.outcome == "agree" and not stage.dump.omits_constants
                if judge and is_right and not judge.baseline.stage.dump.omits_constants:
                    baseline = judge.baseline
                else:
                    baseline = Baseline.of_later(stage, host, self._function, self._options)
            except Error:
                continue
            if judge and found and found.outcome == "differ":
                self._before_host = judge.baseline
            kernels = KernelJudge(baseline, stage, host)
            for _, stages in groupby(self.compile.kernels, lambda stage: stage.launcher):
                yield kernels, list(stages)
            return
        for stage in self.compile.kernels:
            message = "no earlier stage that calls its kernels can be read"
            self.judged[stage] = unproved([Diagnostic("not-compared", message, stage.dump.span)])

    def _judge(self, judge: Judge, stage: Stage, quick: bool = False) -> Judgement:
        found = self.judged.get(stage)
        if found is None or (found.outcome == "suspect" and not quick):
            self._on_stage(stage)
            found = self.judged[stage] = judge.judge(stage, quick)
        return found

    def _scan(self, judge: Judge, stages: Sequence[Stage], every: bool) -> None:
        """Linear search. With `every`, go on past a fault, to see it vanish or another appear."""
        faulty: Stage | None = None
        second: Judge | None = None
        for stage in stages:
            self._on_stage(stage)
            anew = second.judge(stage) if second else None
            if anew and anew.outcome == "agree":
                self.judged[stage] = anew._replace(outcome="differ")
                self.inherited.add(stage)
                continue
            found = self._judge(judge, stage)
            if found.outcome == "differ" and (mended := self._mended(judge, stage)):
                judge, found = mended, self.judged[stage]
            if found.outcome == "agree":
                faulty = second = None
            elif found.outcome == "differ" and not every:
                return
            elif found.outcome == "differ" and faulty and not (anew and anew.outcome == "differ"):
                self.inherited.add(stage)
            elif found.outcome == "differ":
                self.judged[stage] = anew or found
                faulty, second = stage, self._after(judge, stage)

    def _mended(self, judge: Judge, stage: Stage) -> KernelJudge | None:
        """If this stage differs from the host only because the host was wrong, a new judge based on it."""
        if self._before_host:
            program = judge.program(stage)
            if (found := self._before_host.compare(program)).outcome == "agree":
                self.judged[stage] = found
                return KernelJudge(self._before_host, stage, program)
        return None

    def _halve(self, judge: Judge, stages: Sequence[Stage]) -> None:
        """Binary search for a wrong stage right after a right one.

        Stages that cannot be judged are skipped.
        """
        while True:
            outcomes = [self.judged[stage].outcome if stage in self.judged else None for stage in stages]
            bad = next((i for i, found in enumerate(outcomes) if found in ("differ", "suspect")), len(stages))
            good = max((i for i in range(bad) if outcomes[i] in ("agree", "likely")), default=-1)
            between = [i for i in range(good + 1, bad) if outcomes[i] is None]
            if between:
                # Late stages cost the most, so try the middle first. If it is right, the last stage shows
                # which kernel to track.
                try_last = bad == len(stages) and (good >= 0 or isinstance(judge, WholeJudge))
                self._judge(judge, stages[between[-1 if try_last else len(between) // 2]], quick=True)
            elif bad < len(stages) and outcomes[bad] == "suspect":
                self._judge(judge, stages[bad])
            elif good >= 0 and outcomes[good] == "likely":
                self._forget(stages, "likely")
                self._judge(judge, stages[good])
            else:
                return self._forget(stages, "likely", "suspect")

    def _forget(self, stages: Sequence[Stage], *outcomes: str) -> None:
        for stage in stages:
            if stage in self.judged and self.judged[stage].outcome in outcomes:
                del self.judged[stage]

    def _check_in_full(self, judge: KernelJudge, stages: Sequence[Stage]) -> None:
        """Run the whole program on the last stage, since errors that each kernel hides may add up."""
        agreed = [stage for stage in stages if self.judged[stage].outcome == "agree" and not stage.launcher]
        for stage in agreed[-1:]:
            judge.thorough = True
            del self.judged[stage]
            if self._judge(judge, stage).outcome == "differ":
                self._forget(stages, "agree")
                self._halve(judge, stages)
