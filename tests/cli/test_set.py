"""Scripts that are known only in part, and `--set`."""

from pathlib import Path

import numpy as np
import pytest
from support.cli import invoke, write

import relaxscript as rx

FACTORY = """def make(n, dtype="float32"):
    @R.function
    def main(x: R.Tensor((n,), dtype)):
        return R.add(x, x)
"""
GIVEN = ("--set", "n=3", "--set", "dtype=float16")
WHOLE = '@R.function\ndef main(x: R.Tensor((3,), "float16")):\n    return R.add(x, x)\n'
COMMANDS = [
    ("run", "t.py", "--random"),
    ("diff", "t.py", "t.py"),
    ("fmt", "t.py::main"),
    ("graph", "t.py"),
    ("transform", "t.py", "--pass", "fold-constants"),
    ("test", "t.py", "--record", "--random"),
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_command_needs_the_values(command):
    write("t.py", FACTORY)
    refused = invoke(*command)
    assert refused.exit_code != 0
    assert "it needs `n`, `dtype`" in refused.output
    assert "t.py:2:5" in refused.output
    assert "--set n=VALUE --set dtype=VALUE" in refused.output
    assert invoke(*command, *GIVEN).exit_code == 0


def test_the_summary_counts_what_was_checked_in_part():
    write("t.py", FACTORY)
    assert "no errors. Checked 1 script only in part" in invoke("check", "t.py").output
    assert "`dtype` is a parameter of `make`" in invoke("check", "-v", "t.py").output
    assert invoke("check", "t.py", *GIVEN).output == "Checked 1 file: no errors.\n"


def test_the_values_make_the_script():
    write("t.py", FACTORY)
    write("whole.rx", WHOLE)
    assert invoke("diff", "t.py", "whole.rx", *GIVEN).exit_code == 0
    rx.assert_structural_equal(
        rx.load("t.py", values={"n": np.int64(3), "dtype": "float16"}), rx.parse(WHOLE)
    )
    with pytest.raises(rx.Error, match="t.py:2:5: known-in-part: .* it needs `dtype`"):
        rx.load("t.py", values={"n": 3})
    with pytest.raises(rx.Error, match="no name `m`"):
        rx.load("t.py", values={"m": 3})


def test_a_constant_of_a_plain_script_is_overridden_but_never_rewritten():
    text = "N = 1\n" + WHOLE.replace("3", "N")
    write("a.rx", text)
    write("b.rx", WHOLE)
    assert invoke("diff", "a.rx", "b.rx", "--set", "N=3").exit_code == 0
    assert invoke("fmt", "--write", "a.rx", "--set", "N=3").exit_code == 2
    assert Path("a.rx").read_text() == text


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("n", "expected NAME=VALUE"),
        ("m=1", "there is no name `m` in t.py"),
        ("n=(1,", "is not a Python literal"),
        ("n={1}", "expected numbers or strings"),
        ("1=1", "expected a name"),
    ],
)
def test_a_bad_setting_is_misuse(setting, message):
    write("t.py", FACTORY)
    result = invoke("check", "t.py", "--set", setting)
    assert result.exit_code == 2
    assert message in result.output


def test_a_case_keeps_the_values_that_it_was_recorded_with():
    write("t.py", FACTORY)
    assert invoke("test", "t.py", "--record", "--random", *GIVEN).exit_code == 0
    assert "1 case: 1 passed" in invoke("test", ".").stdout
    assert "1 case: 0 passed" in invoke("test", ".", "--set", "n=4").stdout
