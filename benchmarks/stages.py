"""A model after each pass of TVM's CUDA pipeline: the first run of each stage, and `bisect` with one bug.

As a script, it runs one stage in a fresh process: `stages.py INPUTS EXPECTED HOST DUMP BARRIERS`.
"""

import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
from timing import duration, process, table, timed, times

import relaxscript as rx
import relaxscript.interpreter.tir  # So that no stage pays for importing it.
from relaxscript.debug.bisection.dumps import Dump
from relaxscript.debug.bisection.stages import compiles
from relaxscript.interpreter.inputs import gather

# What each bug replaces, in every dump from that of a pass on.
BUGS = {
    "a wrong constant": ("ApplyDefaultSchedule", r"0\.1767766\d*", "0.25"),
    "a short loop": ("UnrollLoop", r"in range\(24\)", "in range(23)"),
    "a lost initial value": ("CommonSubexprElim", r"\w+_local\[3\] = T\.Broadcast\(.*", "T.evaluate(0)"),
    "lost barriers": ("InferFragment", r"T\.tvm_storage_sync\(.*\)", "T.evaluate(0)"),
}


def first_runs(model, dumps, chosen, repeats):
    """A row for each distinct stage before `MakePackedAPI`. One without `main` runs in the last with it."""
    module, inputs, expected = rx.load(model), model.with_suffix(".npz"), model.with_suffix(".npy")
    arguments = gather(module, random=True).values()
    np.savez(inputs, *arguments)
    np.save(expected, rx.run(module, "main", *arguments)[0])
    (compiled,) = compiles([Dump(str(path)) for path in sorted(dumps.iterdir())], explicit_barriers=False)
    stages = {stage.dump.name: stage for stage in compiled.stages if not stage.launcher}

    def seconds(stage):
        host = compiled.whole[-1] if stage in compiled.kernels else stage
        files = inputs, expected, host.dump.path, stage.dump.path
        return process([sys.executable, __file__, *files, int(stage.explicit_barriers)], repeats)["first run"]

    fused = seconds([stage for stage in compiled.whole if "is_scheduled" not in stage.dump.text][-1])
    found = ((name, seconds(stages[name])) for name in chosen(stages))
    rows = ([name.removesuffix(".py"), duration(took), times(took / fused)] for name, took in found)
    table("First run of each stage", ["Stage", "Time", "Times the fused stage"], rows)


def bisections(dumps, compiling, command, chosen, repeats):
    """A row for each bug, whose pass `bisect` must blame. `compiling` is the time that TVM took."""

    def row(bug):
        name, pattern, replacement = BUGS[bug]
        files, planted = sorted(dumps.iterdir()), dumps.with_name("planted")
        first = next(path for path in files if path.stem.endswith(name))
        planted.mkdir(exist_ok=True)
        for path in files:
            text = path.read_text("utf-8")
            (planted / path.name).write_text(
                re.sub(pattern, replacement, text) if path >= first else text, "utf-8"
            )
        line = [*command, "bisect", planted, "--random", "--format", "json"]
        runs = [timed(partial(subprocess.run, line, capture_output=True)) for _ in range(repeats)]
        blame = json.loads(runs[0][1].stdout)[0]
        assert (blame["code"], blame["path"]) == ("broken-stage", str(planted / first.name)), blame
        took = min(seconds for seconds, _ in runs)
        return [f"{bug} from `{name}` on", duration(took), times(took / compiling)]

    columns = ["Bug", "Time", f"Times TVM's compile of {duration(compiling)}"]
    table("`bisect` with one bug", columns, map(row, chosen(BUGS)))


def _first_run(inputs, expected, host, dump, barriers):
    arguments, module = list(np.load(inputs).values()), rx.load(host)
    if dump != host:
        module = replace(module, functions={**module.functions, **rx.load(dump).functions})
    seconds, outputs = timed(
        lambda: rx.Interpreter(module, explicit_barriers=barriers == "1")["main"](*arguments)
    )
    np.testing.assert_allclose(outputs[0], np.load(expected), 2e-3, 2e-3, err_msg=dump)
    return {"first run": seconds}


if __name__ == "__main__":
    print(json.dumps(_first_run(*sys.argv[1:])))
