"""Runs a T.prim_func on NumPy, as whole-array operations. docs/running-kernels.md describes how.

For each set of sizes, `lowering` turns the body into flat `statements` over `terms`, `schedule` decides
which loops become array axes, and `tiling`, `stores` and `evaluation` make the closures that call NumPy.
"""

from collections.abc import Callable
from typing import Any

from relaxscript.interpreter.tir.kernel import Kernel
from relaxscript.ir import Module
from relaxscript.ir.tir import PrimFunc

__all__ = ["compile_kernel"]


def compile_kernel(func: PrimFunc, module: Module) -> Callable[..., Any]:
    """A function that takes an array for each buffer, which it may write to, and a number for each scalar.

    It gives what the kernel returns, or None. The caller turns NumPy's floating-point warnings off.
    """
    return Kernel(func, module, {}).call
