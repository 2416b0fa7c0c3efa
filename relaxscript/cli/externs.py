"""`--externs FILE.py`. It is the only file that a command ever runs, and only because the user names it."""

import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from functools import cache
from typing import Any

from relaxscript.diagnostics import fault


@cache
def load_externs(path: str) -> dict[str, Callable[..., Any]]:
    """The file's public functions by their names, and those in its dict `externs`, which may have any."""
    try:
        with redirect_stdout(sys.stderr):
            names = runpy.run_path(path)
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path
        ]
        place = f"{path}:{lines[-1]}" if lines else path
        raise fault("extern-failed", f"{place} raised {type(error).__name__}: {error}") from error
    listed = names.get("externs", {})
    if not isinstance(listed, Mapping) or not all(
        isinstance(k, str) and callable(f) for k, f in listed.items()
    ):
        raise fault("bad-argument", f"expected `externs` in {path} to be a dict of functions by name")
    return {**{name: f for name, f in names.items() if callable(f) and not name.startswith("_")}, **listed}
