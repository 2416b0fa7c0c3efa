"""Turns the judgements of a compile's stages into blamed passes and diagnostics."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Literal, NamedTuple, cast

from relaxscript.analysis.call_graph import CallGraph
from relaxscript.debug.bisection.constants import SHOW_META
from relaxscript.debug.bisection.judges import Judgement
from relaxscript.debug.bisection.search import StageSearch
from relaxscript.debug.bisection.stages import Compile, Stage
from relaxscript.debug.causes import Cause
from relaxscript.debug.verdicts import Mismatch
from relaxscript.diagnostics import Diagnostic, Error, Span
from relaxscript.differ import Change, diff

Outcome = Literal["reference", "agree", "agree in part", "differ", "unproved", "not run"]
_CHANGES_SHOWN = 3
_FLOAT = re.compile(r"\b\d+\.\d+(?:e[-+]?\d+)?")
_CALL = re.compile(r"\b[RT]\.([a-z][\w.]*)\(")


class StageResult(NamedTuple):
    path: str
    pass_name: str
    outcome: Outcome
    # The later files that have the same text.
    repeats: tuple[str, ...]


class Blame(NamedTuple):
    """A wrong stage whose nearest judged predecessor was right."""

    path: str
    # The passes that may be at fault, in order. There are several if stages between could not be judged.
    passes: tuple[str, ...]
    # The last stage before it that could be judged. None if there is none.
    previous: str | None
    # The function that goes wrong, and its first wrong value, where they were found.
    function: str | None
    cause: Cause | None
    # What happened to that function and its callees since the stage before.
    changes: tuple[Change, ...]
    # The run that went wrong, with its inputs. None if the stage fails by itself.
    mismatch: Mismatch | None
    diagnostics: tuple[Diagnostic, ...]


def results(search: StageSearch) -> Iterator[StageResult]:
    is_tainted, has_gaps = False, any(baseline.gaps for baseline in search.baselines)
    for stage in search.compile.stages:
        found = search.judged.get(stage)
        outcome = cast(Outcome, found.outcome if found else "not run")
        if found and found.reference is stage:
            outcome = "reference"
        elif found and outcome == "agree" and is_tainted and _rests_on_fault(search, stage):
            outcome = "differ"
        elif outcome == "agree" and (stage.launcher or has_gaps or stage.dump.omits_constants):
            outcome = "agree in part"
        is_tainted |= outcome == "differ"
        repeats = tuple(dump.argument for dump in stage.repeats)
        yield StageResult(stage.dump.argument, stage.dump.pass_name, outcome, repeats)


def _rests_on_fault(search: StageSearch, stage: Stage) -> bool:
    """Whether a stage's "agree" is only agreement with a stage that is itself wrong."""
    while (found := search.judged.get(stage)) and found.outcome == "agree":
        if found.reference is None or found.reference is stage:
            return False
        stage = found.reference
    return found is not None and found.outcome == "differ"


def blames(search: StageSearch, every: bool) -> Iterator[Blame]:
    for index, stage in enumerate(search.compile.stages):
        if (
            stage in search.judged
            and search.judged[stage].outcome == "differ"
            and stage not in search.inherited
        ):
            yield _blame(search, stage, search.compile.stages[:index])
            if not every:
                return


def _blame(search: StageSearch, stage: Stage, earlier: Sequence[Stage]) -> Blame:
    found = search.judged[stage]
    mismatch = None if found.verdict is None else next(iter(found.verdict.mismatches), None)
    details = Error(found.diagnostics).at(stage.dump.span).diagnostics
    cause = mismatch.locate() if mismatch and details[0].code == "results-differ" else None
    details = [cause.diagnostic(), *details] if cause else details
    function = found.kernel or (cause and (cause.kernel or cause.step.function)) or None
    function = function if function in stage.homes else _function_at(stage, details[0].span)

    suspects, previous = [stage], None
    for other in reversed(earlier):
        judged = search.judged.get(other, Judgement("unproved"))
        if judged.outcome in ("agree", "differ") or function in judged.cleared:
            previous = other
            break
        suspects.insert(0, other)
    passes = [each.dump.pass_name if each is search.compile.whole[0] else each.maker for each in suspects]
    changes = sorted(_changes(earlier, stage, function), key=lambda change: _distance(change, details[0]))
    heading = _heading(stage, found, passes, previous, function)
    shown = [_as_note(change) for change in changes[:_CHANGES_SHOWN]]
    if len(changes) > _CHANGES_SHOWN:
        message = f"these are {_CHANGES_SHOWN} of the {len(changes):,} changes that the pass made there"
        hint = f"relaxscript diff {earlier[-1].dump.argument} {stage.dump.argument}"
        shown.append(Diagnostic("structure-differs", message, stage.dump.span, help=hint, severity="note"))
    before = previous.dump.argument if previous else None
    diagnostics = heading, *details, *shown
    return Blame(
        stage.dump.argument, tuple(passes), before, function, cause, tuple(changes), mismatch, diagnostics
    )


