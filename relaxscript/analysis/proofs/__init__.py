"""Static checks: finds mistakes in a module without running it. docs/proofs.md says what is proved.

`extraction` turns a kernel into a `model` of its memory accesses, and `callers` finds the sizes that it is
called with. `bounds`, `initialisation` and `races` each prove a property, by interval bounds where those
suffice and otherwise with the `solver`. An error needs a witness: sizes and loop indices at which it happens.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain

from relaxscript.analysis.proofs.calls import check_calls, overwritten_inputs
from relaxscript.analysis.proofs.ignore_comments import ignored_at
from relaxscript.diagnostics import Diagnostic
from relaxscript.ir import ExternFunc, Function, Module

# The codes that can be ignored. Notes have other codes, and are given only with `verbose`.
CODES = (
    *("out-of-bounds", "index-overflow", "undeclared-access", "unwritten-output", "race", "undefined-value"),
    *("use-after-kill", "overwritten-input", "no-solver"),
)


def check(
    module: Module, *, explicit_barriers: bool = False, ignore: Collection[str] = (), verbose: bool = False
) -> list[Diagnostic]:
    """The mistakes in a module that can be shown without running it, each with a witness.

    What cannot be decided is no error. With `verbose`, notes say what was proved and what was left open.
    `explicit_barriers` says that TVM's `ThreadSync` has run, so that threads wait only where the text says.
    Diagnostics with a code in `ignore`, or in a `# relaxscript: ignore[CODE]` comment, are left out.
    """
    if not isinstance(module, Module):
        raise TypeError(f"expected a module, as rx.parse and rx.load give, found a {type(module).__name__}")
    ignore = {ignore} if isinstance(ignore, str) else set(ignore)
    if unknown := sorted(ignore.difference(CODES)):
        raise ValueError(f"cannot ignore {unknown[0]!r}: the codes are {', '.join(CODES)}")
    steps = check_each_function(module, explicit_barriers=explicit_barriers, ignore=ignore, verbose=verbose)
    return [diagnostic for step in steps for diagnostic in step]


def check_each_function(
    module: Module, *, explicit_barriers: bool = False, ignore: Collection[str] = (), verbose: bool = False
) -> Iterator[list[Diagnostic]]:
    """`check`, a function at a time, for a caller that may want to stop in between."""
    kernels = effects = None
    if not all(isinstance(function, Function | ExternFunc) for function in module.functions.values()):
        from relaxscript.analysis.effects import Effects

        effects = Effects(module)
    for function in module.functions.values():
        ignored = {*ignore, *ignored_at(getattr(function, "span", None))}
        if isinstance(function, ExternFunc):
            continue
        if isinstance(function, Function):
            found: Iterator[Diagnostic] = check_calls(function)
            found = chain(found, overwritten_inputs(function, effects)) if effects else found
        else:
            # A module without kernels pays neither for this import nor for that of TIR's nodes.
            from relaxscript.analysis.proofs.kernels import KernelChecker

            kernels = kernels or KernelChecker(module, explicit_barriers)
            found = kernels.check(function, ignored)
        yield [
            diagnostic
            for diagnostic in found
            if (verbose or diagnostic.severity != "note")
            and diagnostic.code not in ignored | ignored_at(diagnostic.span)
        ]
