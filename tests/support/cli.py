"""Running the command line, in this process or in one of its own."""

import os
import subprocess
import sys

from click.testing import CliRunner

from relaxscript.cli.commands import group

COMMAND = [sys.executable, "-m", "relaxscript"]
# Canonical text.
CLEAN = """\
@R.function
def main(x: R.Tensor((2, 3), "float32")) -> R.Tensor((2, 3), "float32"):
    y: R.Tensor((2, 3), "float32") = R.exp(x)  # café
    return y
"""
# The same program as someone might type it.
UNTIDY = """\
@R.function
def main(x: R.Tensor([2,3], 'float32')):
  y = R.exp( x ) # café
  return y
"""
BROKEN = """\
@R.function
def main(x: R.Tensor((2, 3), "float32"), w: R.Tensor((4,), "float32")):
    y = R.add(x, w)
    return y
"""
_COLOUR_SWITCHES = {"FORCE_COLOR": None, "NO_COLOR": None}


def invoke(*args, stdin=None):
    """The result has `exit_code`, `stdout` and `stderr`."""
    return CliRunner(env=_COLOUR_SWITCHES).invoke(group, list(map(str, args)), stdin, catch_exceptions=False)


def write(name, text):
    """Write a file in the current folder, byte for byte, and give its name."""
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "wb") as file:
        file.write(text.encode() if isinstance(text, str) else text)
    return name


def function(body, params='x: R.Tensor((3,), "float32")'):
    """A script whose `main` has these lines, separated by `; `."""
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    return f"@R.function(pure=False)\ndef main({params}):\n{lines}"


def on_terminal(*args, command=COMMAND):
    """All that a command writes when stdout and stderr are a terminal."""
    import pty

    ours, theirs = pty.openpty()
    env = {key: value for key, value in os.environ.items() if key not in _COLOUR_SWITCHES}
    process = subprocess.Popen([*command, *args], stdout=theirs, stderr=theirs, env=env | {"TERM": "xterm"})
    os.close(theirs)
    output = b""
    try:
        while chunk := os.read(ours, 65536):
            output += chunk
    except OSError:  # Linux's way to end a terminal's output
        pass
    process.wait()
    os.close(ours)
    return output.decode()


def upper_or_die(path):
    """A job for worker processes, which must be able to import it."""
    return os._exit(9) if path == "fatal" else path.upper()