def _function_at(stage: Stage, span: Span | None) -> str | None:
    if span is None or span.source.path != stage.dump.path:
        return None
    offset = span.start - span.source.start
    return next((n for n, (_, start, end) in stage.dump.definitions.items() if start <= offset < end), None)


def _heading(
    stage: Stage, found: Judgement, passes: Sequence[str], previous: Stage | None, function: str | None
) -> Diagnostic:
    span = stage.dump.span
    with suppress(Error):
        span = getattr(stage.as_written.functions.get(function or ""), "span", None) or span
    where = f" in `{function}`" * bool(function)
    if previous is None:
        message = f"the first stage that can be run, {stage.dump.name}, is wrong by itself{where}"
        hint = f"the fault is in the source, or in {_one_of(passes)}"
        return Diagnostic("broken-stage", message, span, help=hint)
    does = "changes the results" if found.diagnostics[0].code == "results-differ" else "breaks the program"
    hints = [f"{stage.dump.name} goes wrong{where}, and {previous.dump.name} does not"]
    if len(passes) > 1:
        hints.append("the stages between them could not be judged")
    if found.reference and found.diagnostics[0].code == "results-differ":
        hints.append(f"below, A is {found.reference.dump.name} and B is this stage")
    return Diagnostic("broken-stage", f"{_one_of(passes)} {does}{where}", span, help="; ".join(hints))


def _one_of(passes: Sequence[str]) -> str:
    names = [f"`{name}`" for name in passes]
    if len(names) > 4:
        return f"one of the {len(names)} passes from {names[0]} to {names[-1]}"
    return f"the pass {names[0]}" if len(names) == 1 else f"one of the passes {', '.join(names)}"


def _changes(earlier: Sequence[Stage], stage: Stage, function: str | None) -> list[Change]:
    """The changes to a function since the last readable stage with a different text."""
    for other in reversed(earlier):
        if other.dump.repeats(stage.dump):
            continue
        try:
            old, new = other.as_written, stage.as_written
        except Error:
            continue
        names = [function] if function and function in new else []
        if names and function not in stage.dump.names("relax"):
            # After `SplitHostDevice`, the work is in the kernels that it launches.
            names += sorted(CallGraph(new).references(new[names[0]]) - {function})
        # If the kernel itself did not change, its call must be wrong, so show every change to the module.
        return [change for name in names for change in diff(old, new, name)] or diff(old, new)
    return []


def _only_on_each_side(pattern: re.Pattern[str], change: Change) -> tuple[set[str], set[str]]:
    old = {word for each in change.occurrences for word in pattern.findall(each.old)}
    new = {word for each in change.occurrences for word in pattern.findall(each.new)}
    return old - new, new - old


def _distance(change: Change, fault: Diagnostic) -> tuple[bool, ...]:
    """A sort key that puts suspicious changes first: lowering seldom changes a float or a call."""
    spans = [each.new_span for each in change.occurrences if each.new_span]
    lines = {span.source.position(span.start)[0] for span in spans if span.source.path == fault.path}
    floats, calls = _only_on_each_side(_FLOAT, change), _only_on_each_side(_CALL, change)
    return not all(floats), fault.line not in lines, not calls[0], not any(floats)


def _as_note(change: Change) -> Diagnostic:
    old, new = (", ".join(sorted(floats)[:3]) for floats in _only_on_each_side(_FLOAT, change))
    hint = f"{old} became {new}" if old and new and new not in change.summary else None
    return change.diagnostic()._replace(severity="note", help=hint)


