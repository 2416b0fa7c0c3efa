"""Reducing one program for as long as a test says that it still fails."""

from collections.abc import Callable
from hashlib import sha256

from relaxscript.analysis import proofs
from relaxscript.debug.reduction import bindings, dimensions, functions, statements
from relaxscript.debug.reduction.shrinking import Cut, checked, shrink, text_of
from relaxscript.diagnostics import fault
from relaxscript.ir import Constant, Module
from relaxscript.ir.traversal import walk
from relaxscript.parser import parse

# The cuts that remove the most for one test come first.
_CUTS = (
    functions.FUNCTIONS,
    bindings.BRANCHES,
    bindings.BINDINGS,
    functions.CALLERS,
    bindings.BYPASSES,
    bindings.CONSTANTS,
    functions.PARAMETERS,
    *statements.CUTS,
    *dimensions.SIZES,
    functions.ATTRIBUTES,
)
_HARMLESS = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2,), "float32")):
        return x
"""


def reduce_failing(
    module: Module,
    fails: Callable[[Module], bool],
    progress: Callable[[str, Module], object] = lambda cut, best: None,
) -> Module:
    """A small, well-typed module of which `fails` still holds.

    progress: is called after each test, with what was cut and the best module so far.

    Raises `Error` if the module does not fail, or if even one that only returns its input does.
    """
    if not fails(module):
        hint = "a reduction prints the program again, and the fault must not depend on its spelling"
        raise fault("nothing-to-reduce", "the test does not fail on the canonical text", help=hint)
    if fails(parse(_HARMLESS)):
        message = "the test fails in the same way on a program that only returns its input"
        raise fault("bad-test", message, help="mend the test, so that it fails only on the fault")
    progress("start", module)
    tried: set[bytes] = set()
    in_bounds = not _leaves_bounds(module)

    def judge(draft: Module, cut: Cut[Module], best: Module) -> Module | None:
        candidate = checked(draft)
        key = sha256(text_of(candidate).encode(errors="replace")).digest()
        if key in tried or not candidate.functions or weight(candidate) >= weight(best):
            return None
        tried.add(key)
        # A cut that puts an access out of bounds could cause a new crash that looks like the original.
        if in_bounds and cut in (*statements.CUTS, *dimensions.SIZES) and _leaves_bounds(candidate):
            return None
        kept = candidate if fails(candidate) else None
        progress(cut.name, kept or best)
        return kept

    return shrink(module, _CUTS, judge)


def weight(module: Module) -> tuple[int, int, int]:
    """The size of a module. Every accepted cut lowers it, so the search ends."""
    nodes = list(walk(module))
    data = sum(len(node.data) for node in nodes if isinstance(node, Constant) and node.ty.ndim)
    attributes = sum(len(getattr(holder, "attrs", ())) for holder in (module, *module.functions.values()))
    return data, len(nodes) + attributes, sum(dimensions.fixed_sizes(module))


def _leaves_bounds(module: Module) -> bool:
    others = set(proofs.CODES) - {"out-of-bounds"}
    return any(found.severity == "error" for found in proofs.check(module, ignore=others))
