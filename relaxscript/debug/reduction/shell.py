"""A shell command as the test of a reduction."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from time import monotonic
from typing import IO, NamedTuple

from relaxscript.debug.reduction.shrinking import text_of
from relaxscript.diagnostics import fault
from relaxscript.ir import Module

PROGRAM = "reduced.rx"
# How much of the end of each output stream is read.
_TAIL_BYTES = 2**22
# What a shell gives for a command that it cannot run, and for one that it cannot find.
_NOT_STARTED = (126, 127)
# The start of a Python exception's message, or of what a compiler reports.
_ERROR_LINE = re.compile(r"^[\w.]*(?:Error|Exception)\b.*|\berror(?:\[.*\])?: .*", re.MULTILINE)
_VARYING = re.compile(r"\S*/\S*|0x[0-9a-f]+|\d+")
# The rest of a long message tends to quote the program.
_ERROR_CHARACTERS = 80


class Outcome(NamedTuple):
    # Negative for a signal, and None if the time ran out.
    status: int | None
    stdout: str
    stderr: str

    @property
    def error(self) -> str:
        """The last error message, if the command exited and wrote one."""
        found = _ERROR_LINE.findall(self.stderr) if (self.status or 0) > 0 else []
        return found[-1].strip() if found else ""

    def __str__(self) -> str:
        if self.status is None:
            return "runs out of time"
        if self.status < 0:
            return f"is killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exits with {self.status}" + f" and says: {self.error[:300]}" * bool(self.error)


class ShellTest:
    """Says whether a command fails on a module as it does on the original text.

    command: is run by the shell. The path of a file with the program replaces `{}`, or else is appended.
    match: a text that the output must hold. Without it, the last error message must stay the same.
    timeout: in seconds; by default it suits the first run. If it is given, a hang may be the failure.

    Raises `Error` if the command does not fail on the original.
    """

    def __init__(
        self, command: str, original: str, match: str | None = None, timeout: float | None = None
    ) -> None:
        self._command, self._match, self._timeout = command.rstrip(), match, timeout
        started = monotonic()
        self.failure = failure = self.run(original)
        self._timeout = timeout or 10 + 5 * (monotonic() - started)
        if failure.status in _NOT_STARTED:
            said = failure.stderr.strip().rpartition("\n")[2][:300]
            raise fault("bad-test", f"the shell cannot run the test: {said or failure}")
        if failure.status == 0:
            hint = "the test must exit with a status other than 0 while the fault is there"
            raise fault("nothing-to-reduce", "the test passes on this program", help=hint)
        if not self._is_same(failure):
            raise fault("nothing-to-reduce", f"the test's output lacks `{match}`; it {failure}")

    def __call__(self, module: Module) -> bool:
        return self._is_same(self.run(text_of(module)))

    def _is_same(self, outcome: Outcome) -> bool:
        if outcome.status != self.failure.status:
            return False
        if self._match is not None:
            return self._match in outcome.stderr or self._match in outcome.stdout
        found, expected = (_VARYING.sub("", each.error) for each in (outcome, self.failure))
        return found[:_ERROR_CHARACTERS] == expected[:_ERROR_CHARACTERS]

    def command_for(self, path: str) -> str:
        quoted = shlex.quote(path)
        return self._command.replace("{}", quoted) if "{}" in self._command else f"{self._command} {quoted}"

    def run(self, text: str) -> Outcome:
        # Files, as a pipe would stay open for as long as any process that the command left behind.
        with (
            TemporaryDirectory(prefix="relaxscript-") as folder,
            TemporaryFile() as out,
            TemporaryFile() as err,
        ):
            path = Path(folder, PROGRAM)
            path.write_text(text, "utf-8", "surrogateescape")
            command = self.command_for(str(path))
            process = subprocess.Popen(
                command, shell=True, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
            )
            try:
                status = process.wait(self._timeout)
            except subprocess.TimeoutExpired:
                return Outcome(None, _tail(out), _tail(err))
            finally:
                _end(process)
            # A shell reports the signal that killed its child as a status past 128.
            return Outcome(128 - status if 128 < status < 128 + 32 else status, _tail(out), _tail(err))


def _end(process: subprocess.Popen[bytes]) -> None:
    """Kill a command, with all that it started."""
    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
    process.wait()


def _tail(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    return file.read(_TAIL_BYTES).decode(errors="replace")
