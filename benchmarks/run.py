"""Time relaxscript, beside TVM and ONNX Runtime if they are given, and print Markdown tables."""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx_graph
import programs
import stages
from timing import busy_cores, duration, fastest, process, table, times

import relaxscript as rx
from relaxscript.interpreter.inputs import gather

WORKER = Path(__file__).with_name("worker.py")
COMMAND = (sys.executable, "-m", "relaxscript")
# TVM takes up to a minute to compile and run a model, so by default it gets only these.
TVM_MODELS = ("resnet18", "resnet18_lowered", "encoder", "encoder_lowered", "narrow", "narrow_lowered")
BUSY_MODELS = ("encoder", "resnet18", "mobilenet", "transformer_one_token", "dense_int8")
# In order, since `test` replays what the line before it records.
COMMANDS = (
    "check FILE",
    "fmt FILE",
    "diff FILE FILE",
    "run FILE --random",
    "test FILE --record --random --force",
    "test FILE",
    "transform FILE --pass dead-code",
    "graph FILE",
)


class Bench:
    def __init__(self, options, folder):
        self.folder, self.pattern, self.peers = folder, options.k, options.tvm
        self.repeats, self.seconds = (1, 0) if options.quick else (options.repeats, 0.5)
        self.bindings = 10 if options.quick else 10_000
        self.large = programs.small if options.quick else programs.large
        self.every_model = options.all

    def chosen(self, names):
        return [name for name in names if re.search(self.pattern, name)]

    def file(self, name, make):
        path = self.folder / f"{name}.rx"
        path.write_text(make(), "utf-8")
        return path

    def work(self, job, tool, path, repeats=None, seconds=None):
        python = sys.executable if tool in ("ours", "bound") else self.peers
        seconds = self.seconds if seconds is None else seconds
        return process([python, WORKER, job, tool, path, seconds], repeats or self.repeats)

    def command(self, line, path, repeats):
        return process([*COMMAND, *(path if word == "FILE" else word for word in line.split())], repeats)

    def text(self):
        """Read, print and compare each file, in a fresh process."""
        figures = ("read", "print", "compare", "round trip", "MB")

        def row(name):
            path = self.file(name, programs.TEXTS[name])
            ours, theirs = self.work("text", "ours", path), self.peers and self.work("text", "tvm", path, 1)
            return [name, f"{path.stat().st_size / 1000:.0f} kB", *(_cell(f, ours, theirs) for f in figures)]

        columns = ["File", "Size", "Read", "Print", "Compare", "Round trip", "Peak memory"]
        table("Text", columns, map(row, self.chosen(programs.TEXTS)))

    def start(self):
        """Whole processes that have little to do."""
        path, repeats = self.file("tiny", partial(programs.chain, 3)), 2 * self.repeats - 1

        def row(line):
            theirs = self.peers and line == "check FILE" and self.work("check", "tvm", path, repeats)
            ours = self.command(line, path, repeats)
            return [f"`{line}`", _cell("seconds", ours, theirs), _cell("MB", ours, theirs)]

        lines = self.chosen(("check FILE", "--version", "--help", "ops", "ops nn.conv2d"))
        table("Start", ["Command", "Time", "Peak memory"], map(row, lines))

    def commands(self):
        """Each command on a small and a large file."""
        paths = [self.file("small", programs.small), self.file("large", self.large)]

        def row(line):
            runs = [self.command(line, path, self.repeats) for path in paths]
            return [f"`{line}`", *(_cell(figure, run) for run in runs for figure in ("seconds", "MB"))]

        table("Commands", ["Command", "Small", "Memory", "Large", "Memory"], map(row, self.chosen(COMMANDS)))

    def functions(self):
        """Each public function on a small and a large file."""
        calls = [
            _calls(self.file(name, make), make)
            for name, make in (("small", programs.small), ("large", self.large))
        ]
        rows = (
            [f"`{name}`", *(duration(fastest(each[name], self.seconds / 4)) for each in calls)]
            for name in self.chosen(calls[0])
        )
        table("Functions", ["Function", "Small", "Large"], rows)

    def scaling(self):
        """Each command on a function of some bindings, and on one of ten times as many."""
        counts = self.bindings, 10 * self.bindings
        paths = [self.file(f"chain{count}", partial(programs.chain, count)) for count in counts]

        def row(line):
            few, many = (self.command(line, path, 1) for path in paths)
            cells = [(_cell(f, few), _cell(f, many), times(many[f] / few[f])) for f in ("seconds", "MB")]
            return [f"`{line}`", *cells[0], *cells[1]]

        columns = ["Command", *[*(f"{count:,}" for count in counts), "Growth"] * 2]
        table("Scaling with the number of bindings", columns, map(row, self.chosen(COMMANDS)))

    def models(self):
        """Whole models: from the text to the first result, and each later call, unbound and bound."""
        columns = ["Model", "First result", "Per call", "First result, bound", "Per call, bound"]
        columns += ["Against ONNX Runtime", "Bound, against it"] * bool(self.peers)
        table("Models", columns, map(self._model, self.chosen(programs.MODELS)))

    def _model_files(self, name):
        """Writes a model and its inputs, and its graph for ONNX Runtime if there is to be one."""
        path = self.file(name, programs.MODELS[name])
        module = rx.load(path)
        main = module["main"]
        known = dict.fromkeys(main.params[0].ty.variables, programs.SYMBOLIC_LENGTH)
        inputs = gather(module, dims={var.name: size for var, size in known.items()}, random=True)
        np.savez(path.with_suffix(".npz"), *inputs.values())
        if self.peers and not name.endswith("_lowered"):
            path.with_suffix(".json").write_text(json.dumps(onnx_graph.describe(main, known)), "utf-8")
        return path

    def _model(self, name):
        path = self._model_files(name)
        ours = self.work("model", "ours", path)
        tvm = self.peers and (self.every_model or name in TVM_MODELS) and self._peer("tvm", path)
        row = [name, _cell("first result", ours, tvm), _cell("per call", ours, tvm)]
        bound = self._peer("bound", path, self.repeats)
        row += [_cell("first result", bound), _cell("per call", bound)]
        if self.peers and name.endswith("_lowered"):
            row += ["", ""]
        elif self.peers:
            theirs = self._peer("onnxruntime", path, self.repeats)
            row += [times(theirs["per call"] / each["per call"]) for each in (ours, bound)]
        path.with_suffix(".npz").unlink()
        return row

    def busy(self):
        """The mean call of a model while other processes keep every core busy."""

        def row(name):
            path, seconds = self._model_files(name), 3 * self.seconds
            with busy_cores():
                ours = self.work("model", "ours", path, seconds=seconds)
                bound = self._peer("bound", path, self.repeats, seconds)
                theirs = self.peers and self._peer("onnxruntime", path, self.repeats, seconds)
            path.with_suffix(".npz").unlink()
            return [name, _cell("mean call", ours, theirs), _cell("mean call", bound, theirs)]

        table("Busy cores", ["Model", "Mean call", "Mean call, bound"], map(row, self.chosen(BUSY_MODELS)))

    def _peer(self, tool, path, repeats=1, seconds=None):
        """A peer's figures, or a bound function's, count only if it computes what a plain call does."""
        figures = self.work("model", tool, path, repeats, seconds)
        ours, theirs = (np.load(path.with_suffix(f".{name}.npy")) for name in ("ours", tool))
        error = 5e-2 if ours.dtype == np.float16 else 2e-3
        np.testing.assert_allclose(
            ours, theirs, error, error * np.abs(theirs).mean(), err_msg=f"{path.stem}, {tool}"
        )
        return figures

    def stages(self):
        """The encoder after each pass of TVM's CUDA pipeline, and `bisect` on those dumps. Needs --tvm."""
        if self.peers:
            path, dumps = self.file("encoder", programs.MODELS["encoder"]), self.folder / "dumps"
            compiling = self.work("dump", "tvm", path)["compile"]
            stages.first_runs(path, dumps, self.chosen, self.repeats)
            stages.bisections(dumps, compiling, COMMAND, self.chosen, self.repeats)

    def ops(self):
        """One op through `Interpreter`, checks included, against plain NumPy."""
        figures = self.work("op", "ours", self.pattern, repeats=1, seconds=self.seconds / 10)
        rows = (
            [name, *(f"{duration(ours)} ({times(plain / ours)})" for ours, plain in sizes)]
            for name, sizes in figures.items()
            if isinstance(sizes, list)
        )
        table("Ops against plain NumPy", ["Op", "Small", "Large"], rows)


