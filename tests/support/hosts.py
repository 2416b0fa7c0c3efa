"""Files that hold scripts among other things."""

import json
import textwrap

IMPORTS = "import pytest\nfrom tvm.script import ir as I, relax as R, tirx as T\n"


def relax(name="main", value="R.exp(x)", indent=0, decorator="R.function"):
    text = f'@{decorator}\ndef {name}(x: R.Tensor((3,), "float32")):\n    y = {value}\n    return y\n'
    return textwrap.indent(text, " " * indent)


def module(name="Module", value="R.exp(x)", indent=0):
    return textwrap.indent(f"@I.ir_module\nclass {name}:\n{relax(value=value, indent=4)}", " " * indent)


def cell(code, *outputs, kind="code"):
    return {"cell_type": kind, "metadata": {}, "outputs": list(outputs), "source": code.splitlines(True)}


def stream(text):
    return {"output_type": "stream", "name": "stdout", "text": text.splitlines(True)}


def notebook(*cells, **layout):
    return json.dumps({"cells": cells, "nbformat": 4}, **({"indent": 1, "ensure_ascii": False} | layout))


# Two tests with a module `Expected` each. `Before` computes what the first does.
TESTS = (
    f"{IMPORTS}\ndef test_double():\n{module('Before', 'R.add(x, x)', 4)}\n"
    f"{module('Expected', 'R.multiply(x, R.const(2.0))', 4)}"
    "    assert {k: v for k, v in run(Before)} == {}\n\n"
    f"def test_exp():\n{module('Expected', indent=4)}"
)
