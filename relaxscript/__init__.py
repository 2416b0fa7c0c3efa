"""Check, format, diff and run Apache TVM's Relax script, without TVM."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from relaxscript.compare import assert_structural_equal as assert_structural_equal
    from relaxscript.compare import structural_equal as structural_equal
    from relaxscript.compare.hashing import structural_hash as structural_hash
    from relaxscript.diagnostics import Diagnostic as Diagnostic
    from relaxscript.diagnostics import Error as Error
    from relaxscript.interpreter import Interpreter as Interpreter
    from relaxscript.interpreter import run as run
    from relaxscript.ir import Function as Function
    from relaxscript.ir import Module as Module
    from relaxscript.parser import load as load
    from relaxscript.parser import parse as parse

# Each name is imported when it is first used, so that `check` never pays for NumPy.
_EXPORTS = {
    "compare": "assert_structural_equal structural_equal",
    "compare.hashing": "structural_hash",
    "diagnostics": "Diagnostic Error",
    "interpreter": "Interpreter run",
    "ir": "Function Module",
    "parser": "load parse",
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'relaxscript' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"relaxscript.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
