"""Check, format, diff and run Apache TVM's Relax script, without TVM."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from relaxscript import op as op
    from relaxscript.analysis.proofs import check as check
    from relaxscript.builder.block_builder import BlockBuilder as BlockBuilder
    from relaxscript.compare import structural_equal as structural_equal
    from relaxscript.compare.hashing import structural_hash as structural_hash
    from relaxscript.diagnostics import Diagnostic as Diagnostic
    from relaxscript.diagnostics import Error as Error
    from relaxscript.differ import diff as diff
    from relaxscript.drawing import draw as draw
    from relaxscript.formatter import format_script as format_script
    from relaxscript.interpreter import Interpreter as Interpreter
    from relaxscript.interpreter import run as run
    from relaxscript.interpreter.inputs.array_files import load_weights as load_weights
    from relaxscript.ir import AnyType as AnyType
    from relaxscript.ir import Function as Function
    from relaxscript.ir import FuncType as FuncType
    from relaxscript.ir import Module as Module
    from relaxscript.ir import PrimType as PrimType
    from relaxscript.ir import ShapeType as ShapeType
    from relaxscript.ir import SymVar as SymVar
    from relaxscript.ir import TensorType as TensorType
    from relaxscript.ir import TupleType as TupleType
    from relaxscript.ir import Var as Var
    from relaxscript.ir import VDevice as VDevice
    from relaxscript.ir import const as const
    from relaxscript.parser import parse as parse
    from relaxscript.sources import load as load
    from relaxscript.sources import scripts as scripts
    from relaxscript.sources.salvage import salvage as salvage
    from relaxscript.testing.equality import assert_structural_equal as assert_structural_equal
    from relaxscript.transform.graph.editing import Graph as Graph
    from relaxscript.upgrader import upgrade as upgrade

# Each name is imported when it is first used, so that `check` never pays for NumPy.
_EXPORTS = {
    "analysis.proofs": "check",
    "compare": "structural_equal",
    "compare.hashing": "structural_hash",
    "diagnostics": "Diagnostic Error",
    "differ": "diff",
    "drawing": "draw",
    "formatter": "format_script",
    "interpreter": "Interpreter run",
    "interpreter.inputs.array_files": "load_weights",
    "builder.block_builder": "BlockBuilder",
    "ir": "AnyType Function FuncType Module PrimType ShapeType SymVar TensorType TupleType Var VDevice const",
    "parser": "parse",
    "sources": "load scripts",
    "sources.salvage": "salvage",
    "testing.equality": "assert_structural_equal",
    "transform.graph.editing": "Graph",
    "upgrader": "upgrade",
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names.split()}
_PACKAGES = ("nn", "op", "te", "testing", "transform")
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("relaxscript")
    if name in _PACKAGES:
        return import_module(f"relaxscript.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'relaxscript' has no attribute {name!r}")
    # The package goes first. Python would lock the inner module first, and could deadlock with a thread
    # that is importing the package.
    import_module(f"relaxscript.{_HOMES[name].partition('.')[0]}")
    globals()[name] = value = getattr(import_module(f"relaxscript.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
