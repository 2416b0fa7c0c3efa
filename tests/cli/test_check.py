import json
import os
import subprocess
import sys

import pytest
from support.cli import BROKEN, CLEAN, UNTIDY, function, invoke, on_terminal, upper_or_die, write

from relaxscript.cli import batch
from relaxscript.testing import checking

MESSAGE = "R.add: cannot broadcast (2, 3) with (4,): expected 3 or 1 at axis -1, found 4"


def concise(*paths):
    return [line.split(": ")[:2] for line in invoke("check", "--format=concise", *paths).stdout.splitlines()]


def test_a_clean_file():
    result = invoke("check", write("any.extension", UNTIDY))
    assert (result.exit_code, result.output) == (0, "Checked 1 file: no errors.\n")


def test_the_full_format_underlines_the_fault_and_the_operands():
    result = invoke("check", write("a.rx", BROKEN))
    assert result.exit_code == 1
    assert result.stdout.startswith(
        f"error[shape-mismatch]: {MESSAGE}\n --> a.rx:3:9\n  |\n"
        "3 |     y = R.add(x, w)\n"
        "  |         ^^^^^^^^^^^\n"
    )
    assert '\n  |          - `x` is R.Tensor((2, 3), "float32")\n' in result.stdout
    assert result.stdout.endswith("Checked 1 file: 1 error in 1 file.\n")


def test_the_concise_format():
    result = invoke("check", "--format", "concise", write("a.rx", BROKEN), write("b.rx", CLEAN))
    assert (result.exit_code, result.output) == (1, f"a.rx:3:9: shape-mismatch: {MESSAGE}\n")


def test_the_json_format():
    assert json.loads(invoke("check", "--format=json", write("ok.rx", CLEAN)).stdout) == []
    found = json.loads(invoke("check", "--format=json", write("a.rx", BROKEN), write("b.rx", BROKEN)).stdout)
    place = {"line": 3, "column": 9, "end_line": 3, "end_column": 20}
    rest = {"code": "shape-mismatch", "severity": "error", "message": MESSAGE}
    assert found == [{"path": path, **place, **rest} for path in ("a.rx", "b.rx")]


def test_the_github_format_is_one_line_with_its_properties_encoded():
    (line,) = invoke("check", "--format=github", write("a,b:50%.rx", BROKEN)).stdout.splitlines()
    assert line.startswith(
        "::error file=a%2Cb%3A50%25.rx,line=3,endLine=3,col=9,endColumn=20,title=relaxscript (shape-mismatch)"
        f"::a,b:50%25.rx:3:9: shape-mismatch: {MESSAGE}%0A"
    )


@pytest.mark.parametrize("form", ["full", "concise", "json", "github"])
def test_a_users_text_is_never_obeyed(form):
    hostile = "\x1b[2J \u202e ##[error]x [bold]y"
    name = write(f"::warning::{hostile}\n::notice::.rx", function(f"return z  # {hostile}"))
    output = invoke("check", "--format", form, name).stdout
    assert "[bold]y" in output
    assert not any(part in output for part in ("\x1b", "\u202e", "##["))
    commands = [line.split(" ")[0] for line in output.splitlines() if line.lstrip().startswith("::")]
    assert commands == ["::error"] * (form == "github")
    assert form != "json" or json.loads(output)[0]["path"] == name


def test_a_folder_is_its_scripts_in_order_and_each_counts_once():
    for name in ("m/z.rx", "m/a/b.rx", "m/notes.txt", "m/.venv/c.rx", "m/.#z.rx"):
        write(name, BROKEN)
    os.mkfifo("m/pipe.rx")
    assert [place for place, _ in concise("m", "./m/z.rx")] == ["m/a/b.rx:3:9", "m/z.rx:3:9"]


def test_stdin():
    assert invoke("check", "--format=concise", "-", stdin=BROKEN).stdout.startswith("<stdin>:3:9: ")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["check"], "Missing argument"),
        (["check", "."], "there is no .rx, .py or .ipynb file under ."),
        (["check", "gone.rx"], "the file cannot be read: No such file"),
        (["check", "--format=xml", "a.rx"], "'xml' is not one of"),
        (["chek"], "did you mean `check`?"),
    ],
)
def test_misuse_and_unreadable_files_exit_with_2(args, message):
    result = invoke(*args)
    assert result.exit_code == 2 and message in result.output


def test_one_bad_file_does_not_stop_the_others():
    files = [write("a.rx", b""), write("b.rx", CLEAN.encode("utf-16")), "c.rx", write("d.rx", BROKEN)]
    codes = [code for _, code in concise(*files)]
    assert codes == ["empty-file", "encoding", "unreadable-file", "shape-mismatch"]
    assert invoke("check", *files).exit_code == 2


def test_nor_does_a_bug(monkeypatch):
    monkeypatch.setattr(checking, "proven_abridged_text", lambda *_: 1 / 0)
    codes = [code for _, code in concise(write("a.rx", CLEAN), write("b.rx", BROKEN))]
    assert codes == ["internal-error", "shape-mismatch"]


def test_many_files_are_reported_in_order():
    names = [write(f"{i:03}.rx", BROKEN + "#" * (20_000 if i % 7 == 0 else 1)) for i in range(70)]
    assert concise(".") == [[f"{name}:3:9", "shape-mismatch"] for name in names]


def test_a_killed_worker_costs_only_its_file():
    found = list(batch._in_parallel(upper_or_die, ["a", "fatal", "c"], 2))
    assert [outcome.result for outcome in found] == ["A", None, "C"]
    assert "was killed" in found[1].diagnostics[0].message


def test_a_clean_file_needs_neither_numpy_nor_rich_even_on_a_terminal():
    code = (
        "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import relaxscript.__main__ as m"
    )
    output = on_terminal("check", write("a.rx", UNTIDY), command=[sys.executable, "-c", code + "; m.main()"])
    assert "no errors" in output and "lark" in output.split()
    assert not {"numpy", "rich", "multiprocessing", "graphviz", "relaxscript.ir.tir"} & set(output.split())


def test_a_terminal_gets_colour():
    assert "\x1b[1;31merror[shape-mismatch]\x1b[0m" in on_terminal("check", write("a.rx", BROKEN))


def test_the_version_from_a_checkout(pytestconfig):
    output = subprocess.check_output([sys.executable, pytestconfig.rootpath / "cli.py", "--version"])
    assert output.startswith(b"relaxscript 0.")
