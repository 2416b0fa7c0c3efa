"""The CPU time and peak memory of each command on a dump with large constants, on Linux."""

import argparse
import os
import subprocess
import sys
import tempfile

import numpy as np

import relaxscript as rx

LAYERS = 64
COMMANDS = [
    "check a.rx",
    "fmt a.rx",
    "run a.rx --random",
    "diff a.rx b.rx",
    "transform a.rx --pass dead-code",
]


def write_dump(path: str, mebibytes: int) -> None:
    """A chain of products, whose weights depend on the file's name."""
    width, generator = int((mebibytes * 2**18 / LAYERS) ** 0.5), np.random.default_rng(list(path.encode()))
    builder, y = rx.BlockBuilder(), rx.Var("x", rx.TensorType((1, width), "float32"))
    with builder.function("main", [y]):
        for _ in range(LAYERS):
            weight = (generator.random((width, width), "f") - 0.5) * (12 / width) ** 0.5
            y = builder.emit(rx.op.matmul(y, rx.const(weight)))
        builder.emit_func_output(y)
    text = builder.get().script()
    with open(path, "w") as file:
        file.writelines(text[start : start + 2**20] for start in range(0, len(text), 2**20))


def measure(title: str, arguments: list[str], folder: str) -> None:
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, code = usage.ru_utime + usage.ru_stime, os.waitstatus_to_exitcode(status)
    print(f"| {title} | {seconds:.1f} s | {usage.ru_maxrss / 2**20:.2f} GiB | {code} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=1024, help="of constants in each of two dumps")
    parser.add_argument("--write", help="only write this dump")
    options = parser.parse_args()
    if options.write:
        sys.exit(write_dump(options.write, options.mebibytes))
    print("| Work | CPU time | Peak memory | Exit status |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in "a.rx", "b.rx":
            build = [os.path.abspath(__file__), "--mebibytes", str(options.mebibytes), "--write", name]
            measure(f"building {name}, and `script()`", build, scratch)
        for command in COMMANDS:
            measure(f"`{command}`", ["-m", "relaxscript", *command.split()], scratch)
