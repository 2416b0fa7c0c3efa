"""The version, and the reports of internal failures, which the command line and language server share."""

import os

from relaxscript.diagnostics import Diagnostic, whole_file


def version() -> str:
    from importlib.metadata import distributions

    versions = (found.version for found in distributions(name="relaxscript"))
    return next(versions, "(a checkout that is not installed)")


def unexpected(error: Exception, path: str | None = None) -> Diagnostic:
    """The diagnostic for an exception that is not the input's fault."""
    if os.environ.get("RELAXSCRIPT_TRACEBACK"):
        raise error
    span = whole_file(path) if path else None
    if isinstance(error, MemoryError):
        return Diagnostic("out-of-memory", "there is not enough memory", span)
    if isinstance(error, OSError):
        return Diagnostic("system-error", str(error), span)
    hint = "this is a bug in relaxscript; set RELAXSCRIPT_TRACEBACK=1 for the details to report"
    return Diagnostic("internal-error", f"{type(error).__name__}: {error}", span, help=hint)
