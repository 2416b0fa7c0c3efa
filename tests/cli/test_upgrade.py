import json
from pathlib import Path

import pytest
from support.cli import invoke, write

import relaxscript as rx
from relaxscript.parser.compat.rules import bindings

OLD = """\
import tvm
from tvm.script import tir as T  # café

def make(n, dtype):
    @T.macro
    def clear(B, i):
        with T.block("clear"):
            j = i + 1
            B[j] = T.cast(0, dtype)

    @T.prim_func
    def f(A: T.Buffer((n,), dtype)):
        for i in range(n - 1):
            clear(A, i)
    return f

note = 'T.block("stays")'
"""
NEW = (
    OLD.replace("tir as", "tirx as")
    .replace('T.block("clear")', 'T.sblock("clear")')
    .replace("j =", "j: T.let =")
    .replace("prim_func", "prim_func(s_tir=True)")
)
KERNEL = """\
@T.prim_func
def g(A: T.Buffer((4,), "int32")):
    with T.block("b"):
        i, j = 1, 2
        A[i] = j
"""
UPGRADED_KERNEL = """\
@T.prim_func(s_tir=True)
def g(A: T.Buffer((4,), "int32")):
    with T.sblock("b"):
        i: T.let = 1
        j: T.let = 2
        A[i] = j
"""


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
        lambda text: text.replace("    ", "\t"),
    ],
)
def test_a_template_its_macro_and_its_import_change_and_nothing_else(saved):
    result = invoke("upgrade", "--write", write("src/a.py", saved(OLD + KERNEL)).partition("/")[0])
    assert (result.exit_code, result.stdout) == (0, "Upgraded src/a.py\n")
    assert "1 script proved to be the same program; 1 could not be read whole" in result.stderr
    assert Path("src/a.py").read_bytes() == saved(NEW + UPGRADED_KERNEL).encode()
    assert invoke("upgrade", "--check", "src").exit_code == 0


def test_only_write_touches_the_file():
    write("a.py", OLD)
    assert invoke("upgrade", "a.py").stdout == NEW
    assert invoke("upgrade", "-", stdin=KERNEL).stdout == UPGRADED_KERNEL
    check, diff = invoke("upgrade", "--check", "a.py"), invoke("upgrade", "--diff", "a.py")
    assert (check.exit_code, check.stdout, diff.exit_code) == (1, "Would upgrade a.py\n", 1)
    assert "\n+from tvm.script import tirx as T  # café\n" in diff.stdout
    assert Path("a.py").read_text("utf-8") == OLD


def test_a_notebook_keeps_its_outputs():
    def notebook(code):
        outputs = [{"output_type": "stream", "name": "stdout", "text": KERNEL.splitlines(True)}]
        cell = {"cell_type": "code", "source": code.splitlines(True), "outputs": outputs}
        return json.dumps({"cells": [cell], "nbformat": 4}, indent=1)

    assert invoke("upgrade", "--write", write("a.ipynb", notebook(KERNEL))).exit_code == 0
    assert Path("a.ipynb").read_text() == notebook(UPGRADED_KERNEL)


def test_markdown_keeps_its_prose():
    page = "Use `T.block`:\n\n```python\n{}```\n"
    assert invoke("upgrade", write("a.md", page.format(KERNEL))).stdout == page.format(UPGRADED_KERNEL)


@pytest.mark.parametrize(("option", "line"), [("--check", 7), ("--write", 8)])
def test_old_python_is_listed_where_it_stands_in_the_file_on_disk(option, line):
    result = invoke("upgrade", option, write("a.py", f"from tvm import tir\n{KERNEL}s = tir.Schedule(g)\n"))
    assert result.exit_code == 1
    assert "a.py:1:1: outdated: `tvm.tir` is now `tvm.tirx`\n" in result.stderr
    assert f"a.py:{line}:5: outdated: `tvm.tir.Schedule` is now `tvm.s_tir.Schedule`\n" in result.stderr
    assert "s = tir.Schedule(g)" in Path("a.py").read_text()


def test_imports_keep_their_names_and_a_missing_one_is_added():
    head = "from tvm import relax\n{}from tvm.script import {}\n\n"
    script = "@{0}.function\ndef f(x: {1}Tensor):\n    return {0}.exp(x)\n"
    old = head.format("", "tir") + script.format("relax", "")
    new = head.format("from tvm.script import relax as R\n", "tirx as tir") + script.format("R", "R.")
    assert rx.upgrade(old, "a.py").text == new


USES_A_CONSTANT = """\
N = 4
print(N)
@T.prim_func
def h(A: T.Buffer((N,), "int32")):
"""


def test_a_script_that_uses_the_python_around_it_is_never_printed_again():
    text = USES_A_CONSTANT + '    B = T.allocate_const([1], "int32", [1])\n    A[0] = 1\n'
    upgrade = rx.upgrade(text, "a.py")
    assert upgrade.text == text
    assert str(upgrade.left[0]).startswith("a.py:5:9: outdated: `T.allocate_const` is gone")


def test_a_script_that_fails_its_proof_stays_while_the_others_change(monkeypatch):
    monkeypatch.setattr(bindings, "check_plain", lambda survey: None)
    failing = USES_A_CONSTANT + '    with T.block("b"):\n        i = 1\n        A[i] = 1\n'
    upgrade = rx.upgrade(failing + KERNEL, "a.py")
    assert upgrade.text.startswith(failing + "@T.prim_func(s_tir=True)\ndef g(")
    assert "j: T.let" in upgrade.text
    assert any(str(found).startswith("a.py:3:1: round-trip: this was left alone") for found in upgrade.left)


def test_a_template_that_reads_differently_afterwards_gets_a_warning(monkeypatch):
    monkeypatch.setattr(bindings, "check_plain", lambda survey: None)
    [found] = rx.upgrade(OLD, "a.py").left
    assert (found.code, found.severity, found.line) == ("not-proved", "warning", 8)


def test_python_beyond_the_grammar_is_respelled_with_a_warning():
    text = KERNEL.replace("A[i] = j", "T.block_attr({k: i for k in (j := 1, 2)})")
    upgrade = rx.upgrade(text, "a.py")
    assert "T.sblock_attr({k:" in upgrade.text
    assert [(found.code, found.severity, found.line) for found in upgrade.left] == [
        ("not-upgraded", "warning", 6)
    ]


@pytest.mark.parametrize("line", ["import os; {}; x = 1", "if True: {}", "{}  # import tvm.script.tir"])
def test_an_import_that_shares_its_line_is_upgraded(line):
    text = line.format("from tvm.script import tir as T") + "\nprint('; import tvm.script.tir')\n"
    upgrade = rx.upgrade(text, "a.py")
    assert (upgrade.text, upgrade.left) == (text.replace("tir as", "tirx as"), [])


def test_an_import_that_is_not_python_gets_a_warning():
    (found,) = rx.upgrade("import os\nfrom\xa0tvm.script import tir as T\n", "a.py").left
    assert (found.severity, found.code, found.line, found.column) == ("warning", "not-upgraded", 2, 1)
