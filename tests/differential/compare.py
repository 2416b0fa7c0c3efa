"""Holds relaxscript against TVM 0.27 on generated programs. docs/testing.md says how to read the report."""

import argparse
import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from differential import known  # noqa: E402
from support import lowered, programs  # noqa: E402

import relaxscript as rx  # noqa: E402
from relaxscript.compare import difference  # noqa: E402


class Oracle:
    def __init__(self, python):
        self.process = subprocess.Popen(
            [python, Path(__file__).with_name("oracle.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=os.environ | {"TVM_NUM_THREADS": "1"},
        )

    def ask(self, question, *arguments):
        print(json.dumps([question, arguments]), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        return json.loads(answer) if answer else sys.exit(f"cannot import TVM in {self.process.args[0]}")


def generate(number, ops):
    """Program `number` and its label. Unless `ops` are chosen, a fifth are whole modules."""
    rng = random.Random(number)
    if not ops and number % 20 == 0:
        return "module", programs.module(rng)
    if not ops and number % 20 == 10:
        # Compiled TVM has no rule for NaN, or for a conversion that overflows.
        return "module", programs.module(rng, awkward=True)._replace(inputs=None)
    if not ops and number % 20 == 15:
        return "lowered", lowered.module(rng, awkward=number % 40 == 15)
    if not ops and number % 20 == 5:
        return "kernel", programs.loop_nest(rng)
    op = rng.choice(ops or programs.OPS)
    style = rng.choice(programs.STYLES)
    program = programs.single_call(rng, op, style)
    # TVM compiles hardly any op whose shapes it does not know.
    return op, program._replace(inputs=None) if style == "vague" else program


def parsed(text):
    try:
        return rx.parse(text), None
    except rx.Error as error:
        return None, error.diagnostics[0].message


def mismatch(ours, dump):
    """How TVM's dump of a module differs from ours, if it does."""
    theirs, refusal = parsed(dump)
    if theirs is None:
        return f"we refuse the dump: {refusal}"
    found = difference(ours, theirs)
    return found and f"{found.left_span}: ours {found.left}, TVM's {found.right}"


def compare_reading(oracle, program, counts):
    """Yields each disagreement as (kind, detail); returns our module if both sides read the program."""
    ours, refusal = parsed(program.text)
    answer = oracle.ask("read", program.text, ours and ours.script())
    if ours is None or "error" in answer:
        counts["refused by both"] += ours is None and "error" in answer
        if ours is not None:
            yield "only TVM refuses", answer["error"]
        elif "error" not in answer:
            yield "only we refuse", refusal
        return None
    counts["types and text compared"] += 1
    if "unread" in answer:
        yield "TVM refuses our text", answer["unread"]
    if found := mismatch(ours, answer["dump"]):
        yield "type", found
    elif "redump" in answer and (found := mismatch(ours, answer["redump"])):
        yield "TVM misreads our text", found
    return ours


def flattened(value):
    if isinstance(value, tuple):
        return [array for item in value for array in flattened(item)]
    return [] if isinstance(value, str) else [np.asarray(value)]


def compare_values(oracle, program, ours, counts):
    packed = [
        [None, x, None] if isinstance(x, tuple) else [x.dtype.name, x.shape, x.tobytes().hex()]
        for x in program.inputs
    ]
    answer = oracle.ask("run", program.text, packed)
    if "error" in answer:
        counts["TVM cannot compile or run"] += 1
        return
    counts["values compared"] += 1
    try:
        found = flattened(rx.run(ours, "main", *program.inputs))
    except rx.Error as error:
        yield "only TVM runs", error.diagnostics[0].message
        return
    expected = [
        np.frombuffer(bytes.fromhex(x), dtype).reshape(shape) for dtype, shape, x in answer["outputs"]
    ]
    if (a := [(x.dtype.name, x.shape) for x in found]) != (b := [(x.dtype.name, x.shape) for x in expected]):
        yield "result's type", f"ours {a}, TVM's {b}"
        return
    for index, (got, want) in enumerate(zip(found, expected, strict=True)):
        tolerance = 0 if want.dtype.kind != "f" else 3e-2 if "float16" in program.text else 3e-4
        scale = np.abs(want[np.isfinite(want)], dtype="float64").max(initial=1)
        close = (
            np.isclose(got, want, tolerance, tolerance * scale, equal_nan=True) if tolerance else got == want
        )
        if not close.all():
            yield (
                "value",
                f"result {index}: ours {got[~close][:3].tolist()}, TVM's {want[~close][:3].tolist()}",
            )
            return


def compare(oracle, program, with_values, counts):
    try:
        ours = yield from compare_reading(oracle, program, counts)
        if ours and with_values and program.inputs is not None:
            yield from compare_values(oracle, program, ours, counts)
    except Exception as error:
        yield "we crash", repr(error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tvm", metavar="PYTHON", required=True, help="an interpreter that has TVM 0.27")
    parser.add_argument("--count", type=int, default=5000, help="how many programs")
    parser.add_argument("--first", type=int, default=0, help="the first program's number, which is its seed")
    parser.add_argument("--values", type=float, default=0.3, help="the share that TVM also compiles and runs")
    parser.add_argument("--op", action="append", choices=programs.OPS, metavar="OP", help="only these calls")
    parser.add_argument("--show", action="store_true", help="print each program that is disagreed on")
    args = parser.parse_args()
    oracle, counts, settled, open_count = Oracle(args.tvm), Counter(), Counter(), 0
    for number in range(args.first, args.first + args.count):
        label, program = generate(number, args.op)
        counts["programs"] += 1
        with_values = random.Random(f"values {number}").random() < args.values
        for kind, detail in compare(oracle, program, with_values, counts):
            if reason := known.reason(kind, detail, program.text):
                settled[reason] += 1
                continue
            open_count += 1
            print(f"{number} {label}: {kind}: {detail}", *[program.text] * args.show, sep="\n", flush=True)
    for title, rows in ("Counts", counts), ("Known differences", settled):
        print(f"\n{title}", *(f"{count:7} {name}" for name, count in rows.most_common()), sep="\n")
    print(f"\n{open_count} disagreements are not known")
    return int(open_count > 0)


if __name__ == "__main__":
    sys.exit(main())
