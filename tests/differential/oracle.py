"""Answers questions about generated scripts with TVM, a line of JSON each. It runs in TVM's interpreter."""

import json
import os
import re
import signal
import sys

import numpy as np
import tvm
import tvm.relax
import tvm_ffi

SECONDS = 60


def read(source, canonical):
    """TVM's dump of the source, and whether it reads our canonical text as the same module."""
    module = tvm.script.from_source(source)
    answer = {"dump": _dump(module)}
    if canonical:
        try:
            again = tvm.script.from_source(canonical)
            if not tvm_ffi.structural_equal(module, again):
                answer["redump"] = _dump(again)
        except Exception as error:
            answer["unread"] = _reason(error)
    return answer


def _dump(module):
    """TVM writes a character outside ASCII as the escapes of its bytes, which read as other characters."""

    def mend(match):
        return match[0] if match[0] == "\\\\" else bytes.fromhex(match[0].replace("\\x", "")).decode()

    return re.sub(r"\\\\|(\\x[89a-fA-F][0-9a-fA-F])+", mend, module.script(show_meta=True))


def run(source, inputs):
    built = tvm.compile(tvm.script.from_source(source), target="llvm")
    result = tvm.relax.VirtualMachine(built, tvm.cpu())["main"](*map(_argument, inputs))
    return {"outputs": [[x.dtype.name, x.shape, x.tobytes().hex()] for x in _arrays(result)]}


def _argument(packed):
    dtype, shape, data = packed
    if dtype is None:
        return tvm_ffi.Shape(shape)
    return tvm.runtime.tensor(np.frombuffer(bytes.fromhex(data), dtype).reshape(shape))


def _arrays(value):
    if isinstance(value, tvm_ffi.Array | tvm_ffi.Shape):
        return [array for item in value for array in _arrays(item)]
    if isinstance(value, str):
        return []
    return [value.numpy() if hasattr(value, "numpy") else np.array(value)]


def _reason(error):
    return " ".join(str(error).partition("-->")[0].split())[:400] or type(error).__name__


def _serve(answers):
    for line in sys.stdin:
        question, arguments = json.loads(line)
        signal.alarm(SECONDS)
        try:
            answer = {"read": read, "run": run}[question](*arguments)
        except Exception as error:
            answer = {"error": _reason(error)}
        signal.alarm(0)
        print(json.dumps(answer), file=answers, flush=True)


def main():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # TVM prints too.
    # Some programs crash TVM, and a fork is much faster than importing it again.
    while os.fork():
        if not (status := os.waitstatus_to_exitcode(os.wait()[1])):
            return
        print(json.dumps({"error": f"crashed with status {status}"}), file=answers, flush=True)
    _serve(answers)


if __name__ == "__main__":
    main()
