import os
import random
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.cli import BROKEN, CLEAN, COMMAND, UNTIDY, invoke, on_terminal, write

from relaxscript import formatter
from relaxscript.cli.render.patch import unified
from relaxscript.testing import round_trip

TIDY = """\
@R.function
def main(x: R.Tensor([2, 3], 'float32')):
    y = R.exp(x)  # café
    return y
"""


def test_the_text_goes_to_stdout_and_the_file_is_left():
    result = invoke("fmt", write("a.rx", UNTIDY))
    assert (result.exit_code, result.output, Path("a.rx").read_text("utf-8")) == (0, TIDY, UNTIDY)
    assert invoke("fmt", "-", stdin=UNTIDY).stdout == TIDY


def test_canonical():
    assert invoke("fmt", "--canonical", "--write", write("a.rx", UNTIDY)).exit_code == 0
    assert Path("a.rx").read_text("utf-8") == CLEAN


def test_no_types():
    assert "    y = R.exp(x)  # café\n" in invoke("fmt", "--no-types", "-", stdin=CLEAN).stdout


def test_check_names_what_would_change():
    result = invoke("fmt", "--check", write("a.rx", UNTIDY), write("b.rx", CLEAN))
    assert (result.exit_code, result.stdout) == (1, "Would reformat a.rx\n")
    assert Path("a.rx").read_text("utf-8") == UNTIDY
    assert invoke("fmt", "--check", "b.rx").exit_code == 0


@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("", "\r\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_write_keeps_line_ends_and_permissions(mark, line_end):
    os.chmod(write("a.rx", mark + UNTIDY.rstrip().replace("\n", line_end)), 0o750)
    assert invoke("fmt", "--write", "a.rx").exit_code == 0
    assert Path("a.rx").read_bytes().decode() == mark + TIDY.replace("\n", line_end)
    assert (os.stat("a.rx").st_mode & 0o7777, os.listdir()) == (0o750, ["a.rx"])
    assert invoke("fmt", "--check", "a.rx").exit_code == 0


def test_write_goes_through_a_symlink():
    os.symlink(write("real/a.rx", UNTIDY), "link.rx")
    invoke("fmt", "--write", "link.rx")
    assert os.path.islink("link.rx") and Path("real/a.rx").read_text("utf-8") == TIDY


def test_an_unchanged_file_is_not_touched():
    os.utime(write("a.rx", CLEAN), (1, 1))
    assert invoke("fmt", "--write", "a.rx").stderr == "0 files reformatted, 1 unchanged.\n"
    assert os.stat("a.rx").st_mtime == 1


def test_files_that_fail_are_left_and_the_rest_are_written():
    os.chmod(write("a.rx", UNTIDY), 0o444)
    result = invoke("fmt", "--write", "a.rx", write("b.rx", BROKEN), write("c.rx", UNTIDY))
    assert result.exit_code == 2 and "it is read-only" in result.stderr and "b.rx:3:9" in result.stderr
    assert [Path(f"{name}.rx").read_text("utf-8") for name in "abc"] == [UNTIDY, BROKEN, TIDY]


@pytest.mark.parametrize(
    ("printed", "message"),
    [
        (CLEAN.replace("R.exp", "R.log"), "has R.log in place of R.exp"),
        (CLEAN.replace("  # café", ""), "lacks this comment"),
        (CLEAN.replace("return", "retur"), "does not parse"),
    ],
)
def test_text_that_does_not_come_back_is_not_written(monkeypatch, printed, message):
    monkeypatch.setattr(round_trip, "abridged_script", lambda *_, **__: printed)
    monkeypatch.setattr(formatter, "laid_out", lambda _: printed)
    for command in (["fmt", "--write"], ["fmt", "--canonical", "--write"], ["check"]):
        what = "formatted" if command == ["fmt", "--write"] else "canonical"
        result = invoke(*command, write("a.rx", UNTIDY))
        assert result.exit_code == 1 and f"error[round-trip]: the {what} text {message}" in result.output
        assert Path("a.rx").read_text("utf-8") == UNTIDY


def test_an_edit_made_meanwhile_is_kept(monkeypatch):
    monkeypatch.setattr(formatter, "laid_out", lambda _: write("a.rx", "edited") and CLEAN)
    assert "changed while it was being rewritten" in invoke("fmt", "--write", write("a.rx", UNTIDY)).stderr
    assert Path("a.rx").read_text() == "edited"


def test_a_write_that_runs_out_of_room_leaves_the_original():
    result = subprocess.run(
        [sys.executable, "-B", *COMMAND[1:], "fmt", "--write", write("a.rx", UNTIDY)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),
        capture_output=True,
    )
    assert result.returncode == 2 and b"the file cannot be written" in result.stderr
    assert (Path("a.rx").read_text("utf-8"), os.listdir()) == (UNTIDY, ["a.rx"])


def test_a_kill_in_the_middle_of_a_write_leaves_the_original():
    code = "import os, relaxscript.cli as c; os.fsync = lambda _: os.kill(os.getpid(), 9); c.main()"
    result = subprocess.run([sys.executable, "-c", code, "fmt", "--write", write("a.rx", UNTIDY)])
    assert (result.returncode, Path("a.rx").read_text("utf-8")) == (-signal.SIGKILL, UNTIDY)


@pytest.mark.parametrize("args", [["--write", "-"], ["--write", "--check", "a.rx"]])
def test_misuse(args):
    result = invoke("fmt", *args)
    assert result.exit_code == 2 and "--write cannot" in result.stderr


def test_diff_is_a_patch():
    result = invoke("fmt", "--diff", write("a.rx", CLEAN.replace("return y", "return  y").rstrip()))
    assert result.exit_code == 1
    assert result.stdout.startswith("--- a.rx\n+++ a.rx\n@@ -1,4 +1,4 @@\n @R.function\n")
    assert result.stdout.endswith("-    return  y\n\\ No newline at end of file\n+    return y\n")


@pytest.mark.skipif(not shutil.which("patch"), reason="needs the patch program")
@pytest.mark.parametrize("seed", range(20))
def test_patch_applies_random_diffs(seed):
    rng = random.Random(seed)
    old = [f"{rng.randrange(rng.choice([3, 1000]))}\n" for _ in range(rng.choice([1, 30, 600]))]
    new = [rng.choice([line] * 9 + ["", "new\n", line + rng.choice(old)]) for line in old] + ["end\n"]
    patch = "".join(unified(write("a.txt", "".join(old)), "".join(old), "".join(new)))
    subprocess.run(["patch", "--quiet", "--fuzz=0", "a.txt"], input=patch, text=True, check=True)
    assert Path("a.txt").read_text() == "".join(new)


@pytest.mark.parametrize("flags", [[], ["--diff"]])
def test_a_terminal_is_not_sent_a_comments_escapes(flags):
    output = on_terminal("fmt", *flags, write("a.rx", UNTIDY.replace("café", "\x1b[2J")))
    assert "# \\x1b[2J" in output and "\x1b[2J" not in output


def test_what_tvm_cannot_say_is_printed_with_a_warning():
    text = "@T.prim_func\ndef f():\n    T.ptx_wait_group(0)\n"
    result = invoke("fmt", write("a.rx", text))
    assert (result.exit_code, result.stdout) == (0, text)
    assert "warning[inexpressible]: TVM 0.27 has no way to say this `T.ptx_wait_group`" in result.stderr
    assert "a.rx:3:5" in result.stderr
