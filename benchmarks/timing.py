"""Clocks and Markdown tables. As a script, it runs a command and reports its time and peak memory."""

import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from time import perf_counter

# These hold NumPy's BLAS back to an older processor, and leave the peers as they are.
_BRAKES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def timed(function, *args):
    start = perf_counter()
    result = function(*args)
    return perf_counter() - start, result


def call_times(function, seconds):
    """The time of each call, of as many as fit in `seconds`."""
    deadline, found = perf_counter() + seconds, [timed(function)[0]]
    while perf_counter() < deadline:
        found.append(timed(function)[0])
    return found


def fastest(function, seconds):
    return min(call_times(function, seconds))


@contextmanager
def busy_cores():
    """Keeps a process spinning for each core. They end when this one does, however that comes."""
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**5))"
    others = [subprocess.Popen([sys.executable, "-S", "-c", spin]) for _ in range(os.cpu_count())]
    try:
        yield
    finally:
        for other in others:
            other.kill()
            other.wait()


def process(command, repeats=1):
    """The least `seconds` and `MB` of some runs, with the figures that a last line of JSON gives.

    A process starts with the peak memory of its parent, so this small script stands in between.
    """
    env = {name: value for name, value in os.environ.items() if name not in _BRAKES}
    launch = [sys.executable, "-S", __file__, *map(str, command)]
    runs = [json.loads(subprocess.check_output(launch, env=env)) for _ in range(repeats)]
    return {name: min(run[name] for run in runs) for name in runs[0]}


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_digits(seconds * scale)} {unit}"


def times(ratio):
    return f"{_digits(ratio)}x"


def _digits(value):
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def table(title, columns, rows):
    """Each row is printed as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def _launch(command):
    seconds, done = timed(partial(subprocess.run, command, capture_output=True))
    if done.returncode:
        sys.exit((done.stdout[-2000:] + done.stderr).decode(errors="replace"))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    last = done.stdout.rstrip().rpartition(b"\n")[2]
    figures = json.loads(last) if last.startswith(b"{") else {}
    return {"seconds": seconds, "MB": peak / (2**20 if sys.platform == "darwin" else 2**10), **figures}


if __name__ == "__main__":
    print(json.dumps(_launch(sys.argv[1:])))
