"""How a command ends when its surroundings end it, and what it shows while it runs."""

import os
import signal
import subprocess
import sys

import pytest
from support.cli import BROKEN, CLEAN, COMMAND, on_terminal, write

from relaxscript.cli.commands import COMMANDS


@pytest.mark.parametrize("args", [["check"], ["fmt"], ["graph"], ["run", "--random"]])
def test_a_closed_pipe_ends_quietly(args):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, *args, write("a.rx", CLEAN)], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_stdout_is_a_message():
    with open("/dev/full", "w") as full:
        result = subprocess.run([*COMMAND, "fmt", write("a.rx", CLEAN)], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 2 and b"No space left" in result.stderr and b"Traceback" not in result.stderr


def test_output_that_is_cut_short_is_an_error_even_when_python_is_unbuffered():
    import resource

    name = write("a.rx", CLEAN + "# a comment\n" * 2000)
    with open("out.rx", "w") as out:
        result = subprocess.run(
            [*COMMAND, "fmt", name],
            stdout=out,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
    assert result.returncode == 2 and b"File too large" in result.stderr


@pytest.mark.parametrize(
    ("closed", "args", "status"),
    [(0, ["check", "-"], 1), (1, ["check", "a.rx"], 0), (2, ["fmt", "gone.rx"], 2)],
)
def test_a_closed_standard_stream_is_an_empty_one(closed, args, status):
    write("a.rx", CLEAN)
    result = subprocess.run([*COMMAND, *args], capture_output=True, preexec_fn=lambda: os.close(closed))
    assert (result.returncode, result.stderr) == (status, b"")


def test_ctrl_c_during_the_imports_ends_quietly():
    code = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: event == "import" and args[0] == "click" and signal.raise_signal(2))
from relaxscript.cli import main
main()
"""
    result = subprocess.run([sys.executable, "-c", code, "ops"], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")


def test_ctrl_c_ends_the_command_and_its_workers_quietly():
    os.mkfifo("never.rx")
    padded = write("a.rx", BROKEN + "#" * 100_000)
    with subprocess.Popen(
        [*COMMAND, "check", padded, "never.rx"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline().startswith(b"error[shape-mismatch]")
        os.killpg(process.pid, signal.SIGINT)
        # The pipes close only once every worker has gone.
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (130, b"")


def test_text_that_stdout_cannot_encode_is_escaped():
    name = write("a.rx", BROKEN.replace("w)", "w)  # 語"))
    result = subprocess.run(
        [*COMMAND, "check", name], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert result.returncode == 1 and b"# \\u8a9e" in result.stdout


@pytest.mark.parametrize(
    ("args", "title"), [(["check", "."], "Checking"), (["run", "a.rx", "--random"], "Running main")]
)
def test_a_slow_job_shows_progress_on_a_terminal(args, title):
    write("a.rx", CLEAN), write("b.rx", CLEAN)
    slow = "import itertools; from relaxscript.cli import main; from relaxscript.cli.render import terminal; "
    slow += "terminal.monotonic = itertools.count().__next__; main()"
    assert title in on_terminal(*args, command=[sys.executable, "-c", slow])


def test_the_manual_has_every_command(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/commands.md").read_text("utf-8")
    assert [name for name in COMMANDS if f"`{name}" not in manual] == []
