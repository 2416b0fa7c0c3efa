import os
import subprocess
import sys
import tomllib

import pytest
from support.cli import BROKEN, function, invoke, write
from support.hosts import cell, notebook, relax


@pytest.fixture
def run_pytest(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(tmp_path)
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text("utf-8"))["project"]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-rA",
        "-p",
        project["entry-points"]["pytest11"]["relaxscript"],
    ]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return lambda *args: subprocess.run([*command, *args], env=env, capture_output=True, text=True).stdout


def test_scripts_and_cases_are_collected(run_pytest):
    for name in ("good", "changed", "gone"):
        invoke("test", write(f"models/{name}.rx", function("return R.exp(x)")), "--record", "--random")
    write("models/changed.rx", function("return R.tanh(x)"))
    write("models/bad.rx", BROKEN)
    os.remove("models/gone.rx")
    output = run_pytest("--relaxscript", "models")
    assert {
        " ".join(line.split()[:2]) for line in output.splitlines() if line[:6] in ("PASSED", "FAILED")
    } == {
        "PASSED models/good.rx::round_trip",
        "PASSED models/good.rx::case[main]",
        "PASSED models/changed.rx::round_trip",
        "FAILED models/changed.rx::case[main]",
        "FAILED models/bad.rx::round_trip",
        "FAILED models/gone.rx.main.case.npz::case[main]",
    }
    assert "bad.rx:3:9: shape-mismatch" in output and "3 of 3 elements differ; the worst is at" in output


@pytest.mark.parametrize("options", [["-W", "error"], ["-p", "pytest_lsp.plugin"]])
def test_it_works_with_strict_warnings_and_beside_other_plugins(run_pytest, options):
    invoke("test", write("good.rx", function("return R.exp(x)")), "--record", "--random")
    output = run_pytest("--relaxscript", *options)
    assert output.splitlines()[-1].startswith("2 passed in") and "Warning" not in output


def test_other_runs_collect_and_import_nothing(run_pytest):
    write("bad.rx", BROKEN)
    write(
        "test_it.py",
        "import sys\ndef test(): assert not {'lark', 'numpy', 'relaxscript.ir'} & set(sys.modules)\n",
    )
    assert run_pytest().splitlines()[-1].startswith("1 passed in")


def test_the_scripts_of_python_files_and_notebooks_are_collected(run_pytest):
    write(
        "test_a.py", f"import no_tvm_here\ndef test_it():\n{relax('good', indent=4)}{relax('bad', 'typo', 4)}"
    )
    write("n.ipynb", notebook(cell(relax())))
    write("tile.py", "import tilelang\n@tilelang.jit\ndef f():\n    pass\n")
    write("generated.py", "run()\n" + relax(value="typo"))
    write(".gitignore", "generated.py\n")
    output = run_pytest("--relaxscript-only")
    assert {line.split(" - ")[0] for line in output.splitlines() if line[:6] in ("PASSED", "FAILED")} == {
        "PASSED test_a.py::script[test_it::good]",
        "FAILED test_a.py::script[test_it::bad]",
        "PASSED n.ipynb::script[main]",
    }
    assert "test_a.py:9:13: undefined-variable" in output and "this is TileLang" in output
    assert "1 passed" in run_pytest("--relaxscript-only", "test_a.py::script[test_it::good]")


def test_python_tests_still_run_beside_their_scripts(run_pytest):
    write("test_a.py", f"def test_it():\n    pass\ndef build():\n{relax(indent=4)}")
    assert "2 passed" in run_pytest("--relaxscript")


def test_a_finding_about_a_kernel_fails(run_pytest):
    pytest.importorskip("islpy")
    for name, index in (("right", 3), ("wrong", 4)):
        write(f"{name}.rx", f'@T.prim_func\ndef f(A: T.Buffer((4,), "int32")):\n    A[{index}] = 0\n')
    output = run_pytest("--relaxscript")
    assert "PASSED right.rx::kernels" in output and "FAILED wrong.rx::kernels" in output
    assert "wrong.rx:3:5: out-of-bounds: `A[4]` is written, outside the shape (4,)" in output
