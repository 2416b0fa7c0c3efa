"""The maths functions of C and of GPU runtimes, which kernels call by name through `T.call_pure_extern`."""

import re

from relaxscript.interpreter.tir import operations

# What stands around a function's plain name: `expf`, CUDA's `__expf`, `__fdiv_rn` and `hexp`, libdevice's
# `__nv_expf`, ROCm's `__ocml_exp_f32`, Metal's `fast::exp` and `llvm.exp`. Only rounding to nearest
# is supported.
_SPELLINGS = (
    r"(?:__nv_|__|fast::|precise::)?(\w+)",
    r"(?:__nv_|__)?(\w+)(?:f|ll)",
    r"(?:__nv_|__)[fd](\w+)_rn",
    r"__(fma)f?_rn",
    r"(?:__)?h(\w+)",
    r"llvm\.(\w+)",
    r"__ocml_(\w+)_f(?:16|32|64)",
)
_OTHER_NAMES = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "fdivide": "/",
    "rcp": "reciprocal",
    "abs": "fabs",
    "popc": "popcount",
    "fmuladd": "fma",
    "maxnum": "fmax",
    "minnum": "fmin",
    "rint": "nearbyint",
    "inverseSqrt": "rsqrt",
    "max": "fmax",
    "min": "fmin",
    "round": "round_away",
    **dict.fromkeys(("float_as_int", "float_as_uint", "int_as_float", "uint_as_float"), "reinterpret"),
}


def operation_named(symbol: str) -> str | None:
    """The operation that does what a library function does, if there is one."""
    for spelling in _SPELLINGS:
        if found := re.fullmatch(spelling, symbol):
            name = _OTHER_NAMES.get(found[1], found[1])
            if operations.is_known(name):
                return name
    return None