def _cell(figure, ours, theirs=None):
    value = f"{ours[figure]:,.0f} MB" if figure == "MB" else duration(ours[figure])
    return f"{value} ({times(theirs[figure] / ours[figure])})" if theirs else value


def _calls(path, build):
    text = path.read_text("utf-8")
    module, twin = rx.parse(text), rx.parse(text)
    inputs = list(gather(module, random=True).values())
    main = rx.Interpreter(module)["main"]
    main(*inputs)
    return {
        "parse": lambda: rx.parse(text),
        "load": lambda: rx.load(path),
        "Module.script": module.script,
        "structural_equal": lambda: rx.structural_equal(module, twin),
        "assert_structural_equal": lambda: rx.assert_structural_equal(module, twin),
        "structural_hash": lambda: rx.structural_hash(module),
        "run": lambda: rx.run(module, "main", *inputs),
        "Interpreter, once planned": lambda: main(*inputs),
        "BlockBuilder, then script": build,
        "nn.Module.export": partial(programs.exported, len(inputs) // 2),
        "Graph, then function": lambda: rx.Graph(module["main"]).function(),
        "transform.dead_code": lambda: rx.transform.dead_code(module),
        "transform.fold_constants": lambda: rx.transform.fold_constants(module),
        "transform.convert_layout": lambda: rx.transform.convert_layout(module, "NHWC"),
        "testing.assert_round_trip": lambda: rx.testing.assert_round_trip(text),
    }


SECTIONS = ("text", "start", "commands", "functions", "scaling", "models", "busy", "stages", "ops")


def main():
    listing = "\n".join(f"  {name:10} {getattr(Bench, name).__doc__}" for name in SECTIONS)
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"sections:\n{listing}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="what to measure (default: all)")
    parser.add_argument("--tvm", metavar="PYTHON", help="an interpreter that has tvm, onnx and onnxruntime")
    parser.add_argument("--all", action="store_true", help="time TVM on every model, which takes minutes")
    parser.add_argument("-k", default=".", metavar="REGEX", help="only the rows whose name matches")
    parser.add_argument("--repeats", type=int, default=2, help="fresh processes for each figure (default: 2)")
    parser.add_argument(
        "--quick", action="store_true", help="tiny files and single calls, to see that it works"
    )
    options = parser.parse_args()
    for name in set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {name}; choose from {', '.join(SECTIONS)}")
    print(f"{platform.system()} on {platform.machine()} with {os.cpu_count()} cores,", end=" ")
    print(f"Python {platform.python_version()}, NumPy {np.__version__}.")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        for name in options.sections or SECTIONS:
            getattr(bench, name)()


if __name__ == "__main__":
    main()