def gaps(search: StageSearch) -> Iterator[Diagnostic]:
    """A warning for all that could not be judged, apart from the packed stages."""
    stages = search.compile.stages

    def reason(stage: Stage) -> tuple[str, bool] | None:
        found = search.judged.get(stage)
        is_gap = found is not None and found.outcome == "unproved"
        return (found.diagnostics[0].message, bool(stage.launcher)) if found and is_gap else None

    for why, group in groupby(stages, reason):
        if why:
            first, *others = group
            found = search.judged[first].diagnostics[0]
            subject = f"{first.dump.name} was" if not others else f"{_range([first, *others])} were"
            is_here = found.span is not None and found.span.source.path == first.dump.path
            code, span = "packed-stage" if why[1] else found.code, found.span if is_here else first.dump.span
            yield found._replace(code=code, message=f"{subject} not judged: {found.message}", span=span)
    for baseline in search.baselines:
        yield from Error(baseline.gaps).at(baseline.stage.dump.span).diagnostics
    if omitting := [stage for stage in stages if stage.dump.omits_constants and stage in search.judged]:
        message = f"constants are omitted from {omitting[0].dump.name} on, so made-up values stood for them"
        span = omitting[0].dump.span
        yield Diagnostic("omitted-constant", message, span, help=SHOW_META, severity="warning")


def _range(stages: Sequence[Stage]) -> str:
    return f"the {len(stages)} stages from {stages[0].dump.name} to {stages[-1].dump.name}"


def remarks(search: StageSearch, blamed: Sequence[Blame]) -> Iterator[Diagnostic]:
    """Notes on the dumps that the search left out, and on the inputs that it tried."""
    compile, outcomes = search.compile, list(results(search))
    paths = [result.path for result in outcomes]
    if compile.packed and not (blamed and outcomes[-1].outcome == "not run"):
        message = f"the host code from {compile.packed[0].name} on was not judged: it is in TVM's packed form"
        yield Diagnostic("packed-stage", message, compile.packed[0].span, severity="warning")
    judged = [pair for pair in zip(compile.stages, outcomes, strict=True) if pair[1].outcome != "not run"]
    is_wrong = False
    for stage, result in judged:
        if is_wrong and result.outcome in ("agree", "agree in part"):
            message = f"the results agree again from {stage.dump.name} on, so that pass hides the fault"
            yield Diagnostic("fault-hidden", message, stage.dump.span, severity="note")
        is_wrong = result.outcome == "differ" or (is_wrong and result.outcome == "unproved")
    before = outcomes[: paths.index(blamed[0].path)] if blamed else []
    if count := sum(result.outcome == "not run" for result in before):
        message = f"{count} earlier stage{'s were' if count > 1 else ' was'} not run"
        hint = "--all also finds a fault that a later pass hides"
        yield Diagnostic("stages-skipped", message, compile.whole[0].dump.span, help=hint, severity="note")
    if nested := [dump for dump in compile.nested if dump.definitions]:
        message = f"{len(nested):,} files from {nested[0].name} on hold other modules, and were passed over"
        hint = "a pass such as FoldConstant compiles kernels for its own use"
        yield Diagnostic("stages-skipped", message, nested[0].span, help=hint, severity="note")
    for baseline in search.baselines[:1]:
        yield from Error(baseline.notes).at(baseline.stage.dump.span).diagnostics


def start_of(compile: Compile, previous: Compile | None) -> Iterator[Diagnostic]:
    """Report that a compile is not compared with the dumps before it: a warning, unless that compile had
    ended.
    """
    dump = compile.first
    if previous:
        message = f"{dump.name} starts another compile, so it is not compared with the stages before it"
        hint = "a stage without Relax functions needs an earlier one that calls its kernels"
        has_ended = bool(previous.kernels or previous.packed)
        severity: Literal["note", "warning"] = "note" if has_ended else "warning"
        yield Diagnostic(
            "not-compared", message, dump.span, help=None if has_ended else hint, severity=severity
        )
    if not compile.whole:
        yield Diagnostic(
            "not-compared", f"{dump.name} has nothing that can be run", dump.span, severity="warning"
        )
