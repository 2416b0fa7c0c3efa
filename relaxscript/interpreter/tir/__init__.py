"""Runs a T.prim_func on NumPy, as whole-array operations. docs/running-kernels.md describes how.

For each set of sizes, `lowering` turns the body into flat `statements` over `terms`, `schedule` decides
which loops become array axes, and `tiling`, `stores` and `evaluation` make the closures that call NumPy.
`sanitizer` looks for undefined values and races.
"""

from relaxscript.interpreter.tir.kernel import Kernel

__all__ = ["Kernel"]
