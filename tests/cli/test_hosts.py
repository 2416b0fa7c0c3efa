"""The commands on Python files, notebooks and Markdown."""

import json
import os
from pathlib import Path

import pytest
from support.cli import BROKEN, CLEAN, invoke, write
from support.hosts import TESTS, cell, module, notebook, relax

import relaxscript as rx

WRONG = "run()\n" + relax(value="R.exp(typo)")
TILELANG = "import tilelang.language as T\n@T.prim_func\ndef f():\n    pass\n"


def blamed(*paths):
    return [found["path"] for found in json.loads(invoke("check", "--format=json", *paths).stdout)]


def test_the_summary_counts_scripts():
    write("t.py", f"{TESTS}    with pytest.raises(Exception):\n{module('Bad', 'typo', 8)}")
    write("plain.py", "print(1)\n")
    result = invoke("check", ".")
    assert result.exit_code == 0
    assert result.output == "Checked 3 scripts in 2 files: no errors. Skipped 1 script meant to fail.\n"


def test_a_folder_leaves_out_what_is_not_the_projects_own():
    os.mkdir(".git")
    write(".gitignore", "build/\n*_gen.py\n!keep_gen.py\n\\\n")
    write("src/sub/.gitignore", "/local.py\n!sub_gen.py\n")
    write("src/env/pyvenv.cfg", "")
    write("src/env/.gitignore", "*\n")
    ours = ["src/a.py", "src/keep_gen.py", "src/local.py", "src/sub/sub_gen.py"]
    for path in [*ours, "src/build/a.py", "src/a_gen.py", "src/sub/local.py", "src/env/lib/a.py", "src/a.md"]:
        write(path, WRONG)
    write("src/build/as_before.rx", BROKEN)
    assert blamed("src") == sorted([*ours, "src/build/as_before.rx"])
    assert blamed("src/a_gen.py", "src/env/lib") == ["src/a_gen.py", "src/env/lib/a.py"]
    assert blamed("src/build") == ["src/build/a.py", "src/build/as_before.rx"]


def test_another_language_fails_only_when_its_file_is_named():
    write("k.py", TILELANG)
    assert invoke("check", "k.py").exit_code == 1
    result = invoke("check", ".")
    assert (result.exit_code, result.output.count("warning[other-language]")) == (0, 1)


def test_a_name_picks_a_script_in_every_command():
    write("t.py", TESTS)
    before, expected = "t.py::Before", "t.py::test_double::Expected"
    assert invoke("diff", before, expected).exit_code == 1
    assert invoke("diff", before, expected, "--run", "--random").exit_code == 0
    assert invoke("diff", before, "t.py::test_exp::Expected", "--run", "--random").exit_code == 1
    for command, *options in [
        ["check"],
        ["fmt"],
        ["graph"],
        ["run", "--random"],
        ["transform", "-pdead-code"],
    ]:
        assert invoke(command, before, *options).exit_code == 0
    assert invoke("fmt", before).stdout == rx.load(before).script()
    assert [script.name for script in rx.scripts("t.py")][0] == "test_double::Before"


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("t.py", "3 scripts: test_double::Before, test_double::Expected, test_exp::Expected"),
        ("t.py::Expected", "2 scripts called `Expected`: test_double::Expected, test_exp::Expected"),
        ("t.py::Befor", "did you mean `Before`?"),
        ("missing.py::Before", "No such file"),
    ],
)
def test_an_unclear_name_lists_the_names(argument, message):
    write("t.py", TESTS)
    result = invoke("run", argument, "--random")
    assert result.exit_code == 2 and message in result.stderr


def test_a_file_with_one_script_needs_no_name():
    assert list(rx.load(write("t.py", f"import os\n{module()}os.remove('t.py')\n")).functions) == ["main"]
    assert os.path.exists("t.py")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("t.py", "run()\n" + relax()),
        ("constants.py", relax() + "data = np.ones(3)\n"),
        ("n.ipynb", notebook(cell(relax()))),
        ("r.md", f"```python\n{relax()}```\n"),
        ("a.log", "[1] got\n" + relax()),
    ],
)
def test_no_command_damages_a_host(path, text):
    write(path, text)
    for argument in (path, f"{path}::main"):
        result = invoke("fmt", "--write", argument)
        assert result.exit_code == 0 and "not-formatted" in result.stderr
        for output in (path, argument):
            assert invoke("transform", argument, "-pdead-code", "-o", output).exit_code == 2
    assert Path(path).read_text() == text and os.listdir() == [path]


def test_an_output_does_not_replace_another_host():
    result = invoke("transform", write("a.rx", CLEAN), "-pdead-code", "-o", write("t.py", TESTS))
    assert "would overwrite the other code" in result.stderr and Path("t.py").read_text() == TESTS


def test_each_script_has_cases_of_its_own():
    write("t.py", TESTS)
    for name in ("Before", "test_exp::Expected"):
        assert invoke("test", f"t.py::{name}", "--record", "--random").exit_code == 0
    assert os.path.exists("t.py@test_double@Before.main.case.npz")
    write("t.py", TESTS.replace("R.exp", "R.abs"))
    assert "1 case: 1 passed" in invoke("test", "t.py::Before").stdout
    assert "2 cases: 1 passed, 1 failed" in invoke("test", "t.py").stdout == invoke("test", ".").stdout


def test_a_notebook_in_each_format():
    write("n.ipynb", notebook(cell("1"), cell(WRONG)))
    assert "--> n.ipynb:cell 2:4:15" in invoke("check", ".").stdout
    (found,) = json.loads(invoke("check", ".", "--format=json").stdout)
    assert (found["path"], found["cell"], found["line"], found["in_output"]) == ("n.ipynb", 2, 4, False)
    assert invoke("check", ".", "--format=github").stdout.startswith("::error file=n.ipynb,line=1,")


def test_github_gets_paths_from_the_repository_and_a_job_summary(monkeypatch, tmp_path):
    os.mkdir(".git")
    write("tests/t.py", WRONG * 12)
    summary = tmp_path / write("summary.md", "earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    monkeypatch.chdir("tests")
    assert invoke("check", "t.py", "--format=github").stdout.count("::error file=tests/t.py,") == 12
    rest = [f"    tests/t.py:{line}:15: undefined-variable: undefined variable `typo`" for line in (54, 59)]
    heading = "### relaxscript: 2 more than the annotations show"
    assert summary.read_text().splitlines() == ["earlier", "", heading, "", *rest]
