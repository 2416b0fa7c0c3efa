import ast
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.cli import COMMAND, invoke, write
from support.faulty_models import FUSED, OPS, planted

WRONG = planted(FUSED, "+ X[vi, vk] * W", "- X[vi, vk] * W")
HAS_MATMUL = "! grep -q matmul"
posix = pytest.mark.skipif(os.name != "posix", reason="the tests are commands of a POSIX shell")


def reduce_pair(*options):
    return invoke("reduce", write("ops.rx", OPS), write("wrong.rx", WRONG), *options)


def reduce_with(test, *options):
    return invoke("reduce", write("ops.rx", OPS), "--test", test, *options)


def test_the_printed_command_shows_the_fault_again():
    result = reduce_pair("--output", "my report", "--rtol", "0.01")
    assert result.exit_code == 0 and "bindings: A: 3 bindings; B: 1 binding, 1 kernel" in result.stderr
    assert sorted(os.listdir("my report")) == ["a.rx", "b.rx", "inputs.npz", "repro.py"]
    again = invoke(*shlex.split(result.stdout.splitlines()[-1])[1:])
    assert again.exit_code == 1 and "The results do not agree." in again.stdout
    assert "--> my report/b.rx:" in result.stdout and "rtol=0.01," in Path("my report/repro.py").read_text()


def test_a_users_text_stays_text_in_the_script():
    symbol = '"""\'); import os  # \\ {0}\n'
    attrs = f"        R.func_attr({{'global_symbol': {symbol!r}}})\n        with R.d"
    text = OPS.replace("        with R.d", attrs)
    assert invoke("reduce", write("a.rx", text), write("b.rx", text.replace("exp", "sin"))).exit_code == 0
    nodes = list(ast.walk(ast.parse(Path("reduced/repro.py").read_text())))
    assert symbol in [node.value for node in nodes if isinstance(node, ast.Constant)]
    assert "os" not in [node.name for node in nodes if isinstance(node, ast.alias)]


def test_nothing_is_overwritten():
    write("reduced/b.rx", "mine")
    write("notes/todo.txt", "mine")
    refused = reduce_pair("--output", "reduced")
    assert refused.exit_code == 2 and "error[would-overwrite]" in refused.stderr
    assert "to reduced-2." in reduce_pair().stdout and reduce_pair("-o", "notes").exit_code == 0
    assert os.listdir("reduced") == ["b.rx"]
    assert Path("reduced/b.rx").read_text() == Path("notes/todo.txt").read_text() == "mine"
    assert "ops.rx is not a writable folder" in reduce_pair("-o", "ops.rx/inside").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.rx"], "either two files, or one file and --test"),
        (["a.rx", "b.rx", "--test", "false"], "either two files"),
        (["a.rx", "b.rx", "--match", "x"], "need --test"),
        (["a.rx", "--test", "false", "--random"], "need two files"),
        (["a.rx", "--test", "false", "--externs", __file__], "need two files"),
        (["a.rx", "--test", " "], "needs a command"),
        (["a.rx", "--test", "false", "--timeout", "nan"], "a number of seconds"),
    ],
)
def test_misuse(arguments, message):
    result = invoke("reduce", *arguments)
    assert result.exit_code == 2 and message in result.stderr


@posix
@pytest.mark.parametrize("test", [HAS_MATMUL, "! cat {} | grep -q matmul"])
def test_the_file_is_the_last_argument_or_replaces_the_braces(test):
    result = reduce_with(test)
    assert result.exit_code == 0 and "Reduced to 1 binding" in result.stdout
    assert sorted(os.listdir("reduced")) == ["inputs.npz", "reduced.rx", "repro.py"]
    assert subprocess.run(result.stdout.splitlines()[-1], shell=True, check=False).returncode == 1
    assert Path("ops.rx").read_text() == OPS


@posix
@pytest.mark.parametrize(
    ("fault", "other", "options"),
    [
        ("exit 3", "exit 1", []),
        ("kill -TERM $$", "exit 1", []),
        ("echo KeyError: lv$$ in {} >&2; exit 1", "echo ValueError: no >&2; exit 1", []),
        ("echo broken; exit 1", "echo fine; exit 1", ["--match", "broken"]),
    ],
    ids=["status", "signal", "message", "match"],
)
def test_another_failure_does_not_count(fault, other, options):
    assert reduce_with(f"if grep -q matmul {{}}; then {fault}; else {other}; fi", *options).exit_code == 0
    text = Path("reduced/reduced.rx").read_text()
    assert "matmul" in text and "exp" not in text


@posix
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["true"], "error[nothing-to-reduce]: the test passes"),
        (["false"], "error[bad-test]: the test fails in the same way on a program that only returns"),
        (["./no-such-command"], "error[bad-test]: the shell cannot run the test"),
        ([HAS_MATMUL, "--match", "boom"], "the test's output lacks `boom`; it exits with 1"),
        (["! grep -qF 'R.add(R.matmul'"], "does not fail on the canonical text"),
    ],
)
def test_a_test_that_shows_nothing_is_refused(arguments, message):
    result = reduce_with(*arguments)
    assert result.exit_code == 2 and message in result.stderr
    assert os.listdir() == ["ops.rx"]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True, check=False)
    return state.stdout.strip()[:1] in ("", "Z")


@posix
def test_a_timeout_kills_the_children_of_the_test():
    result = reduce_with("sleep 600 & echo $! >> children; wait # {}", "--timeout", "0.3")
    assert "The test runs out of time" in result.stderr and "error[bad-test]" in result.stderr
    for pid in Path("children").read_text().split():
        wait_until(lambda pid=pid: has_ended(pid))


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_best_so_far(stop):
    """The test hangs once something has been cut."""
    hang = "sleep 600 & echo $! > next; mv next child; wait"
    test = f"if [ -f reduced/reduced.rx ] && ! grep -q mean reduced/reduced.rx; then {hang}; fi; {HAS_MATMUL}"
    command = [*COMMAND, "reduce", write("ops.rx", OPS), "--test", test]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell that runs pytest in the background has it ignore SIGINT.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, text=True, preexec_fn=heed, **pipes) as process:
        wait_until(lambda: os.path.exists("child"))
        process.send_signal(stop)
        out, err = process.communicate(timeout=60)
    assert process.returncode == 130 and "Stopped early" in out and "Traceback" not in err
    text = Path("reduced/reduced.rx").read_text()
    assert "matmul" in text and "mean" not in text and os.path.exists("reduced/repro.py")
    wait_until(lambda: has_ended(Path("child").read_text().strip()))
