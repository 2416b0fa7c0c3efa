"""The command line's process, from start to exit. `commands` lists what it can do."""

import gc
import os
import sys

INTERRUPTED, PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def main() -> None:
    # Nearly all that a command allocates lives until it ends, so frequent collections find nothing.
    gc.set_threshold(500_000, 20, 20)
    _open_streams()
    try:
        # Most of a short command's time goes here, so Ctrl-C often does too.
        from relaxscript.cli.commands import group

        group(prog_name="relaxscript")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()
        try:
            sys.stdout.flush()
        except OSError:
            # Already answered for; Python would complain of it again when it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _open_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed, as by `2>&-`
            setattr(sys, name, open(os.open(os.devnull, os.O_RDWR), mode, closefd=False))  # noqa: SIM115
    # With a buffer even under PYTHONUNBUFFERED, where Python drops the rest of a partial write unreported.
    sys.stdout = open(  # noqa: SIM115
        sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False
    )
