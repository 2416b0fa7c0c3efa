"""NumPy kernels, in the same families as `relaxscript.ops`. `registry` shows how to declare one."""

from importlib import import_module
from pkgutil import iter_modules

from relaxscript.interpreter.kernels.registry import KERNELS, Kernel
from relaxscript.ops import Op


def find(op: Op) -> Kernel | None:
    """The op's kernel, if it has one. Its own family is imported first, and most often alone."""
    if op.name not in KERNELS:
        own = op.rule.__module__.rpartition(".")[2]
        for family in sorted((found.name for found in iter_modules(__path__)), key=lambda name: name != own):
            import_module(f"{__name__}.{family}")
            if op.name in KERNELS:
                break
    return KERNELS.get(op.name)
