"""Runs every proof on a kernel, once for each way in which it is called, and reports the results."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from relaxscript import limits
from relaxscript.analysis import threads
from relaxscript.analysis.proofs import bounds, initialisation, races
from relaxscript.analysis.proofs.callers import Usage, usages
from relaxscript.analysis.proofs.proof import Proof
from relaxscript.analysis.proofs.solver import Solver
from relaxscript.diagnostics import Diagnostic, Span
from relaxscript.ir import Module, tir
from relaxscript.messages import series


class Property(NamedTuple):
    claim: str
    prove: Callable[[Proof], None]


# The properties to prove, each under the code of the error that refutes it.
PROPERTIES = {
    "out-of-bounds": Property("indices are in range", bounds.prove_in_range),
    "index-overflow": Property("no int32 index overflows at bounded sizes", bounds.prove_no_overflow),
    "undeclared-access": Property("accesses are within T.reads and T.writes", bounds.prove_within_regions),
    "unwritten-output": Property("outputs are wholly written", initialisation.prove_outputs_written),
    "race": Property("there is no race", races.prove_no_race),
    "undefined-value": Property("no undefined value is used", initialisation.prove_initialised),
}
# Sizes to try when a kernel multiplies symbolic sizes. They are distinct, and not multiples of the usual
# tiles.
_SAMPLE_SIZES = (131, 67, 37, 19, 11, 7, 5, 3)


class KernelChecker:
    def __init__(self, module: Module, explicit_barriers: bool) -> None:
        self._usages = usages(module)
        self._explicit_barriers = explicit_barriers
        self._solver = Solver()
        self._warned = False

    def check(self, kernel: tir.PrimFunc, ignore: Collection[str]) -> Iterator[Diagnostic]:
        """Its errors, a warning if the solver is missing, and notes on what was proved and left open."""
        codes = [code for code in PROPERTIES if code not in ignore]
        calls = self._usages.get(kernel, [Usage()])
        explicit_barriers = self._explicit_barriers or threads.is_device_kernel(kernel)
        findings: dict[tuple[str, str], Diagnostic] = {}
        left_open: dict[str, tuple[Span | None, str]] = {}
        self._solver.start_kernel()
        for usage in calls[: limits.PROOFS_A_KERNEL]:
            proof = Proof(kernel, usage, self._solver, explicit_barriers)
            for code in codes:
                PROPERTIES[code].prove(proof)
            if not proof.findings and (sample := _at_sample_sizes(proof)):
                for code in proof.open:
                    PROPERTIES[code].prove(sample)
                proof.findings = sample.findings
            findings, left_open = proof.findings | findings, proof.open | left_open
            if proof.solver_missing and not self._warned:
                self._warned = True
                message = "kernels were not checked in full, since the solver islpy is not installed"
                hint = "`pip install islpy`; it has no wheel for Windows, where WSL can run it"
                yield Diagnostic("no-solver", message, kernel.span, help=hint, severity="warning")
        if len(calls) > limits.PROOFS_A_KERNEL:
            left_open = dict.fromkeys(codes, (None, "it is called with too many different sizes")) | left_open
        if not any(usage.fresh for usage in calls) and "unwritten-output" in codes:
            left_open["unwritten-output"] = None, "no call in the module hands it a new tensor"
        yield from findings.values()
        refuted = {code for code, _ in findings}
        if "out-of-bounds" in refuted:
            left_open.setdefault("undefined-value", (None, "an index is out of range"))
        yield from _notes(kernel, [code for code in codes if code not in refuted], left_open)


def _notes(
    kernel: tir.PrimFunc, codes: Sequence[str], left_open: Mapping[str, tuple[Span | None, str]]
) -> Iterator[Diagnostic]:
    if proved := [PROPERTIES[code].claim for code in codes if code not in left_open]:
        yield Diagnostic("proved", f"in `{kernel.name}`, {series(proved)}", kernel.span, severity="note")
    for code in filter(left_open.__contains__, codes):
        span, reason = left_open[code]
        message = f"in `{kernel.name}`, whether {PROPERTIES[code].claim} is left open: {reason}"
        yield Diagnostic("left-open", message, span or kernel.span, severity="note")


def _at_sample_sizes(proof: Proof) -> Proof | None:
    """A proof for fixed sizes, where the kernel is linear. It can find mistakes, but proves nothing."""
    if not (proof.open and proof.model.nonlinear_in_sizes and proof.symbols):
        return None
    if proof.solver_missing or not proof.are_independent(proof.symbols):
        return None
    with proof.attempt(next(iter(proof.open)), None):
        allowed = proof.solver.solutions(proof.context)
        if allowed is not None:
            for name, size in zip(proof.symbols, _SAMPLE_SIZES, strict=False):
                narrowed = proof.solver.restricted(allowed, f"{name} >= {size}")
                allowed = allowed if narrowed is None else narrowed
            fixed = proof.solver.least(allowed)
            return Proof(proof.model.function, proof.usage, proof.solver, proof.explicit_barriers, fixed)
    return None
