"""The entry point of the command line. Only this tunes the process's collector and streams."""

import gc
import os
import sys

INTERRUPTED, PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def main() -> None:
    # Nearly all that a command allocates lives until it ends, so frequent collections find nothing.
    gc.set_threshold(500_000, 20, 20)
    # glibc returns freed memory to the system, and faults it in again page by page, until it has seen a
    # block this large freed. The block is never touched, so it costs nothing.
    bytes(30 * 2**20)
    _open_streams()
    try:
        # Importing takes most of a short command's time, so Ctrl-C during it must be caught too.
        from relaxscript.cli.commands import group

        group(prog_name="relaxscript")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # Skips the full collection at exit.
        try:
            sys.stdout.flush()
        except OSError:
            # The failure has been handled. Python would report it again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _open_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed, as by `2>&-`
            setattr(sys, name, open(os.open(os.devnull, os.O_RDWR), mode, closefd=False))  # noqa: SIM115
    # Always buffer stdout: under PYTHONUNBUFFERED, Python silently drops the rest of a partial write.
    sys.stdout = open(  # noqa: SIM115
        sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False
    )
